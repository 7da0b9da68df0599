// Policy::decide, stage by stage, and the words of each refusal.
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "policy/address.hpp"
#include "policy/body/judge.hpp"
#include "policy/policy.hpp"
#include "policy/request/field_name.hpp"
#include "policy/request/guest_credentials.hpp"
#include "policy/request/other_resources.hpp"
#include "policy/request/percent.hpp"
#include "policy/rules/describe.hpp"
#include "policy/rules/matching.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr FieldNames override_fields("x-http-method-override", "x-http-method",
                                     "x-method-override");

// Each override is judged like a request of its own, so their number is bounded.
constexpr std::size_t max_overrides = 4;

tl::unexpected<Refusal> refuse_under(const AllowRule& rule, Reason reason, std::string detail) {
  return tl::unexpected(Refusal{.reason = reason, .rule = rule.name, .detail = std::move(detail)});
}

// An origin may end the query at a '#', and would then see other parameters than were judged.
bool is_readable_query(std::string_view query) {
  return std::ranges::all_of(query,
                             [](unsigned char c) { return c > ' ' && c != 0x7f && c != '#'; });
}

bool reads_queries(const HostRules& rules) {
  const auto allow_reads = [](const AllowRule* rule) { return rule->query.has_value(); };
  const auto deny_reads = [](const DenyRule* rule) { return !rule->query.empty(); };
  return std::ranges::any_of(rules.allow, allow_reads) ||
         std::ranges::any_of(rules.deny, deny_reads);
}

RuleSubject make_subject(const Target& target, const CanonicalPath& path, const HostRules& rules) {
  RuleSubject subject{.origin = target.origin, .path = path};
  subject.host_has_path_deny = std::ranges::any_of(rules.deny, &DenyRule::names_paths);
  if (target.query && reads_queries(rules)) {
    subject.parameters = read_query(*target.query);
    subject.query_has_bad_escape = has_bad_escape(*target.query);
  }
  return subject;
}

// The methods that a framework may act on in place of the real one. Frameworks upper-case them.
std::vector<std::string> override_methods(const Fields& fields, std::string_view query) {
  std::vector<std::string> methods;
  const auto add = [&methods](std::string_view list) {
    while (!list.empty() && methods.size() <= max_overrides) {
      const std::string_view method = trim(take_until(list, ','));
      if (!method.empty()) methods.push_back(upper_case(method));
    }
  };
  for (const Field& field : fields) {
    if (override_fields.contains(field.name)) add(field.value);
  }
  const auto is_override = [](std::string_view key) { return key_resembles(key, "_method"); };
  for (const QueryParameter& parameter : read_query(query, is_override)) add(parameter.value);
  return methods;
}

Refusal explain_mismatch(Match match, std::string_view method, const Target& target) {
  const std::string host = target.origin.host.url_text();
  const std::string path = printable(target.path);
  const auto because = [](Reason reason, std::string detail) {
    return Refusal{.reason = reason, .detail = std::move(detail)};
  };
  switch (match) {
    case Match::wrong_scheme:
      return because(
          Reason::scheme_not_allowed,
          fmt::format("No rule allows {} to {}.", scheme_name(target.origin.scheme), host));
    case Match::wrong_port:
      return because(Reason::port_not_allowed,
                     fmt::format("No rule allows port {} on {}.", target.origin.port, host));
    case Match::wrong_method:
      return because(Reason::method_not_allowed,
                     fmt::format("No rule allows {} on {}.", method, host));
    case Match::wrong_path:
      return because(Reason::path_not_allowed,
                     fmt::format("No rule allows {} for {} on {}.", method, path, host));
    case Match::only_literal_path:
      return because(Reason::ambiguous_path,
                     fmt::format("An origin could read {} as a path outside the rule.", path));
    case Match::needs_encoded_slash:
      return because(Reason::ambiguous_path,
                     fmt::format("An origin could read the %2F in {} as a slash; if this one keeps "
                                 "it as data, set encoded_slash = true on the rule.",
                                 path));
    case Match::path_has_further_readings:
      return because(Reason::ambiguous_path,
                     fmt::format("Origins disagree about {}, which starts with // or mixes %2F, "
                                 "%5C, semicolons, empty segments or '.' segments.",
                                 path));
    case Match::wrong_query:
      return because(Reason::query_not_allowed,
                     fmt::format("No rule allows this query for {} on {}.", path, host));
    case Match::whole:
      break;
  }
  return because(Reason::internal_error, "The request could not be judged.");
}

// Chooses the rule for one request, under its real method or an override.
struct RuleChooser {
  const HostRules& rules;
  const RuleSubject& subject;
  const Target& target;
  mutable std::uint64_t steps = 0;

  // An override is a header or query value, which a refusal must not repeat.
  static std::string shown(std::string_view method, bool is_override) {
    return is_override ? "the overriding method" : printable(method, 40);
  }

  // Another spelling must not take a request past a person, nor past a body rule by way of a rule
  // that an answer has made.
  tl::expected<const AllowRule*, Refusal> unless_evaded(const AllowRule& chosen,
                                                        std::string_view method) const {
    for (const AllowRule* rule : rules.allow) {
      if (rule == &chosen && !chosen.is_fallback) break;
      const bool is_guarded = (rule->asks && (!chosen.asks || chosen.is_fallback)) ||
                              (rule->reads_body() && chosen.is_fallback);
      if (!is_guarded || rule->is_fallback || !comes_near(*rule, subject, method)) continue;
      return refuse_under(*rule, Reason::ambiguous_path,
                          fmt::format("An origin could read this request for {} as one of a "
                                      "stricter rule. Spell it as that rule does.",
                                      printable(target.path)));
    }
    return &chosen;
  }

  tl::expected<const AllowRule*, Refusal> choose(std::string_view method, bool is_override) const {
    steps += (rules.cost.path * target.path.size()) +
             (rules.cost.query * target.query.value_or("").size());
    if (steps > rules.cost.most_steps())
      return refuse(Reason::target_too_long,
                    "The target is too long for this host's many or costly patterns.");
    for (const DenyRule* rule : rules.deny) {
      if (!fires(*rule, subject, method)) continue;
      return tl::unexpected(Refusal{
          .reason = Reason::denied_by_rule,
          .rule = rule->name,
          .detail = fmt::format("A deny rule refuses {} for {} on {}.", shown(method, is_override),
                                printable(target.path), target.origin.host.url_text())});
    }
    const AllowRule* furthest = nullptr;
    Match best = Match::wrong_scheme;
    const AllowRule* fallback = nullptr;
    for (const AllowRule* rule : rules.allow) {
      const Match match = match_rule(*rule, subject, method);
      if (match == Match::whole && !rule->is_fallback) return unless_evaded(*rule, method);
      if (match == Match::whole && fallback == nullptr) fallback = rule;
      if (furthest == nullptr || match > best) furthest = rule;
      best = std::max(best, match);
    }
    if (fallback != nullptr) return unless_evaded(*fallback, method);
    if (furthest == nullptr) {
      return refuse(Reason::host_not_allowed,
                    fmt::format("No rule allows the host {}.", target.origin.host.url_text()));
    }
    Refusal refusal = explain_mismatch(best, shown(method, is_override), target);
    refusal.rule = furthest->name;
    refusal.allowed = describe_allowed(rules, target.origin.host);
    return tl::unexpected(std::move(refusal));
  }
};

std::uint64_t body_limit(const AllowRule& rule, std::string_view method) {
  const bool only_reads =
      equals_ignoring_case(method, "GET") || equals_ignoring_case(method, "HEAD");
  return rule.max_request_body.value_or(only_reads ? 0 : default_max_request_body);
}

// Returns the body limit that the real method and every override leave.
tl::expected<std::uint64_t, Refusal> check_overrides(const RequestHead& head, const AllowRule& rule,
                                                     const RuleChooser& chooser) {
  std::uint64_t limit = body_limit(rule, head.method);
  const auto methods = override_methods(head.fields, chooser.target.query.value_or(""));
  if (methods.size() > max_overrides || !std::ranges::all_of(methods, is_token)) {
    return refuse_under(rule, Reason::method_not_allowed,
                        "The request's method overrides are too many, or are not methods.");
  }
  for (const std::string& method : methods) {
    auto other = chooser.choose(method, true);
    if (!other) return tl::unexpected(std::move(other.error()));
    if (rule.reads_body() || (*other)->reads_body()) {
      return refuse_under(rule, Reason::body_not_allowed, "A body rule allows no method override.");
    }
    if (rule.asks || (*other)->asks) {
      return refuse_under(rule, Reason::method_not_allowed,
                          "A request that needs approval may have no method override.");
    }
    // Otherwise one rule's method could be used with another rule's credential.
    if ((*other)->credential != rule.credential ||
        (*other)->effective_guest_credentials() != rule.effective_guest_credentials()) {
      return refuse_under(rule, Reason::method_not_allowed,
                          "The overriding method is allowed only with other credentials.");
    }
    if ((*other)->has_borrowed_credential && could_be_push(chooser.target.path))
      return refuse_under(rule, Reason::method_not_allowed, "A push may have no method override.");
    if (*other != &rule) {
      limit = std::min(limit, (*other)->max_request_body.value_or(default_max_request_body));
    }
  }
  return limit;
}

tl::expected<void, Refusal> check_other_resources(const Policy& policy, const RequestHead& head,
                                                  const Target& target, const AllowRule& rule) {
  const auto is_copy = [](std::string_view method) { return method == "COPY" || method == "MOVE"; };
  const bool copies =
      find_field(head.fields, "destination") &&
      (is_copy(upper_case(head.method)) ||
       std::ranges::any_of(override_methods(head.fields, target.query.value_or("")), is_copy));
  auto resources = other_resources(head, target, copies);
  if (!resources) return refuse_under(rule, resources.error().reason, resources.error().detail);
  for (const OtherResource& resource : *resources) {
    const Target other{resource.origin, resource.path, resource.query};
    const auto chosen = CanonicalPath::parse(other.path).and_then([&](const CanonicalPath& path) {
      const HostRules& rules = policy.rules_for(other.origin.host);
      const RuleSubject subject = make_subject(other, path, rules);
      return RuleChooser{rules, subject, other}.choose(resource.method, false);
    });
    const std::string names =
        fmt::format("The request's {} names another resource.", printable(resource.field, 60));
    if (!chosen)
      return refuse_under(rule, chosen.error().reason, names + " " + chosen.error().detail);
    if ((*chosen)->asks)
      return refuse_under(rule, Reason::path_not_allowed, names + " That one needs approval.");
    // What anyone may ask for is not thereby open to this rule's credential.
    if (!rule.credential.empty() && (*chosen)->credential != rule.credential) {
      return refuse_under(rule, Reason::path_not_allowed,
                          names + " That one is allowed only with other credentials.");
    }
  }
  return {};
}

// An offer of h2c may be ignored (RFC 9110 section 7.8), and is: the Upgrade field is dropped.
bool asks_for_upgrade(const Fields& fields) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, "upgrade")) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      const std::string_view protocol = trim(take_until(rest, ','));
      if (!protocol.empty() && !equals_ignoring_case(protocol, "h2c")) return true;
    }
  }
  return false;
}

// RFC 6455 section 4.1.
bool is_websocket_handshake(const RequestHead& head) {
  const auto count = [&head](std::string_view name) {
    return std::ranges::count_if(
        head.fields, [name](const Field& field) { return equals_ignoring_case(field.name, name); });
  };
  return head.method == "GET" && !head.is_http10 && head.body.is_empty() && count("Upgrade") == 1 &&
         equals_ignoring_case(find_field(head.fields, "Upgrade").value_or(""), "websocket") &&
         field_lists(head.fields, "Connection", "upgrade") && count("Sec-WebSocket-Key") == 1;
}

// A failure here is final: it never falls through to a broader rule.
tl::expected<void, Refusal> check_under_rule(const RequestHead& head, std::string_view query,
                                             const Permit& permit,
                                             std::span<const std::string> stand_ins) {
  const AllowRule& rule = permit.rule();
  if (!permit.is_websocket() && asks_for_upgrade(head.fields)) {
    return refuse_under(rule, Reason::upgrade_not_allowed,
                        is_websocket_handshake(head)
                            ? "A WebSocket needs `websocket = true` on its rule."
                            : "The request asks to switch to another protocol.");
  }
  if (head.body.kind == BodySize::Kind::declared && head.body.length > permit.max_request_body()) {
    return tl::unexpected(permit.oversize_refusal());
  }
  if (rule.effective_guest_credentials() != GuestCredentials::refuse) return {};
  if (const auto place = find_foreign_credential(head.fields, query, rule, stand_ins)) {
    return refuse_under(
        rule, Reason::foreign_credential,
        fmt::format("The request carries a credential of its own in {}. The policy must give the "
                    "rule a `credential`, or say guest_credentials = \"pass\".",
                    printable(*place)));
  }
  return {};
}

// The address gate would refuse it whatever a person said.
bool is_never_public(const Host& host) {
  return host.literal() ? !is_public_address(*host.literal())
                        : host.text() == "localhost" || host.text().ends_with(".localhost");
}

// As with --allow, it takes the credential on which the host's rules agree. Otherwise a guest's own
// key is no more welcome than under the strictest of them.
AllowRule rule_for_question(const HostRules& listed, const Origin& origin) {
  AllowRule made{.name = "asked",
                 .scheme = origin.scheme,
                 .port = origin.port,
                 .methods = {{"*"}},
                 .asks = true,
                 .is_fallback = true};
  std::set<std::string_view> credentials;
  for (const AllowRule* rule : listed.allow) {
    if (rule->scheme != origin.scheme || rule->effective_port() != origin.port) continue;
    const GuestCredentials handling = rule->effective_guest_credentials();
    if (handling != GuestCredentials::pass && made.guest_credentials != GuestCredentials::refuse)
      made.guest_credentials = handling;
    std::ranges::copy(rule->credential_headers, std::back_inserter(made.credential_headers));
    std::ranges::copy(rule->credential_query, std::back_inserter(made.credential_query));
    // A token that may push only to some branches goes with no other rule.
    const auto* git = rule->body ? std::get_if<GitRule>(&*rule->body) : nullptr;
    if (git != nullptr && !git->push.empty()) credentials.insert("");
    if (rule->credential.empty()) continue;
    credentials.insert(rule->credential);
    made.is_signed_for_aws = rule->is_signed_for_aws;
  }
  if (credentials.size() == 1) made.credential = *credentials.begin();
  made.has_borrowed_credential = !made.credential.empty();
  made.is_signed_for_aws = made.is_signed_for_aws && made.has_borrowed_credential;
  return made;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion)
tl::expected<Permit, Refusal> Policy::decide(const RequestHead& head, const Target& target) const {
  auto decision = enforce(head, target);
  if (!decision && mode_ != Mode::enforce && target.origin.scheme != Scheme::tcp &&
      is_unlisted(decision.error().reason)) {
    decision = decide_unlisted(head, target, std::move(decision.error()));
  }
  if (decision && is_borrowed_push(target, *decision)) {
    decision =
        refuse_under(decision->rule(), Reason::body_not_allowed,
                     "A push with this credential needs a `git.push` rule for its repository.");
  }
  return decision;
}

// Or a wide rule, or a person's quick answer, would take a token past the refs that a git rule
// names.
// NOLINTNEXTLINE(misc-no-recursion): the inner request has no query
bool Policy::is_borrowed_push(const Target& target, const Permit& permit) const {
  const AllowRule& rule = permit.rule();
  if (!rule.has_borrowed_credential || rule.is_for_git()) return false;
  const bool pushes = permit.max_request_body() != 0 && could_be_push(target.path);
  constexpr std::string_view opening = "/info/refs";
  const bool opens = target.query == "service=git-receive-pack" && target.path.ends_with(opening);
  if (!pushes && !opens) return false;
  if (!rule.has_git_credential &&
      std::ranges::none_of(rules_for(target.origin.host).allow, &AllowRule::is_for_git))
    return false;
  if (pushes) return true;
  // The request that opens a push shares its fate, since git shows the reason only for that one.
  const std::string path = fmt::format("{}/git-receive-pack",
                                       target.path.substr(0, target.path.size() - opening.size()));
  return !decide({.method = "POST"}, {target.origin, path});
}

tl::expected<Permit, Refusal> Policy::decide_unlisted(const RequestHead& head, const Target& target,
                                                      Refusal enforced) const {
  const CanonicalPath path = CanonicalPath::parse(target.path).value();
  // An unlisted override must not take a request out from under the rule that it matches.
  const HostRules& listed = rules_for(target.origin.host);
  const RuleSubject listed_subject = make_subject(target, path, listed);
  const bool asks = mode_ == Mode::ask;
  if (RuleChooser{listed, listed_subject, target}.choose(head.method, false) ||
      (asks && is_never_public(target.origin.host)))
    return tl::unexpected(std::move(enforced));

  // Judged again under a rule that takes anything, so that deny rules see each override too.
  const auto any = std::make_shared<AllowRule>(asks ? rule_for_question(listed, target.origin)
                                                    : AllowRule{.scheme = target.origin.scheme,
                                                                .port = target.origin.port,
                                                                .methods = {{"*"}},
                                                                .websocket = true});
  note_git_credential(*any);
  const HostRules rules{{any.get()}, listed.deny, listed.cost};
  const RuleSubject subject = make_subject(target, path, rules);
  const RuleChooser chooser{rules, subject, target};
  const auto limit =
      chooser.choose(head.method, false).and_then([&head, &any, &chooser](const AllowRule*) {
        return check_overrides(head, *any, chooser);
      });
  if (!limit)
    return tl::unexpected(limit.error().reason == Reason::method_not_allowed ? enforced
                                                                             : limit.error());
  if (asks) {
    auto plain = RuleChooser{listed, listed_subject, target}.unless_evaded(*any, head.method);
    if (!plain) return tl::unexpected(std::move(plain.error()));
    auto others = check_other_resources(*this, head, target, *any);
    if (!others) return tl::unexpected(std::move(others.error()));
  }

  Permit permit(*any, target.origin, *limit);
  permit.made_rule_ = any;
  permit.would_deny_ = enforced.reason;
  permit.is_websocket_ = any->websocket && is_websocket_handshake(head);
  if (permit.is_websocket_) permit.max_request_body_ = std::numeric_limits<std::uint64_t>::max();
  auto checked = check_under_rule(head, target.query.value_or(""), permit, stand_ins_);
  if (!checked) return tl::unexpected(std::move(checked.error()));
  permit.strips_foreign_credential_ =
      any->effective_guest_credentials() == GuestCredentials::strip &&
      find_foreign_credential(head.fields, target.query.value_or(""), *any, stand_ins_);
  return permit;
}

tl::expected<Permit, Refusal> Policy::enforce(const RequestHead& head, const Target& target) const {
  if (target.origin.scheme == Scheme::tcp) return decide_tcp(target.origin);
  auto path = CanonicalPath::parse(target.path);
  if (!path) return tl::unexpected(std::move(path.error()));
  const std::string_view query = target.query.value_or("");
  if (!is_readable_query(query))
    return refuse(Reason::malformed_request, "The query has a '#', a space or a control byte.");
  const HostRules& rules = rules_for(target.origin.host);
  // Origins decode such bytes in many ways.
  if (std::ranges::any_of(query, [](unsigned char c) { return c > 0x7f; }) &&
      reads_queries(rules)) {
    return refuse(
        Reason::malformed_request,
        "A rule judges this host's queries, so bytes outside ASCII must be percent-encoded.");
  }
  const RuleSubject subject = make_subject(target, *path, rules);
  const RuleChooser chooser{rules, subject, target};
  auto rule = chooser.choose(head.method, false);
  if (!rule) return tl::unexpected(std::move(rule.error()));
  auto limit = check_overrides(head, **rule, chooser);
  if (!limit) return tl::unexpected(std::move(limit.error()));
  if (auto others = check_other_resources(*this, head, target, **rule); !others) {
    return tl::unexpected(std::move(others.error()));
  }

  Permit permit(**rule, target.origin, *limit);
  permit.is_websocket_ = (*rule)->websocket && is_websocket_handshake(head);
  if (permit.is_websocket_) {
    if (const auto posting = chooser.choose("POST", false); posting && (*posting)->json) {
      return refuse_under(**posting, Reason::upgrade_not_allowed,
                          "A WebSocket's frames would get past this path's JSON rule.");
    }
    permit.max_request_body_ =
        (*rule)->max_request_body.value_or(std::numeric_limits<std::uint64_t>::max());
  }
  auto checked = check_under_rule(head, query, permit, stand_ins_);
  if (!checked) return tl::unexpected(std::move(checked.error()));
  permit.strips_foreign_credential_ =
      (*rule)->effective_guest_credentials() == GuestCredentials::strip &&
      find_foreign_credential(head.fields, query, **rule, stand_ins_);
  return permit;
}

Reason Permit::oversize_reason() const {
  return max_request_body_ == 0 ? Reason::body_not_allowed : Reason::request_too_large;
}

Refusal Permit::oversize_refusal() const {
  Refusal refusal{.reason = oversize_reason(), .rule = rule_->name};
  if (max_request_body_ == 0) {
    refusal.detail = "This request may not have a body.";
    refusal.allowed = "no body, unless the rule's `max_request_body` gives one room";
  } else {
    refusal.detail = "The request's body is larger than its rule allows.";
    refusal.allowed = fmt::format("a body of up to {} bytes", max_request_body_);
  }
  return refusal;
}

}  // namespace egressd
