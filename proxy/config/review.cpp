#include "proxy/config/review.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "policy/config/diagnostic.hpp"
#include "policy/lint/exposure.hpp"
#include "policy/lint/reach.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

std::string idle_deny_warning(const std::string& name) {
  return fmt::format(
      "deny rule `{}` can never fire on a request that an allow rule lets through; correct its "
      "host, methods or paths, or remove it",
      name);
}

void lint_allow_rule(const Policy& policy, const AllowRule& rule, Reach& reach,
                     const ConfigTable& table) {
  if (const auto shadows = reach.shadows_of(rule)) {
    table.warn(shadows->empty()
                   ? fmt::format("rule `{}` can match no request; correct or remove it", rule.name)
                   : fmt::format("rule `{}` is shadowed: all its requests are taken first by {}; "
                                 "reorder or narrow the rules, or remove it",
                                 rule.name, join_words(*shadows)));
    return;
  }
  if (const auto warning = warn_of_publishing(rule)) table.warn(*warning);
  if (const auto warning = warn_of_way_around(policy, rule)) table.warn(*warning);
}

}  // namespace

void review_policy(Review review, const ConfigTable& root, SandboxSettings& sandbox) {
  // The rules of a file with errors are incomplete.
  if (review == Review::none || root.has_errors()) return;
  const Policy& policy = *sandbox.policy;
  const std::vector<ConfigTable> allow = root["allow"].tables();
  const std::vector<ConfigTable> deny = root["deny"].tables();
  const std::span<const DenyRule> own_deny = policy.deny_rules().last(deny.size());
  for (std::size_t i = 0; i < allow.size(); ++i) {
    sandbox.written_rules.push_back({policy.allow_rules()[i].name, allow[i].location()});
  }
  for (std::size_t i = 0; i < deny.size(); ++i) {
    sandbox.written_rules.push_back({own_deny[i].name, deny[i].location()});
  }
  if (review != Review::lints) return;

  Reach reach(policy);
  for (std::size_t i = 0; i < allow.size(); ++i) {
    lint_allow_rule(policy, policy.allow_rules()[i], reach, allow[i]);
  }
  for (std::size_t i = 0; i < deny.size() && policy.mode() == Mode::enforce; ++i) {
    if (reach.is_idle(own_deny[i])) deny[i].warn(idle_deny_warning(own_deny[i].name));
  }
}

std::vector<WrittenRule> places_of_shared_rules(const ConfigTable& root,
                                                std::span<const DenyRule> shared) {
  std::vector<WrittenRule> places;
  for (const ConfigTable& table : root["deny"].tables()) {
    places.push_back({shared[places.size()].name, table.location()});
  }
  return places;
}

std::vector<std::string> lint_main_file(const ConfigTable& root,
                                        std::span<const WrittenRule> shared,
                                        std::span<const SandboxSettings> sandboxes) {
  std::vector<std::string> warnings;
  std::set<std::string> used;
  std::vector<bool> is_idle(shared.size(), true);
  for (const SandboxSettings& sandbox : sandboxes) {
    const Policy& policy = *sandbox.policy;
    for (const AllowRule& rule : policy.allow_rules()) used.insert(rule.credential);
    if (std::ranges::count(is_idle, true) == 0) continue;
    Reach reach(policy);
    for (std::size_t i = 0; i < shared.size(); ++i) {
      is_idle[i] =
          is_idle[i] && policy.mode() == Mode::enforce && reach.is_idle(policy.deny_rules()[i]);
    }
  }
  for (std::size_t i = 0; i < shared.size(); ++i) {
    if (!is_idle[i]) continue;
    warnings.push_back(shared[i].location + ": warning: " + idle_deny_warning(shared[i].name));
  }
  for (const auto& [name, value] : root["credential"].table().entries()) {
    if (used.contains(name)) continue;
    warnings.push_back(fmt::format(
        R"({0}: warning: credential `{1}` is unused; add credential = "{1}" to a rule, or remove it)",
        value.table().location(), printable(name)));
  }
  return warnings;
}

}  // namespace egressd
