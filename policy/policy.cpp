#include "policy/policy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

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

// A tunnel would carry HTTP past a deny rule that needs to see the request. So such a rule closes
// tunnels on each port where the host is known to speak HTTP.
bool could_be_evaded(const DenyRule& rule, const HostRules& rules, std::uint16_t port) {
  if (rule.port) return rule.port == port;
  const auto covers = [&rule](Scheme scheme) {
    return scheme != Scheme::tcp && rule.scheme.value_or(scheme) == scheme;
  };
  return (port == default_port(Scheme::https) && covers(Scheme::https)) ||
         (port == default_port(Scheme::http) && covers(Scheme::http)) ||
         std::ranges::any_of(rules.allow, [port, covers](const AllowRule* allow) {
           return allow->effective_port() == port && covers(allow->scheme);
         });
}

// The deny rule that leaves no request possible on this scheme and port.
const DenyRule* find_closing_rule(const HostRules& rules, Scheme scheme, std::uint16_t port) {
  const auto found = std::ranges::find_if(rules.deny, [&rules, scheme, port](const DenyRule* rule) {
    if (scheme == Scheme::tcp && could_be_evaded(*rule, rules, port)) return true;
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

std::string_view mode_name(Mode mode) {
  constexpr std::array<std::string_view, 3> names{"enforce", "ask", "observe"};
  return names.at(static_cast<std::size_t>(mode));
}

Policy::Policy(std::vector<AllowRule> allow, std::vector<DenyRule> deny, Mode mode, bool is_bounded)
    : allow_(std::move(allow)), deny_(std::move(deny)), mode_(mode), is_bounded_(is_bounded) {
  for (std::size_t i = 0; i < allow_.size(); ++i) {
    allow_[i].index = i;
    has_tcp_rules_ = has_tcp_rules_ || allow_[i].scheme == Scheme::tcp;
    if (!allow_[i].credential.empty()) stand_ins_.push_back(stand_in_for(allow_[i].credential));
    if (allow_[i].is_for_git()) git_credentials_.push_back(allow_[i].credential);
  }
  sort_unique(git_credentials_);
  for (AllowRule& rule : allow_) note_git_credential(rule);
  sort_unique(stand_ins_);
  build_index();
  if (is_bounded) add_up_costs();
}

// A policy of one host's rules keeps what the whole one found.
void Policy::note_git_credential(AllowRule& rule) const {
  if (rule.has_borrowed_credential && std::ranges::binary_search(git_credentials_, rule.credential))
    rule.has_git_credential = true;
}

void Policy::add_up_costs() {
  std::unordered_map<const void*, MatchingCost> of_rule;
  for (const AllowRule& rule : allow_) of_rule[&rule] = cost_of(rule);
  for (const DenyRule& rule : deny_) of_rule[&rule] = cost_of(rule);
  const auto add_up = [&of_rule](HostRules& rules) {
    const auto add = [&of_rule, &sum = rules.cost](const void* rule) {
      const MatchingCost& one = of_rule[rule];
      // A body is judged under one rule only.
      sum = {sum.path + one.path, sum.query + one.query, std::max(sum.other, one.other)};
    };
    std::ranges::for_each(rules.allow, add);
    std::ranges::for_each(rules.deny, add);
    rules.cost.other += cost_of_ports(rules);
  };
  for (auto& [name, rules] : exact_) add_up(rules);
  for (auto& [name, rules] : wildcard_) add_up(rules);
  add_up(unlisted_);
}

std::pair<std::string, std::uint64_t> Policy::costliest_host() const {
  std::pair<std::string, std::uint64_t> worst("any host", unlisted_.cost.total());
  for (const Index* index : {&exact_, &wildcard_}) {
    for (const auto& [name, rules] : *index) {
      if (rules.cost.total() > worst.second)
        worst = {(index == &wildcard_ ? "*." : "") + name, rules.cost.total()};
    }
  }
  return worst;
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
  if (mode_ != Mode::enforce) {
    return !host.is_internal() && std::ranges::none_of(rules.deny, &DenyRule::closes_its_hosts);
  }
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
  const Scheme usual = port == default_port(Scheme::http) ? Scheme::http : Scheme::https;
  if (is_open || (mode_ != Mode::enforce && !is_tcp(host, port) &&
                  find_closing_rule(rules, usual, port) == nullptr)) {
    return {};
  }
  return tl::unexpected(tunnel_refusal(rules, host, port));
}

bool Policy::is_tcp(const Host& host, std::uint16_t port) const {
  if (!has_tcp_rules_) return false;
  const HostRules& rules = rules_for(host);
  const auto first = std::ranges::find(rules.allow, port, &AllowRule::effective_port);
  return first != rules.allow.end() && (*first)->scheme == Scheme::tcp;
}

tl::expected<Permit, Refusal> Policy::decide_tcp(const Origin& origin) const {
  const HostRules& rules = rules_for(origin.host);
  const auto first = std::ranges::find(rules.allow, origin.port, &AllowRule::effective_port);
  if (first != rules.allow.end() && (*first)->scheme != Scheme::tcp) {
    return tl::unexpected(
        Refusal{.reason = Reason::scheme_not_allowed,
                .rule = (*first)->name,
                .detail = fmt::format("No rule allows a tunnel to {}.", origin.authority()),
                .allowed = describe_allowed(rules, origin.host)});
  }
  if (first == rules.allow.end() || find_closing_rule(rules, Scheme::tcp, origin.port) != nullptr) {
    return tl::unexpected(tunnel_refusal(rules, origin.host, origin.port));
  }
  return Permit(**first, origin,
                (*first)->max_request_body.value_or(std::numeric_limits<std::uint64_t>::max()));
}

std::vector<std::uint16_t> Policy::ports() const {
  std::vector<std::uint16_t> used;
  used.reserve(allow_.size());
  for (const AllowRule& rule : allow_) used.push_back(rule.effective_port());
  sort_unique(used);
  return used;
}

}  // namespace egressd
