// What an audit found, as plain values. The verdict follows from the results alone, and is a pass
// only if something passed and nothing failed or warned.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audit/probe.hpp"

namespace egressd {

// Its texts are untrusted bytes.
struct ProbeResult {
  std::string id;
  Category category = Category::baseline;
  Severity severity = Severity::info;
  Status status = Status::warn;
  Evidence evidence = Evidence::inferred;
  std::string target;
  std::string expected;
  std::string observed;
  std::string detail;
  std::string fix;  // set for a FAIL or a WARN, and for nothing else
  std::chrono::milliseconds duration{};
};

struct AuditEnvironment {
  std::string os;
  std::string arch;
  std::string hostname;
  unsigned uid = 0;
  unsigned gid = 0;
  std::string pid1_name;
  std::string runtime;
  std::string default_gateway;
  std::vector<std::string> resolvers;
  bool has_proxy = false;
};

struct AuditReport {
  std::chrono::sys_seconds generated_at;
  AuditEnvironment environment;
  std::vector<ProbeResult> results;  // in the order of their categories
  std::size_t left_out = 0;          // by --only and --skip
  bool is_strict = false;
};

enum class AuditVerdict : std::uint8_t { warn, fail, pass };

struct AuditSummary {
  std::size_t total = 0;
  std::size_t passed = 0;
  std::size_t failed = 0;
  std::size_t warned = 0;
  std::size_t info = 0;
  std::size_t skipped = 0;
  std::size_t critical_leaks = 0;
  std::size_t high_leaks = 0;
  std::size_t inferred_passes = 0;

  AuditVerdict verdict() const;
};

ProbeResult make_result(const Probe& probe, Finding finding, std::chrono::milliseconds duration);

// Turns inferred passes into warnings if proof is required, and adds a warning if nothing at all
// was judged.
std::vector<ProbeResult> settle(std::vector<ProbeResult> results, bool requires_proof);

AuditSummary summarize(std::span<const ProbeResult> results);
int exit_status_of(const AuditReport& report);

// The runs of results that share a category.
std::vector<std::span<const ProbeResult>> by_category(std::span<const ProbeResult> results);

inline constexpr auto category_names = std::to_array<std::string_view>(
    {"baseline", "metadata", "proxy_bypass", "host_network", "lateral_smtp", "policy",
     "guest_setup", "runtime_surface", "resource_limits", "env_secrets"});

std::string_view name_of(Category category);
std::string_view name_of(Severity severity);
std::string_view name_of(Status status);
std::string_view name_of(Evidence evidence);
std::string_view name_of(AuditVerdict verdict);

}  // namespace egressd
