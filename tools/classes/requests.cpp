#include "tools/classes/requests.hpp"

#include <algorithm>
#include <unordered_set>

#include "policy/request/percent.hpp"
#include "tools/classes/paths.hpp"
#include "tools/classes/queries.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

template <typename Value>
void add_once(std::vector<Value>& values, Value value) {
  if (std::ranges::find(values, value) == values.end()) values.push_back(std::move(value));
}

std::vector<std::string> sample_methods(const HostRules& rules) {
  std::vector<std::string> methods{"GET", "POST", "HEAD"};
  std::vector<std::string> in_any_case{"GET", "HEAD"};
  for (const AllowRule* rule : rules.allow) {
    for (const std::string& name : rule->methods.names) add_once(methods, name);
  }
  for (const DenyRule* rule : rules.deny) {
    for (const std::string& name : rule->methods.names) {
      add_once(methods, name);
      add_once(in_any_case, name);
    }
  }
  add_once<std::string>(methods, "DELETE");
  std::string unnamed = "PURGE";
  while (std::ranges::count(methods, unnamed) != 0) unnamed += 'X';
  methods.push_back(unnamed);
  for (const std::string& name : in_any_case) add_once(methods, lower_case(name));
  std::erase(methods, "*");
  return methods;
}

Samples sample_paths_of(const HostRules& rules, const HostRules& focus, Effort& effort) {
  // A git rule looks at the path's end.
  static const std::vector<PathGlob> git_services{PathGlob::parse("/**/git-receive-pack").value(),
                                                  PathGlob::parse("/**/git-upload-pack").value()};
  std::vector<GlobInUse> globs;
  std::vector<const PathRegex*> regexes;
  bool is_all_in_focus = false;
  bool has_git = false;
  for (const AllowRule* rule : rules.allow) {
    const bool is_focus = std::ranges::count(focus.allow, rule) != 0;
    for (const PathGlob& glob : rule->paths) {
      globs.push_back({&glob, false, rule->encoded_slash, is_focus});
    }
    if (rule->path_regex) regexes.push_back(&*rule->path_regex);
    is_all_in_focus = is_all_in_focus || (is_focus && rule->paths.empty());
    has_git = has_git || rule->is_for_git() || rule->has_git_credential;
  }
  for (const DenyRule* rule : rules.deny) {
    const bool is_focus = std::ranges::count(focus.deny, rule) != 0;
    for (const PathGlob& glob : rule->paths) globs.push_back({&glob, true, false, is_focus});
    if (rule->path_regex) regexes.push_back(&*rule->path_regex);
    is_all_in_focus = is_all_in_focus || (is_focus && (rule->paths.empty() || rule->path_regex));
  }
  for (const PathGlob& glob : git_services) {
    if (has_git) globs.push_back({&glob});
  }
  Samples paths = sample_paths(globs, is_all_in_focus, effort);
  for (const PathRegex* regex : regexes) {
    for (const std::string& guess : regex->guesses()) {
      add_once(paths.texts, percent_encode(guess, "/%@:+=,"));
    }
  }
  return paths;
}

}  // namespace

std::vector<Host> sample_hosts(std::span<const Policy* const> policies) {
  std::vector<const HostPattern*> patterns;
  const auto add_patterns = [&patterns](const auto& rules) {
    for (const auto& rule : rules) {
      for (const HostPattern& pattern : rule.hosts) patterns.push_back(&pattern);
    }
  };
  for (const Policy* policy : policies) {
    add_patterns(policy->allow_rules());
    add_patterns(policy->deny_rules());
  }
  std::vector<Host> hosts;
  std::unordered_set<std::string> seen;
  for (const HostPattern* pattern : patterns) {
    if (!pattern->is_wildcard() && seen.insert(pattern->base().text()).second) {
      hosts.push_back(pattern->base());
    }
  }
  for (const HostPattern* pattern : patterns) {
    if (!pattern->is_wildcard() || !seen.insert(pattern->text()).second) continue;
    std::string name = "x." + pattern->base().text();
    for (int number = 0; seen.contains(name); ++number) {
      name = std::to_string(number) + "." + pattern->base().text();
    }
    if (auto host = Host::parse(name)) hosts.push_back(std::move(*host));
  }
  return hosts;
}

HostRules LocalRules::view() const {
  HostRules rules;
  for (const AllowRule& rule : allow) rules.allow.push_back(&rule);
  for (const DenyRule& rule : deny) rules.deny.push_back(&rule);
  return rules;
}

// One expression can answer differently in each of these uses.
std::string regex_question(const AllowRule& rule) {
  if (!rule.path_regex) return {};
  return (rule.encoded_slash ? "allow, keeping %2F: " : "allow: ") + rule.path_regex->text();
}

std::string regex_question(const DenyRule& rule) {
  return rule.path_regex ? "deny: " + rule.path_regex->text() : "";
}

std::set<std::string> LocalRules::regex_questions() const {
  std::set<std::string> questions;
  for (const AllowRule& rule : allow) questions.insert(regex_question(rule));
  for (const DenyRule& rule : deny) questions.insert(regex_question(rule));
  questions.erase("");
  return questions;
}

LocalRules LocalRules::answering(const std::set<std::string>& yes) const {
  static const PathRegex always = PathRegex::parse(".*").value();
  static const PathRegex never = PathRegex::parse("\\x00").value();
  const auto answer = [&yes](auto& rule) {
    if (rule.path_regex) rule.path_regex = yes.contains(regex_question(rule)) ? always : never;
  };
  LocalRules rules = *this;
  std::ranges::for_each(rules.allow, answer);
  std::ranges::for_each(rules.deny, answer);
  return rules;
}

RulesByHost::RulesByHost(const Policy& policy) : policy_(&policy) {
  for (const AllowRule& rule : policy.allow_rules()) {
    without_hosts_.allow.emplace_back(rule).hosts.clear();
  }
  for (const DenyRule& rule : policy.deny_rules()) {
    without_hosts_.deny.emplace_back(rule).hosts.clear();
  }
}

LocalRules RulesByHost::of(const Host& host) const {
  const HostRules& rules = policy_->rules_for(host);
  const std::vector<HostPattern> only{HostPattern::exactly(host)};
  LocalRules local;
  for (const AllowRule* rule : rules.allow) {
    local.allow.emplace_back(without_hosts_.allow[rule->index]).hosts = only;
  }
  for (const DenyRule* rule : rules.deny) {
    const auto index = static_cast<std::size_t>(rule - policy_->deny_rules().data());
    local.deny.emplace_back(without_hosts_.deny[index]).hosts = only;
  }
  return local;
}

tl::expected<Permit, Refusal> SampleRequest::put_to(const Policy& policy) const {
  RequestHead head{.method = method};
  if (!override_method.empty()) head.fields = {{"X-HTTP-Method-Override", override_method}};
  Target target{origin, path};
  if (!query.empty()) target.query = query;
  return policy.decide(head, target);
}

RequestKinds::RequestKinds(const Host& host, const HostRules& rules, const HostRules& focus,
                           Effort& effort)
    : methods_(sample_methods(rules)),
      paths_(sample_paths_of(rules, focus, effort)),
      queries_(sample_queries(rules, effort)) {
  for (const AllowRule* rule : rules.allow) {
    add_once(origins_, Origin{rule->scheme, host, rule->effective_port()});
  }
  std::ranges::stable_partition(paths_.texts, [](const std::string& path) {
    const auto readings = CanonicalPath::parse(path);
    return readings && (path == "/" || readings->read(Reading::loose) == path);
  });
}

bool RequestKinds::all_of(const std::function<bool(const SampleRequest&)>& visit) const {
  for (const Origin& origin : origins_) {
    if (origin.scheme == Scheme::tcp) {
      if (!visit({origin, "CONNECT"})) return false;
      continue;
    }
    for (const std::string& query : queries_.texts) {
      for (const std::string& path : paths_.texts) {
        for (const std::string& method : methods_) {
          if (!visit({origin, method, path, query})) return false;
        }
      }
    }
  }
  return true;
}

std::string filled(std::string_view glob) {
  std::string text;
  char last = 0;
  for (const char c : glob) {
    if (c != '*' || last != '*') text += c == '*' ? 'x' : c;
    last = c;
  }
  return text;
}

std::string filled(const PathGlob& glob) {
  return percent_encode(filled(glob.text()), "/%@:+=,;!$&'()");
}

}  // namespace egressd
