#include "policy/rules/describe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_rules_in_refusal = 5;
constexpr std::size_t max_rule_size_in_refusal = 300;

template <typename Items, typename Show = std::identity>
std::string join(const Items& items, std::string_view separator, Show show = {}) {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out.append(before).append(std::invoke(show, item));
    before = separator;
  }
  return out;
}

// Like printable(), but a backslash stays, so that an expression reads as it was written.
std::string as_written(std::string_view text) {
  std::string out;
  for (const char c : text) out += c == '\\' ? "\\" : printable({&c, 1});
  return out;
}

std::string describe_methods(const Methods& methods) {
  const auto& names = methods.names;
  if (names.empty() || std::ranges::find(names, "*") != names.end()) return "any method";
  return join(names, ", ");
}

std::string describe_query(std::span<const QueryPattern> query) {
  if (query.empty()) return " without a query";
  return " query " + join(query, " & ", [](const QueryPattern& pattern) {
           return pattern.key() + "=" + join(pattern.globs(), "|");
         });
}

std::string describe_requests(const AllowRule& rule, std::span<const std::string> hosts) {
  const auto url = [&rule](const std::string& host) {
    std::string base = fmt::format("{}://{}", scheme_name(rule.scheme), host);
    if (rule.effective_port() == default_port(rule.scheme)) return base;
    return fmt::format("{}:{}", base, rule.effective_port());
  };
  if (rule.scheme == Scheme::tcp) return "a tunnel to " + join(hosts, ", ", url);
  std::string out = describe_methods(rule.methods) + " " + join(hosts, ", ", url);
  if (!rule.paths.empty()) out += " " + join(rule.paths, " ", &PathGlob::text);
  if (rule.path_regex) out += " matching " + rule.path_regex->text();
  if (rule.query) out += describe_query(*rule.query);
  if (rule.body) out += " for " + describe_body_rule(*rule.body);
  return as_written(out);
}

std::string describe_terms(const AllowRule& rule) {
  std::string out;
  if (rule.max_request_body) out += fmt::format("; sends up to {} bytes", *rule.max_request_body);
  if (rule.max_response_body) {
    out += fmt::format("; receives up to {} bytes", *rule.max_response_body);
  }
  if (rule.websocket) out += "; WebSocket too";
  if (rule.rate) out += "; rate " + rule.rate->text();
  if (!rule.credential.empty())
    out += "; the proxy adds the credential " + printable(rule.credential);
  const GuestCredentials handling = rule.effective_guest_credentials();
  if (handling == GuestCredentials::strip) out += "; your own credentials are removed";
  if (handling == GuestCredentials::refuse) out += "; your own credentials are refused";
  return out;
}

// A pattern may hold UTF-8, which append_json_string would turn into one character per byte.
std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

template <typename Items, typename Show = std::identity>
std::string json_strings(const Items& items, Show show = {}) {
  const auto quote = [show](const auto& item) { return json_string(std::invoke(show, item)); };
  return "[" + join(items, ",", quote) + "]";
}

std::string json_query(std::span<const QueryPattern> query) {
  const auto member = [](const QueryPattern& pattern) {
    return json_string(pattern.key()) + ":" + json_strings(pattern.globs());
  };
  return "{" + join(query, ",", member) + "}";
}

std::string json_body_rule(const GitRule& rule) {
  return fmt::format(R"(,"git":{{"push":{},"delete":{}}})", json_strings(rule.push),
                     rule.allows_delete);
}

std::string json_body_rule(const GraphQlRule& rule) {
  return fmt::format(R"(,"graphql":{{"operations":{}{}}})", json_strings(rule.operations),
                     rule.fields ? R"(,"fields":)" + json_strings(*rule.fields) : "");
}

std::string json_body_rule(const McpRule& rule) {
  return fmt::format(R"(,"mcp":{{"tools":{}}})", json_strings(rule.tools));
}

// The members that both kinds of rule write alike.
template <typename Rule>
std::string json_common_members(const Rule& rule) {
  std::string out = fmt::format(R"("name":{},"hosts":{})", json_string(rule.name),
                                json_strings(rule.hosts, &HostPattern::text));
  if (!rule.methods.names.empty()) out += R"(,"methods":)" + json_strings(rule.methods.names);
  if (!rule.paths.empty()) out += R"(,"paths":)" + json_strings(rule.paths, &PathGlob::text);
  if (rule.path_regex) out += R"(,"path_regex":)" + json_string(rule.path_regex->text());
  return out;
}

std::string json_allow_rule(const AllowRule& rule) {
  std::string out = "{" + json_common_members(rule);
  out +=
      fmt::format(R"(,"scheme":"{}","port":{})", scheme_name(rule.scheme), rule.effective_port());
  if (rule.query) out += R"(,"query":)" + json_query(*rule.query);
  if (rule.body) out += std::visit([](const auto& one) { return json_body_rule(one); }, *rule.body);
  if (rule.websocket) out += R"(,"websocket":true)";
  if (rule.encoded_slash) out += R"(,"encoded_slash":true)";
  if (rule.max_request_body)
    out += fmt::format(R"(,"max_request_body":{})", *rule.max_request_body);
  if (rule.max_response_body) {
    out += fmt::format(R"(,"max_response_body":{})", *rule.max_response_body);
  }
  if (rule.rate) out += R"(,"rate":)" + json_string(rule.rate->text());
  if (!rule.credential.empty()) out += R"(,"credential":)" + json_string(rule.credential);
  out += R"(,"guest_credentials":)" +
         json_string(guest_credentials_name(rule.effective_guest_credentials()));
  return out + "}";
}

std::string json_deny_rule(const DenyRule& rule) {
  std::string out = "{" + json_common_members(rule);
  if (rule.scheme) out += R"(,"scheme":)" + json_string(scheme_name(*rule.scheme));
  if (rule.port) out += fmt::format(R"(,"port":{})", *rule.port);
  if (!rule.query.empty()) out += R"(,"query":)" + json_query(rule.query);
  return out + "}";
}

}  // namespace

std::string describe_rule(const AllowRule& rule) {
  std::vector<std::string> hosts;
  hosts.reserve(rule.hosts.size());
  for (const HostPattern& pattern : rule.hosts) hosts.push_back(pattern.text());
  return describe_requests(rule, hosts);
}

std::string describe_rule(const DenyRule& rule) {
  std::string out = describe_methods(rule.methods) + " ";
  out += rule.hosts.empty() ? "any host" : join(rule.hosts, ", ", &HostPattern::text);
  if (rule.scheme) out += fmt::format(" over {}", scheme_name(*rule.scheme));
  if (rule.port) out += fmt::format(" port {}", *rule.port);
  if (!rule.paths.empty()) out += " " + join(rule.paths, " ", &PathGlob::text);
  if (rule.path_regex) {
    out += (rule.paths.empty() ? " matching " : " or matching ") + rule.path_regex->text();
  }
  if (!rule.query.empty()) out += describe_query(rule.query);
  return as_written(out);
}

std::string describe_allowed(const HostRules& rules, const Host& host) {
  const std::string name = host.url_text();
  const std::size_t shown = std::min(rules.allow.size(), max_rules_in_refusal);
  std::string out = join(std::span(rules.allow).first(shown), "; ", [&name](const AllowRule* rule) {
    std::string line = describe_requests(*rule, {&name, 1});
    if (line.size() > max_rule_size_in_refusal)
      line.replace(max_rule_size_in_refusal, line.size(), "...");
    return line;
  });
  if (shown < rules.allow.size()) out += fmt::format("; and {} more", rules.allow.size() - shown);
  return out;
}

std::string describe_as_text(const Policy& policy, std::string_view sandbox,
                             std::string_view digest) {
  std::string out =
      fmt::format("egressd: sandbox {}, policy {}\n\n", printable(sandbox), printable(digest));
  if (policy.allow_rules().empty()) return out + "Nothing is allowed.\n";
  out += "Allowed:\n";
  for (const AllowRule& rule : policy.allow_rules()) {
    out += fmt::format("  {}: {}{}\n", as_written(rule.name), describe_rule(rule),
                       describe_terms(rule));
  }
  if (!policy.deny_rules().empty()) out += "\nRefused even where allowed above:\n";
  for (const DenyRule& rule : policy.deny_rules()) {
    out += fmt::format("  {}: {}\n", as_written(rule.name), describe_rule(rule));
  }
  return out + "\nEverything else is refused.\n";
}

std::string describe_as_json(const Policy& policy, std::string_view sandbox,
                             std::string_view digest, std::string_view more_members) {
  return fmt::format(R"({{"version":{},"sandbox":{},"policy":{},"allow":[{}],"deny":[{}]{}}})",
                     policy_json_version, json_string(sandbox), json_string(digest),
                     join(policy.allow_rules(), ",", json_allow_rule),
                     join(policy.deny_rules(), ",", json_deny_rule), more_members) +
         "\n";
}

}  // namespace egressd
