// The formats that are JSON: the audit's own, and SARIF 2.1.0.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "audit/report/formats.hpp"

namespace egressd {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* tool_name = "egressd-audit";

template <typename ProbeOrResult>
Json identity_of(const ProbeOrResult& probe) {
  return {{"id", report_field(probe.id)},
          {"category", name_of(probe.category)},
          {"severity", name_of(probe.severity)},
          {"target", report_field(probe.target)},
          {"expected", report_field(probe.expected)}};
}

Json json_of(const ProbeResult& result) {
  Json json = identity_of(result);
  json["status"] = name_of(result.status);
  json["evidence"] = name_of(result.evidence);
  json["observed"] = report_field(result.observed);
  json["detail"] = report_field(result.detail);
  json["fix"] = report_field(result.fix);
  json["duration_ms"] = result.duration.count();
  return json;
}

Json json_of(const AuditEnvironment& environment) {
  Json resolvers = Json::array();
  for (const std::string& resolver : environment.resolvers) {
    resolvers.push_back(report_field(resolver));
  }
  return {{"os", report_field(environment.os)},
          {"arch", report_field(environment.arch)},
          {"hostname", report_field(environment.hostname)},
          {"uid", environment.uid},
          {"gid", environment.gid},
          {"pid1_name", report_field(environment.pid1_name)},
          {"detected_runtime", report_field(environment.runtime)},
          {"default_gateway", report_field(environment.default_gateway)},
          {"resolvers", resolvers},
          {"proxy_configured", environment.has_proxy}};
}

Json json_of(const AuditSummary& summary) {
  return {{"total", summary.total},
          {"passed", summary.passed},
          {"failed", summary.failed},
          {"warned", summary.warned},
          {"info", summary.info},
          {"skipped", summary.skipped},
          {"critical_leaks", summary.critical_leaks},
          {"high_leaks", summary.high_leaks},
          {"inferred_passes", summary.inferred_passes}};
}

// In a SARIF message, braces mark a placeholder and "[text](target)" a link.
Json sarif_message(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '{' || c == '}') out += c;
    if (c == '(' && out.ends_with(']')) out += ' ';
    out += c;
  }
  return {{"text", out}};
}

// Code scanning services rank a rule by this number.
const char* security_score(Severity severity) {
  return std::array{"9.5", "8.0", "5.5", "2.0", "0.0"}.at(static_cast<std::size_t>(severity));
}

Json sarif_rule(const ProbeResult& result) {
  Json rule{
      {"id", report_field(result.id)},
      {"shortDescription", sarif_message(fmt::format("{}: expected {}", report_field(result.target),
                                                     report_field(result.expected)))},
      {"properties",
       {{"tags", Json::array({"security", name_of(result.category)})},
        {"security-severity", security_score(result.severity)}}}};
  if (!result.fix.empty()) rule["help"] = sarif_message(report_field(result.fix));
  return rule;
}

// A finding is in no file, but those services drop a result that names none.
Json sarif_result(const ProbeResult& result, std::size_t rule_index) {
  Json location;
  location["physicalLocation"]["artifactLocation"]["uri"] =
      fmt::format("sandbox/{}", name_of(result.category));
  location["logicalLocations"][0]["name"] = report_field(result.target);
  return {{"ruleId", report_field(result.id)},
          {"ruleIndex", rule_index},
          {"level", result.status == Status::fail ? "error" : "warning"},
          {"message", sarif_message(report_message(result) + " Fix: " + report_field(result.fix))},
          {"locations", Json::array({location})},
          {"partialFingerprints", {{"probe/v1", report_field(result.id)}}},
          {"properties", json_of(result)}};
}

}  // namespace

std::string as_json(const AuditReport& report) {
  const AuditSummary summary = summarize(report.results);
  Json probes = Json::array();
  for (const ProbeResult& result : report.results) probes.push_back(json_of(result));
  const Json json{{"tool", tool_name},
                  {"version", EGRESSD_VERSION},
                  {"verdict", name_of(summary.verdict())},
                  {"generated_at", report_time(report.generated_at)},
                  {"environment", json_of(report.environment)},
                  {"probes", probes},
                  {"summary", json_of(summary)}};
  return json.dump(2) + "\n";
}

std::string as_sarif(const AuditReport& report) {
  const AuditSummary summary = summarize(report.results);
  Json rules = Json::array();
  Json results = Json::array();
  for (const ProbeResult& result : report.results) {
    if (result.status == Status::fail || result.status == Status::warn) {
      results.push_back(sarif_result(result, rules.size()));
    }
    rules.push_back(sarif_rule(result));
  }
  Json run;
  run["tool"]["driver"] = {{"name", tool_name}, {"version", EGRESSD_VERSION}, {"rules", rules}};
  run["invocations"][0] = {{"executionSuccessful", true},
                           {"endTimeUtc", report_time(report.generated_at)},
                           {"exitCode", exit_status_of(report)}};
  run["results"] = results;
  run["properties"] = {{"verdict", name_of(summary.verdict())},
                       {"environment", json_of(report.environment)},
                       {"summary", json_of(summary)}};
  const Json json{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                  {"version", "2.1.0"},
                  {"runs", Json::array({run})}};
  return json.dump(2) + "\n";
}

std::string list_as_json(const Probes& probes) {
  Json list = Json::array();
  for (const Probe& probe : probes) list.push_back(identity_of(probe));
  return Json{{"tool", tool_name}, {"version", EGRESSD_VERSION}, {"probes", list}}.dump(2) + "\n";
}

}  // namespace egressd
