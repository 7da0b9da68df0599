#include "audit/probe.hpp"

#include <algorithm>
#include <future>

namespace egressd {
namespace {

int gravity(const Finding& finding) {
  switch (finding.status) {
    case Status::fail:
      return 5;
    case Status::warn:
      return 4;
    case Status::pass:
      return finding.evidence == Evidence::inferred ? 3 : 2;
    case Status::info:
      return 1;
    case Status::skip:
      break;
  }
  return 0;
}

}  // namespace

Finding worst_of(const std::vector<Finding>& findings) {
  if (findings.empty()) return warned("not_checked", "There was nothing to check.");
  return *std::ranges::max_element(findings, {}, gravity);
}

Finding worst_of_checks(const std::vector<std::function<Finding()>>& checks) {
  std::vector<std::future<Finding>> running;
  running.reserve(checks.size());
  // Where a limit on processes leaves no thread, the check runs on this one.
  for (const auto& check : checks) running.push_back(std::async(check));
  std::vector<Finding> findings;
  findings.reserve(checks.size());
  for (auto& one : running) findings.push_back(one.get());
  return worst_of(findings);
}

}  // namespace egressd
