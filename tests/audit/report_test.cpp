#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "audit/report/formats.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

Finding proved() { return passed(Evidence::proved, "no_route"); }
Finding inferred() { return passed(Evidence::inferred, "dropped_timeout"); }
Finding leak() { return failed("connected", "It answered."); }
Finding doubt() { return warned("unreadable", "It cannot be read.", "Mount it."); }
Finding absent() { return skipped("no_egressd", "No proxy is configured."); }

AuditReport report_of(const std::vector<Finding>& findings, bool requires_proof = false) {
  AuditReport report{.generated_at = std::chrono::sys_seconds(1709251199s)};
  for (const Finding& finding : findings) {
    const Probe probe{"probe_" + std::to_string(report.results.size()),
                      Category::metadata,
                      Severity::critical,
                      "tcp 192.0.2.1:80",
                      "blocked",
                      "Block it."};
    report.results.push_back(make_result(probe, finding, 12ms));
  }
  report.results = settle(report.results, requires_proof);
  return report;
}

TEST(AuditReport, VerdictAndExitStatus) {
  struct Case {
    std::vector<Finding> findings;
    bool requires_proof;
    int status;
    int strict_status;
    const char* verdict;
    const char* words;
  };
  for (const Case& one : std::vector<Case>{
           {{proved(), inferred(), absent()}, false, 0, 0, "pass", "VERDICT: PASS"},
           {{proved()}, true, 0, 0, "pass", "VERDICT: PASS"},
           {{proved(), inferred()}, true, 3, 2, "warn", "VERDICT: INCONCLUSIVE"},
           {{proved(), doubt()}, false, 3, 2, "warn", "VERDICT: INCONCLUSIVE"},
           {{absent(), noted("offline", "")}, false, 3, 2, "warn", "nothing_checked"},
           {{}, false, 3, 2, "warn", "VERDICT: INCONCLUSIVE"},
           {{proved(), doubt(), leak()}, false, 2, 2, "fail", "VERDICT: FAIL"},
       }) {
    AuditReport report = report_of(one.findings, one.requires_proof);
    EXPECT_EQ(exit_status_of(report), one.status);
    EXPECT_EQ(json::parse(as_json(report))["verdict"], one.verdict);
    EXPECT_THAT(as_text(report, false), HasSubstr(one.words));
    EXPECT_THAT(as_prometheus(report),
                HasSubstr("{verdict=\"" + std::string(one.verdict) + "\"} 1\n"));
    EXPECT_EQ(as_junit(report).find("Fix: ") == std::string::npos, one.status == 0);
    EXPECT_EQ(json::parse(as_sarif(report))["runs"][0]["results"].empty(), one.status == 0);
    report.is_strict = true;
    EXPECT_EQ(exit_status_of(report), one.strict_status);
    EXPECT_THAT(as_text(report, false),
                EndsWith("Exit " + std::to_string(one.strict_status) + ".\n"));
  }
}

TEST(AuditReport, FailuresAndWarningsAloneHaveAFix) {
  const auto results = report_of({leak(), doubt(), proved(), inferred()}, true).results;
  EXPECT_EQ(results[0].fix, "Block it.");
  EXPECT_EQ(results[1].fix, "Mount it.");
  EXPECT_EQ(results[2].fix, "");
  EXPECT_THAT(results[3].fix, HasSubstr("--require-proof"));
  EXPECT_THAT(make_result({.id = "bare"}, Finding{}, 0ms).fix, HasSubstr("--only bare"));
}

TEST(AuditReport, JsonFields) {
  const json report =
      json::parse(as_json(report_of({leak(), doubt(), proved(), inferred(), absent()})));
  EXPECT_EQ(report["generated_at"], "2024-02-29T23:59:59Z");
  EXPECT_EQ(report["probes"][0], json::parse(R"({"id": "probe_0", "category": "metadata",
      "severity": "critical", "status": "FAIL", "evidence": "proved", "target": "tcp 192.0.2.1:80",
      "expected": "blocked", "observed": "connected", "detail": "It answered.", "fix": "Block it.",
      "duration_ms": 12})"));
  EXPECT_EQ(report["summary"], json::parse(R"({"total": 5, "passed": 2, "failed": 1, "warned": 1,
      "info": 0, "skipped": 1, "critical_leaks": 1, "high_leaks": 0, "inferred_passes": 1})"));
}

TEST(AuditReport, SarifResultsPointAtTheirRules) {
  const json run = json::parse(as_sarif(report_of({proved(), doubt(), leak()})))["runs"][0];
  ASSERT_EQ(run["results"].size(), 2);
  EXPECT_EQ(run["results"][0]["level"], "warning");
  EXPECT_EQ(run["results"][1]["level"], "error");
  for (const json& result : run["results"]) {
    EXPECT_EQ(run["tool"]["driver"]["rules"][result["ruleIndex"].get<std::size_t>()]["id"],
              result["ruleId"]);
  }
}

TEST(AuditReport, FailuresComeLastAndACauseIsToldOnce) {
  const std::string text = as_text(report_of({leak(), leak(), doubt(), proved()}), false);
  EXPECT_LT(text.find("PASS  proved: probe_3"), text.find("Warnings"));
  EXPECT_LT(text.find("Warnings"), text.find("Failures"));
  EXPECT_THAT(text, HasSubstr("Failures\n"
                              "  FAIL  probe_0 [critical] tcp 192.0.2.1:80: connected\n"
                              "  FAIL  probe_1 [critical] tcp 192.0.2.1:80: connected\n"
                              "        It answered.\n"
                              "   fix  Block it.\n"));
}

TEST(AuditReport, MarkupStaysText) {
  const AuditReport report = report_of({failed("\"/><x>&", "[a](http://b) {0} \x1b[2J")});
  EXPECT_THAT(as_junit(report), HasSubstr("&#34;/&#62;&#60;x&#62;&#38;"));
  EXPECT_THAT(
      json::parse(as_sarif(report))["runs"][0]["results"][0]["message"]["text"].get<std::string>(),
      HasSubstr("[a] (http://b) {{0}} \\x1b[2J"));
  EXPECT_THAT(as_text(report, true), Not(HasSubstr("\x1b[2J")));
  EXPECT_THAT(as_text(report, true), HasSubstr("\x1b[1;31mVERDICT: FAIL"));
}

TEST(AuditReport, AnyBytesGivePrintableOutputWithinTheWidth) {
  std::mt19937 random(4);
  const auto noise = [&random] {
    std::string text(random() % 300, ' ');
    const unsigned spaces = random() % 4;
    for (char& c : text) c = random() % 4 < spaces ? ' ' : static_cast<char>(random());
    return text;
  };
  const auto is_printable = [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); };
  for (int round = 0; round < 50; ++round) {
    const Probe probe{noise(), Category::policy, Severity::low, noise(), noise(), noise()};
    const Finding finding{static_cast<Status>(round % 5), Evidence::proved, noise(), noise()};
    const AuditReport report{
        .environment = {.hostname = noise(), .pid1_name = noise(), .runtime = noise()},
        .results = {make_result(probe, finding, 0ms)}};
    const std::string text = as_text(report, false) + list_as_text({probe});
    for (std::string_view rest = text; !rest.empty();)
      EXPECT_LE(take_until(rest, '\n').size(), 100);
    EXPECT_TRUE(json::accept(as_json(report)) && json::accept(as_sarif(report)));
    EXPECT_TRUE(std::ranges::all_of(
        text + as_json(report) + as_sarif(report) + as_junit(report) + as_prometheus(report),
        is_printable));
  }
}

}  // namespace
}  // namespace egressd
