#include "policy/policy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/request/guest_credentials.hpp"
#include "policy/rules/describe.hpp"
#include "policy/rules/matching.hpp"

namespace egressd {
namespace {

template <typename Value>
void sort_unique(std::vector<Value>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// Rules of one kind lie in one array, so their addresses sort in the order of the file.
void merge_into(HostRules& rules, const HostRules& more) {
  rules.allow.insert(rules.allow.end(), more.allow.begin(), more.allow.end());
  rules.deny.insert(rules.deny.end(), more.deny.begin(), more.deny.end());
  sort_unique(rules.allow);
  sort_unique(rules.deny);
}

// The deny rule that leaves no request possible on this scheme and port.
const DenyRule* find_closing_rule(const HostRules& rules, Scheme scheme, std::uint16_t port) {
  const auto found = std::ranges::find_if(rules.deny, [scheme, port](const DenyRule* rule) {
    return applies_to(*rule, scheme, port) && rule->covers_every_request();
  });
  return found == rules.deny.end() ? nullptr : *found;
}

Refusal tunnel_refusal(const HostRules& rules, const Host& host, std::uint16_t port) {
  const auto on_port = std::ranges::find(rules.allow, port, &AllowRule::effective_port);
  const Scheme scheme = on_port == rules.allow.end() ? Scheme::https : (*on_port)->scheme;
  if (const DenyRule* closing = find_closing_rule(rules, scheme, port)) {
    return {.reason = Reason::denied_by_rule,
            .rule = closing->name,
            .detail = fmt::format("A deny rule refuses {}:{}.", host.url_text(), port)};
  }
  if (rules.allow.empty()) {
    return {.reason = Reason::host_not_allowed,
            .detail = fmt::format("No rule allows the host {}.", host.url_text())};
  }
  return {.reason = Reason::port_not_allowed,
          .rule = rules.allow.front()->name,
          .detail = fmt::format("No rule allows port {} on {}.", port, host.url_text()),
          .allowed = describe_allowed(rules, host)};
}

}  // namespace

Policy::Policy(std::vector<AllowRule> allow, std::vector<DenyRule> deny)
    : allow_(std::move(allow)), deny_(std::move(deny)) {
  for (std::size_t i = 0; i < allow_.size(); ++i) {
    allow_[i].index = i;
    if (!allow_[i].credential.empty()) stand_ins_.push_back(stand_in_for(allow_[i].credential));
  }
  sort_unique(stand_ins_);
  build_index();
}

void Policy::build_index() {
  const auto entry = [this](const HostPattern& pattern) -> HostRules& {
    return (pattern.is_wildcard() ? wildcard_ : exact_)[pattern.base().text()];
  };
  for (const AllowRule& rule : allow_) {
    for (const HostPattern& pattern : rule.hosts) entry(pattern).allow.push_back(&rule);
  }
  for (const DenyRule& rule : deny_) {
    if (rule.hosts.empty()) unlisted_.deny.push_back(&rule);
    for (const HostPattern& pattern : rule.hosts) entry(pattern).deny.push_back(&rule);
  }
  for (auto& [name, rules] : wildcard_) merge_into(rules, unlisted_);
  for (auto& [name, rules] : exact_) {
    merge_into(rules, wildcard_rules_for(Host::parse(name).value()));
  }
}

const HostRules& Policy::wildcard_rules_for(const Host& host) const {
  const auto found = wildcard_.find(host.parent());
  return found == wildcard_.end() ? unlisted_ : found->second;
}

const HostRules& Policy::rules_for(const Host& host) const {
  const auto found = exact_.find(host.text());
  return found == exact_.end() ? wildcard_rules_for(host) : found->second;
}

bool Policy::lists(const Host& host) const {
  const HostRules& rules = rules_for(host);
  return std::ranges::any_of(rules.allow, [&rules](const AllowRule* rule) {
    return find_closing_rule(rules, rule->scheme, rule->effective_port()) == nullptr;
  });
}

tl::expected<void, Refusal> Policy::admit_tunnel(const Host& host, std::uint16_t port) const {
  const HostRules& rules = rules_for(host);
  const bool is_open = std::ranges::any_of(rules.allow, [&rules, port](const AllowRule* rule) {
    return rule->effective_port() == port &&
           find_closing_rule(rules, rule->scheme, port) == nullptr;
  });
  if (is_open) return {};
  return tl::unexpected(tunnel_refusal(rules, host, port));
}

std::vector<std::uint16_t> Policy::ports() const {
  std::vector<std::uint16_t> used;
  used.reserve(allow_.size());
  for (const AllowRule& rule : allow_) used.push_back(rule.effective_port());
  sort_unique(used);
  return used;
}

}  // namespace egressd
