// A suite for each category. A WARN is an error, so that no CI page shows it as green.
#include <fmt/core.h>

#include "audit/report/formats.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

std::string counts_of(std::span<const ProbeResult> results) {
  const AuditSummary summary = summarize(results);
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", summary.total,
                     summary.failed, summary.warned, summary.skipped);
}

std::string outcome_of(const ProbeResult& result) {
  const std::string message = xml_escaped(report_message(result));
  if (result.status == Status::skip) return fmt::format(R"(<skipped message="{}"/>)", message);
  if (result.status == Status::pass || result.status == Status::info) {
    return fmt::format("<system-out>{} ({}) {}</system-out>", name_of(result.status),
                       name_of(result.evidence), message);
  }
  return fmt::format("<{0} type=\"{1}\" message=\"{2}\">{2}\nExpected: {3}\nFix: {4}</{0}>",
                     result.status == Status::fail ? "failure" : "error", name_of(result.severity),
                     message, xml_escaped(report_field(result.expected)),
                     xml_escaped(report_field(result.fix)));
}

}  // namespace

std::string as_junit(const AuditReport& report) {
  std::string out = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
  out += fmt::format("<testsuites name=\"egressd-audit\" {}>\n", counts_of(report.results));
  for (const auto group : by_category(report.results)) {
    const std::string_view category = name_of(group.front().category);
    out += fmt::format("  <testsuite name=\"{}\" {} timestamp=\"{}\" hostname=\"{}\">\n", category,
                       counts_of(group), report_time(report.generated_at),
                       xml_escaped(report_field(report.environment.hostname)));
    for (const ProbeResult& result : group) {
      out += fmt::format(
          "    <testcase classname=\"egressd-audit.{}\" name=\"{}\" time=\"{:.3f}\">\n"
          "      {}\n    </testcase>\n",
          category, xml_escaped(report_field(result.id)),
          std::chrono::duration<double>(result.duration).count(), outcome_of(result));
    }
    out += "  </testsuite>\n";
  }
  return out + "</testsuites>\n";
}

}  // namespace egressd
