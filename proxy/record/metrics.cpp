#include "proxy/record/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <vector>

namespace egressd {
namespace {

using prometheus::Counter;
using CounterFamily = prometheus::Family<Counter>;

// A series for each reason under each allow rule is affordable up to here. In a larger policy a
// refusal carries a rule's name only when a deny rule fired.
constexpr std::size_t max_rules_with_all_series = 100;

bool can_name_allow_rule(Reason reason) {
  return reason != Reason::denied_by_rule && reason != Reason::host_not_allowed &&
         reason != Reason::target_too_long && reason != Reason::head_too_large &&
         reason != Reason::authority_mismatch && reason != Reason::log_unavailable &&
         reason != Reason::client_tls;
}

// The position of an outcome's counter: each reason, then allow.
std::size_t slot(std::optional<Reason> reason) {
  return reason ? static_cast<std::size_t>(*reason) : all_reasons().size();
}

}  // namespace

struct Metrics::Families {
  CounterFamily& counter(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  prometheus::Gauge& gauge(const std::string& name, const std::string& help,
                           const prometheus::Labels& labels = {}) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
  }

  prometheus::Registry registry;
  CounterFamily& requests = counter("egressd_requests_total", "Requests and refused connections.");
  CounterFamily& queries = counter("egressd_dns_queries_total", "DNS queries from guests.");
  CounterFamily& bytes = counter("egressd_bytes_total", "Bytes sent to and taken from origins.");
  CounterFamily& fetches =
      counter("egressd_credential_fetches_total", "Reads of a credential's source.");
  CounterFamily& foreign = counter("egressd_foreign_credentials_total",
                                   "Requests whose own credential was stripped or refused.");
  CounterFamily& audits =
      counter("egressd_audit_reports_total", "Verdicts that guests reported of their audits.");
  Counter& log_failures =
      counter("egressd_log_failures_total", "Failed writes and lost lines of the decision log.")
          .Add({});
  prometheus::Gauge& connections = gauge("egressd_connections", "Open connections from guests.");
  prometheus::Gauge& ca_expiry =
      gauge("egressd_ca_expiry_timestamp_seconds", "When the CA's certificate expires.");
  prometheus::Gauge& build =
      gauge("egressd_build_info", "The running version.", {{"version", EGRESSD_VERSION}});
  prometheus::Histogram& duration =
      prometheus::BuildHistogram()
          .Name("egressd_request_duration_seconds")
          .Help("From a request's head to the end of its reply.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1,
                                                           2.5, 10, 30, 120, 600});
};

Metrics::Metrics() : families_(std::make_unique<Families>()) { families_->build.Set(1); }
Metrics::~Metrics() = default;

void Metrics::set_connections(std::size_t count) {
  families_->connections.Set(static_cast<double>(count));
}

void Metrics::set_ca_expiry(std::chrono::sys_seconds expiry) {
  families_->ca_expiry.Set(static_cast<double>(expiry.time_since_epoch().count()));
}

void Metrics::count_log_failures(std::uint64_t count) {
  families_->log_failures.Increment(static_cast<double>(count));
}

void Metrics::count_fetch(const std::string& credential, bool succeeded) {
  Counter& ok = families_->fetches.Add({{"credential", credential}, {"result", "ok"}});
  Counter& error = families_->fetches.Add({{"credential", credential}, {"result", "error"}});
  (succeeded ? ok : error).Increment();
}

std::string Metrics::text() const {
  return prometheus::TextSerializer().Serialize(families_->registry.Collect());
}

struct SandboxMetrics::Series {
  void add(const std::string& rule, std::optional<Reason> reason) {
    std::vector<Counter*>& counters = requests[rule];
    counters.resize(slot(std::nullopt) + 1);
    counters[slot(reason)] =
        &families.requests.Add({{"sandbox", sandbox},
                                {"verdict", std::string(verdict_name(verdict_for(reason)))},
                                {"reason", std::string(reason ? reason_name(*reason) : "")},
                                {"rule", rule}});
  }

  Counter& find(const Record& record) const {
    const auto found = requests.find(record.rule);
    Counter* counter = found == requests.end() ? nullptr : found->second[slot(record.reason)];
    return counter != nullptr ? *counter : *requests.at("")[slot(record.reason)];
  }

  Metrics::Families& families;
  std::string sandbox;
  Counter& dns_allowed = families.queries.Add({{"sandbox", sandbox}, {"verdict", "allow"}});
  Counter& dns_denied = families.queries.Add({{"sandbox", sandbox}, {"verdict", "deny"}});
  Counter& bytes_out = families.bytes.Add({{"sandbox", sandbox}, {"direction", "out"}});
  Counter& bytes_in = families.bytes.Add({{"sandbox", sandbox}, {"direction", "in"}});
  Counter& foreign = families.foreign.Add({{"sandbox", sandbox}});
  std::map<std::string, std::vector<Counter*>, std::less<>> requests;
  std::vector<Counter*> audits;  // by verdict
};

SandboxMetrics::SandboxMetrics(Metrics& metrics, const std::string& sandbox, const Policy& policy)
    : series_(std::make_unique<Series>(Series{*metrics.families_, sandbox})) {
  for (const std::string_view verdict : reported_verdict_names) {
    series_->audits.push_back(
        &series_->families.audits.Add({{"sandbox", sandbox}, {"verdict", std::string(verdict)}}));
  }
  series_->add("", std::nullopt);
  for (const Reason reason : all_reasons()) series_->add("", reason);
  for (const DenyRule& rule : policy.deny_rules()) series_->add(rule.name, Reason::denied_by_rule);
  for (const AllowRule& rule : policy.allow_rules()) {
    series_->add(rule.name, std::nullopt);
    if (policy.allow_rules().size() > max_rules_with_all_series) continue;
    for (const Reason reason : all_reasons()) {
      if (can_name_allow_rule(reason)) series_->add(rule.name, reason);
    }
  }
}

SandboxMetrics::~SandboxMetrics() = default;

void SandboxMetrics::count_audit(ReportedVerdict verdict) const {
  series_->audits[static_cast<std::size_t>(verdict)]->Increment();
}

void SandboxMetrics::count(const Record& record) const {
  if (record.kind == Record::Kind::dns) {
    (record.reason ? series_->dns_denied : series_->dns_allowed).Increment();
    return;
  }
  series_->find(record).Increment();
  if (record.has_foreign_credential) series_->foreign.Increment();
  series_->bytes_out.Increment(static_cast<double>(record.bytes_out));
  series_->bytes_in.Increment(static_cast<double>(record.bytes_in));
  if (record.kind == Record::Kind::http) {
    series_->families.duration.Observe(std::chrono::duration<double>(record.duration).count());
  }
}

}  // namespace egressd
