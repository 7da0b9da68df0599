#include "tools/diff/compare.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "policy/address.hpp"
#include "policy/body/judge.hpp"
#include "tools/diff/findings.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t effort_per_host = 4'000'000;
constexpr std::size_t effort_in_all = 20'000'000;
constexpr std::size_t max_regexes = 6;

constexpr std::string_view no_example = "it is not proved narrower, though no example was found";
constexpr std::string_view regex_doubt = "a path_regex decides it, and is not proved narrower";

// A name matters only where a rate is counted under it.
AllowRule essence_of(AllowRule rule) {
  rule.index = 0;
  if (!rule.rate) rule.name.clear();
  return rule;
}

DenyRule essence_of(DenyRule rule) {
  rule.name.clear();
  return rule;
}

// Adds to `changed` all but some rules that both lists have in the same order. A request that none
// of the changed rules matches is judged alike under both.
template <typename Rule>
void align(const std::vector<Rule>& before, const std::vector<Rule>& after,
           std::vector<const Rule*>& changed, std::vector<const Rule*>& all, Effort& effort) {
  std::vector<Rule> wanted;
  wanted.reserve(after.size());
  effort.spend(4 * after.size());
  for (const Rule& rule : after) wanted.push_back(essence_of(rule));
  std::vector<bool> is_kept(after.size());
  auto next = wanted.begin();
  for (const Rule& rule : before) {
    all.push_back(&rule);
    const auto found = std::find(next, wanted.end(), essence_of(rule));
    effort.spend(4 + (static_cast<std::size_t>(found - next) / 16));
    if (found == wanted.end()) {
      changed.push_back(&rule);
    } else {
      is_kept[static_cast<std::size_t>(found - wanted.begin())] = true;
      next = found + 1;
    }
  }
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (is_kept[i]) continue;
    changed.push_back(&after[i]);
    all.push_back(&after[i]);
  }
}

// Adds the refusals of later stages that no body or address could avoid.
Decision decide(const Policy& policy, const SampleRequest& sample) {
  Decision decision = sample.put_to(policy);
  if (!decision) return decision;
  const std::optional<IpAddress>& literal = sample.origin.host.literal();
  if (literal && !vet_address(*decision, *literal, {})) {
    return refuse(Reason::address_not_allowed, {});
  }
  const std::optional<BodyRule>& body = decision->rule().body;
  if (!body) return decision;
  const bool is_stray_post = std::holds_alternative<GitRule>(*body) && sample.method == "POST" &&
                             !sample.path.ends_with("/git-receive-pack") &&
                             !sample.path.ends_with("/git-upload-pack");
  if (is_stray_post || !body_rule_takes(*body, sample.method)) {
    return refuse(Reason::body_not_allowed, {});
  }
  return decision;
}

class Comparison {
 public:
  Comparison(const Policy& before, const Policy& after)
      : wider_(before, after), narrower_(after, before) {}

  void compare_host(const Host& host, const LocalRules& before, const LocalRules& after,
                    Effort& effort) {
    HostRules changed;
    HostRules all;
    align(before.allow, after.allow, changed.allow, all.allow, effort);
    align(before.deny, after.deny, changed.deny, all.deny, effort);
    if (all.allow.empty() || (changed.allow.empty() && changed.deny.empty())) return;
    // The first deny rule with paths makes every allow rule stricter about odd ones, and the first
    // git rule makes those that borrow a credential stricter about pushes.
    if (std::ranges::any_of(before.deny, &DenyRule::names_paths) !=
            std::ranges::any_of(after.deny, &DenyRule::names_paths) ||
        std::ranges::any_of(before.allow, &AllowRule::is_for_git) !=
            std::ranges::any_of(after.allow, &AllowRule::is_for_git)) {
      changed = all;
    }
    const RequestKinds kinds(host, all, changed, effort);
    const std::size_t known = wider_.changes().size();
    const bool is_proved = compare_with_regexes(kinds, before, after, false, effort) &&
                           (wider_.changes().size() > known ||
                            compare_with_regexes(kinds, before, after, true, effort));
    // Where nothing is allowed any more, nothing is newly allowed.
    if ((!is_proved || !kinds.is_complete()) && !after.allow.empty()) give_up(host);
  }

  void give_up(const Host& host) {
    wider_.note_doubt(host, "the rules are too intricate to prove narrower");
  }

  std::vector<Change> changes() const {
    std::vector<Change> all = wider_.changes();
    for (Change change : narrower_.changes()) {
      if (!change.doubt.empty()) continue;
      change.is_wider = false;
      std::swap(change.before, change.after);
      all.push_back(std::move(change));
    }
    return all;
  }

 private:
  struct Round {
    Policy before;
    Policy after;
    std::string_view doubt;
  };

  // As they are, and then with every way in which a path could answer their expressions.
  bool compare_with_regexes(const RequestKinds& kinds, const LocalRules& before,
                            const LocalRules& after, bool with_overrides, Effort& effort) {
    if (!compare_kinds(kinds, {before.policy(), after.policy(), no_example}, with_overrides,
                       effort)) {
      return false;
    }
    std::set<std::string> questions = before.regex_questions();
    questions.merge(after.regex_questions());
    if (questions.empty()) return true;
    if (questions.size() > max_regexes) return false;
    for (unsigned answers = 0; answers < 1U << questions.size(); ++answers) {
      std::set<std::string> yes;
      unsigned bits = answers;
      for (const std::string& question : questions) {
        if ((bits & 1U) != 0) yes.insert(question);
        bits >>= 1U;
      }
      const Round round{before.answering(yes).policy(), after.answering(yes).policy(), regex_doubt};
      if (!compare_kinds(kinds, round, with_overrides, effort)) return false;
    }
    return true;
  }

  bool compare_kinds(const RequestKinds& kinds, const Round& round, bool with_overrides,
                     Effort& effort) {
    const std::size_t cost =
        4 + ((round.before.allow_rules().size() + round.after.allow_rules().size()) / 16);
    return kinds.all_of(
        [this, &kinds, &round, with_overrides, cost, &effort](SampleRequest sample) {
          if (!with_overrides) {
            compare_request(round, sample, effort);
            return effort.spend(cost);
          }
          if (sample.origin.scheme == Scheme::tcp || !decide(round.after, sample)) {
            return effort.spend(cost);
          }
          for (const std::string& method : kinds.methods()) {
            // An override is read in upper case.
            if (method == sample.method || is_lower(method.front())) continue;
            sample.override_method = method;
            compare_request(round, sample, effort);
            effort.spend(cost);
          }
          return effort.spend(cost);
        });
  }

  void compare_request(const Round& round, const SampleRequest& sample, Effort& effort) {
    const Decision before = decide(round.before, sample);
    const Decision after = decide(round.after, sample);
    if (after) wider_.note(sample, before, *after, round.doubt, effort);
    if (before && sample.override_method.empty()) {
      narrower_.note(sample, after, *before, round.doubt, effort);
    }
  }

  Findings wider_;
  Findings narrower_;
};

}  // namespace

std::vector<Change> compare_policies(const Policy& before, const Policy& after) {
  const Policy old_gate = before.enforced();
  const Policy new_gate = after.enforced();
  const RulesByHost old_rules(old_gate);
  const RulesByHost new_rules(new_gate);
  Comparison comparison(old_gate, new_gate);
  Effort in_all(effort_in_all);
  for (const Host& host : sample_hosts(std::array{&new_gate, &old_gate})) {
    if (in_all.left() == 0) {
      if (!new_gate.rules_for(host).allow.empty()) comparison.give_up(host);
      continue;
    }
    const std::size_t granted = std::min(effort_per_host, in_all.left());
    Effort effort(granted);
    comparison.compare_host(host, old_rules.of(host), new_rules.of(host), effort);
    in_all.spend(granted - effort.left());
  }
  return comparison.changes();
}

bool have_same_rules(const Policy& one, const Policy& other) {
  return std::ranges::equal(one.allow_rules(), other.allow_rules()) &&
         std::ranges::equal(one.deny_rules(), other.deny_rules());
}

}  // namespace egressd
