#include "policy/config/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "policy/address.hpp"
#include "policy/config/body_rules.hpp"
#include "policy/request/field_name.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

template <typename T>
using Parser = tl::expected<T, std::string> (*)(std::string_view);

template <typename T>
std::optional<T> accept(const ConfigValue& value, tl::expected<T, std::string> parsed) {
  if (parsed) return std::move(*parsed);
  value.error(parsed.error());
  return std::nullopt;
}

template <typename T>
std::optional<T> read_one(const ConfigValue& value, Parser<T> parse) {
  const auto text = value.string();
  return text ? accept(value, parse(*text)) : std::nullopt;
}

template <typename T>
std::vector<T> read_each(const ConfigValue& list, Parser<T> parse) {
  std::vector<T> items;
  for (const ConfigValue& value : list.list()) {
    if (auto item = read_one(value, parse)) items.push_back(std::move(*item));
  }
  return items;
}

std::optional<std::uint16_t> read_port(const ConfigValue& value) {
  using Range = std::numeric_limits<std::int64_t>;
  const auto number = value.integer(Range::min(), Range::max());
  return number ? accept(value, parse_rule_port(*number)) : std::nullopt;
}

std::vector<QueryPattern> read_query_patterns(const ConfigTable& table) {
  std::vector<QueryPattern> patterns;
  for (const auto& [key, list] : table.entries()) {
    const std::vector<ConfigValue> values = list.list();
    std::vector<std::string> globs;
    for (const ConfigValue& value : values) {
      if (auto glob = value.string()) globs.push_back(std::move(*glob));
    }
    if (globs.empty()) continue;
    if (auto pattern = accept(list, QueryPattern::parse(key, std::move(globs)))) {
      patterns.push_back(std::move(*pattern));
    }
  }
  return patterns;
}

tl::expected<std::string, std::string> parse_credential_header(std::string_view text) {
  if (is_token(text)) return folded_field_name(text);
  return tl::unexpected<std::string>(R"(write a header's name alone, such as "X-Session")");
}

tl::expected<std::string, std::string> parse_credential_key(std::string_view text) {
  if (is_token(text) && text.find_first_of("%&+#") == std::string_view::npos)
    return lower_case(text);
  return tl::unexpected<std::string>(R"(write a query key alone and not encoded, such as "sig")");
}

void attach_credential(const ConfigValue& value, AllowRule& rule, const Grants& grants) {
  const CredentialScope* scope = grants.find_credential(value, rule.credential);
  if (scope == nullptr) return;
  scope->attach_to(rule);
  if (rule.scheme != Scheme::https) {
    value.error(R"(a credential is sent only over TLS; use scheme = "https", or remove it)");
  }
  for (const HostPattern& host : rule.hosts) {
    if (host.is_wildcard()) {
      value.error(fmt::format("a credential cannot go to the wildcard {}; list exact hosts instead",
                              host.text()));
    } else if (std::ranges::find(scope->hosts, host.base()) == scope->hosts.end()) {
      value.error(fmt::format(
          "credential `{0}` may not be sent to {1}; add that host to `hosts` in [credential.{0}], "
          "or give it a rule without the credential",
          printable(scope->name), host.text()));
    }
  }
}

// Names that the file gives are claimed first, so a default name never takes one.
class RuleNames {
 public:
  std::string claim(const ConfigValue& value) {
    const auto name = read_one(value, parse_rule_name);
    if (name && !taken_.insert(*name).second) {
      value.error(fmt::format("another rule is already named `{}`; give each its own name", *name));
    }
    return name.value_or("");
  }

  template <typename Rule>
  void name_the_rest(std::vector<Rule>& rules) {
    for (Rule& rule : rules) {
      if (rule.name.empty()) rule.name = make(rule.hosts.empty() ? "*" : rule.hosts.front().text());
    }
  }

  std::string make(const std::string& wanted) {
    std::size_t& uses = uses_[wanted];
    for (;;) {
      std::string name = ++uses == 1 ? wanted : fmt::format("{}-{}", wanted, uses);
      if (taken_.insert(name).second) return name;
    }
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::size_t> uses_;
};

void check_tunnel(const ConfigTable& table, const AllowRule& rule) {
  table.require("port", "port = 22");
  if (std::ranges::any_of(rule.hosts, &HostPattern::is_wildcard)) {
    table["host"].error("a tunnel is not inspected, so it goes to exact hosts only; list each one");
  }
  for (const char* key : {"ask", "fallback", "methods", "paths", "path_regex", "query",
                          "encoded_slash", "websocket", "guest_credentials", "credential_headers",
                          "credential_query", "git", "graphql", "mcp", "json"}) {
    if (table[key])
      table[key].error(
          fmt::format("a tunnel is not inspected, so `{}` cannot hold; remove it", key));
  }
}

AllowRule read_allow_rule(const ConfigTable& table, const Grants& grants, RuleNames& names) {
  AllowRule rule;
  rule.name = names.claim(table["name"]);
  const ConfigValue host = table.require("host", R"(host = "api.example.com")");
  rule.hosts = read_each(host, HostPattern::parse);
  rule.scheme = read_one(table["scheme"], parse_rule_scheme).value_or(rule.scheme);
  rule.port = read_port(table["port"]);
  if (const ConfigValue methods = table["methods"]) {
    rule.methods.names = read_each(methods, parse_allowed_method);
  }
  rule.paths = read_each(table["paths"], PathGlob::parse);
  rule.path_regex = read_one(table["path_regex"], PathRegex::parse);
  if (const ConfigValue query = table["query"]) rule.query = read_query_patterns(query.table());
  rule.encoded_slash = table["encoded_slash"].boolean().value_or(false);
  rule.websocket = table["websocket"].boolean().value_or(false);
  rule.is_fallback = table["fallback"].boolean().value_or(false);
  rule.asks = table["ask"].boolean().value_or(false);
  read_body_rule(table, rule);
  if (rule.scheme == Scheme::tcp) check_tunnel(table, rule);
  if (rule.websocket && !rule.methods.matches("GET"))
    table["websocket"].error("a WebSocket opens with GET; add that to `methods`");
  rule.max_request_body = table["max_request_body"].size();
  rule.max_response_body = table["max_response_body"].size();
  rule.addresses = grants.read_addresses(table["addresses"]);
  rule.rate = table["rate"].rate(Counted::requests);
  if (rule.rate && !rule.rate->period)
    table["rate"].error(R"(`rate` needs a period, as in "60/min")");
  rule.guest_credentials = read_guest_credentials(table["guest_credentials"]);
  rule.credential_headers = read_each(table["credential_headers"], parse_credential_header);
  rule.credential_query = read_each(table["credential_query"], parse_credential_key);

  const ConfigValue credential = table["credential"];
  if (credential.is_boolean()) {
    rule.keeps_host_credential = credential.boolean().value_or(false);
  } else if (auto name = credential.string()) {
    rule.credential = std::move(*name);
    attach_credential(credential, rule, grants);
  }
  for (const char* key : {"credential_headers", "credential_query"}) {
    if (!table[key] || rule.effective_guest_credentials() != GuestCredentials::pass) continue;
    table[key].warn(
        R"(this rule passes the guest's credentials on; add guest_credentials = "strip")");
  }
  for (const std::string& warning : warnings_about(rule)) host.warn(warning);
  return rule;
}

DenyRule read_deny_rule(const ConfigTable& table, RuleNames& names) {
  DenyRule rule;
  rule.name = names.claim(table["name"]);
  rule.hosts = read_each(table["host"], HostPattern::parse);
  rule.scheme = read_one(table["scheme"], parse_rule_scheme);
  rule.port = read_port(table["port"]);
  rule.methods.names = read_each(table["methods"], parse_method);
  rule.paths = read_each(table["paths"], PathGlob::parse);
  rule.path_regex = read_one(table["path_regex"], PathRegex::parse);
  const ConfigTable query = table["query"].table();
  rule.query = read_query_patterns(query);
  if (query && query.entries().empty()) {
    query.error(R"(this `query` names no key; write query.KEY = "*", or remove it)");
  }
  if (rule.scheme == Scheme::tcp && !rule.covers_every_request()) {
    table.error(
        "a tunnel has no method, path or query, so this rule would never fire; remove those");
  }
  const auto narrows = [&table](const char* key) { return static_cast<bool>(table[key]); };
  if (std::ranges::none_of(
          std::array{"host", "scheme", "port", "methods", "paths", "path_regex", "query"},
          narrows)) {
    table.error(R"(this rule would deny everything; add a line such as host = "api.example.com")");
  }
  return rule;
}

}  // namespace

std::optional<GuestCredentials> read_guest_credentials(const ConfigValue& value) {
  return read_one(value, parse_guest_credentials);
}

std::vector<std::string> warnings_about(const AllowRule& rule) {
  std::vector<std::string> warnings;
  for (const HostPattern& host : rule.hosts) {
    if (rule.scheme == Scheme::tcp) {
      warnings.push_back(
          fmt::format("the tcp tunnel to {}:{} is not inspected: a guest can send it anything, "
                      "under any account",
                      host.text(), rule.effective_port()));
    }
    const std::optional<IpAddress>& literal = host.base().literal();
    if (host.is_wildcard()) {
      warnings.push_back(
          fmt::format("the wildcard {} opens a DNS channel: a guest can send data out in the names "
                      "that it asks "
                      "for; list exact hosts if you can",
                      host.text()));
    } else if (literal && is_metadata_address(*literal)) {
      warnings.push_back(
          fmt::format("{} is a cloud metadata address, which no rule can open", host.text()));
    } else if (literal && rule.addresses.empty() && !is_public_address(*literal)) {
      warnings.push_back(fmt::format(
          R"({0} is not a public address, so it is refused unless its rule has addresses = "{0}"{1})",
          literal->text(), literal->is_loopback() ? ", except under `egressd run`" : ""));
    }
  }
  return warnings;
}

Rules read_rules(const ConfigTable& root, const Grants& grants, std::vector<AllowRule> extra,
                 std::span<const DenyRule> shared) {
  Rules rules{.deny = {shared.begin(), shared.end()}};
  RuleNames names;
  for (const DenyRule& rule : shared) names.make(rule.name);
  for (const ConfigTable& table : root["allow"].tables()) {
    rules.allow.push_back(read_allow_rule(table, grants, names));
  }
  for (const ConfigTable& table : root["deny"].tables()) {
    rules.deny.push_back(read_deny_rule(table, names));
  }
  names.name_the_rest(rules.allow);
  names.name_the_rest(rules.deny);
  for (AllowRule& rule : extra) {
    rule.name = names.make(rule.name.empty() ? rule.hosts.front().text() : rule.name);
    rules.allow.push_back(std::move(rule));
  }
  keep_host_credentials(rules.allow);
  return rules;
}

void keep_host_credentials(std::span<AllowRule> rules) {
  if (std::ranges::none_of(rules, &AllowRule::keeps_host_credential)) return;
  // Null where rules send different ones, since neither is then the host's.
  std::map<std::pair<std::string, std::uint16_t>, const AllowRule*> senders;
  for (const AllowRule& rule : rules) {
    if (rule.credential.empty()) continue;
    for (const HostPattern& host : rule.hosts) {
      auto& sender = senders.try_emplace({host.text(), rule.effective_port()}, &rule).first->second;
      if (sender != nullptr && sender->credential != rule.credential) sender = nullptr;
    }
  }
  for (AllowRule& rule : rules) {
    if (!rule.keeps_host_credential || !rule.credential.empty() || rule.scheme != Scheme::https)
      continue;
    const AllowRule* sender = nullptr;
    for (const HostPattern& host : rule.hosts) {
      const AllowRule* next = senders[{host.text(), rule.effective_port()}];
      const bool agrees =
          next != nullptr && (sender == nullptr || sender->credential == next->credential);
      sender = agrees ? next : nullptr;
      if (!agrees) break;
    }
    if (sender == nullptr) continue;
    rule.credential = sender->credential;
    rule.has_borrowed_credential = true;
    rule.is_signed_for_aws = sender->is_signed_for_aws;
    if (!rule.guest_credentials) rule.guest_credentials = sender->guest_credentials;
    std::ranges::copy(sender->credential_headers, std::back_inserter(rule.credential_headers));
    std::ranges::copy(sender->credential_query, std::back_inserter(rule.credential_query));
  }
}

std::vector<DenyRule> read_deny_rules(const ConfigTable& root) {
  std::vector<DenyRule> rules;
  RuleNames names;
  for (const ConfigTable& table : root["deny"].tables()) {
    rules.push_back(read_deny_rule(table, names));
  }
  names.name_the_rest(rules);
  return rules;
}

}  // namespace egressd
