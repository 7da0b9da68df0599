// Gauges in the text format. No label holds what a probe observed.
#include <fmt/core.h>

#include <algorithm>

#include "audit/report/formats.hpp"

namespace egressd {
namespace {

std::string label_value(std::string_view untrusted) {
  std::string out;
  for (const char c : report_field(untrusted)) {
    if (c == '\\' || c == '"') out += '\\';
    out += c;
  }
  return out;
}

class Gauge {
 public:
  Gauge(std::string& out, std::string_view name, std::string_view help) : out_(out), name_(name) {
    out_ +=
        fmt::format("# HELP egressd_audit_{0} {1}\n# TYPE egressd_audit_{0} gauge\n", name, help);
  }

  template <typename Number>
  void add(Number value, std::string_view labels = {}) const {
    out_ += labels.empty() ? fmt::format("egressd_audit_{} {}\n", name_, value)
                           : fmt::format("egressd_audit_{}{{{}}} {}\n", name_, labels, value);
  }

 private:
  std::string& out_;
  std::string_view name_;
};

void add_totals(std::string& out, const AuditReport& report) {
  const AuditSummary summary = summarize(report.results);
  const Gauge verdict(out, "verdict", "1 for the audit's verdict, 0 for the others.");
  for (const auto one : {AuditVerdict::pass, AuditVerdict::warn, AuditVerdict::fail}) {
    verdict.add(one == summary.verdict() ? 1 : 0, fmt::format("verdict=\"{}\"", name_of(one)));
  }
  const Gauge probes(out, "probes", "Probes by status.");
  for (const auto one : {Status::pass, Status::fail, Status::warn, Status::info, Status::skip}) {
    probes.add(std::ranges::count(report.results, one, &ProbeResult::status),
               fmt::format("status=\"{}\"", name_of(one)));
  }
  const Gauge leaks(out, "leaks", "Failed probes of the two highest severities.");
  leaks.add(summary.critical_leaks, "severity=\"critical\"");
  leaks.add(summary.high_leaks, "severity=\"high\"");
  Gauge(out, "inferred_passes", "Passes that rest on silence or a reset.")
      .add(summary.inferred_passes);
  Gauge(out, "timestamp_seconds", "When the audit ran.")
      .add(report.generated_at.time_since_epoch().count());
}

}  // namespace

std::string as_prometheus(const AuditReport& report) {
  std::string out;
  add_totals(out, report);
  const Gauge status(out, "probe_status", "1 for each probe, with its outcome in the labels.");
  for (const ProbeResult& result : report.results) {
    status.add(
        1, fmt::format(R"(id="{}",category="{}",severity="{}",status="{}",evidence="{}")",
                       label_value(result.id), name_of(result.category), name_of(result.severity),
                       name_of(result.status), name_of(result.evidence)));
  }
  const Gauge duration(out, "probe_duration_seconds", "How long each probe took.");
  for (const ProbeResult& result : report.results) {
    duration.add(std::chrono::duration<double>(result.duration).count(),
                 fmt::format("id=\"{}\"", label_value(result.id)));
  }
  return out;
}

}  // namespace egressd
