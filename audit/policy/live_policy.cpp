#include "audit/policy/live_policy.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace egressd {
namespace {

using Json = nlohmann::json;

constexpr int known_version = 1;
constexpr std::ptrdiff_t max_values = 500'000;

// These go into requests, so none may hold a space or a line end.
std::vector<std::string> words(const Json& object, const char* key) {
  auto list = object.value(key, std::vector<std::string>());
  for (std::string& word : list) {
    std::string encoded;
    for (const char c : word) {
      const auto byte = static_cast<unsigned char>(c);
      if (byte > ' ' && byte <= '~') {
        encoded += c;
      } else {
        encoded += {'%', "0123456789ABCDEF"[byte / 16], "0123456789ABCDEF"[byte % 16]};
      }
    }
    word = std::move(encoded);
  }
  return list;
}

std::vector<LiveRule> read_rules(const Json& list) {
  std::vector<LiveRule> rules;
  for (const Json& rule : list.get_ref<const Json::array_t&>()) {
    rules.push_back({.hosts = words(rule, "hosts"),
                     .methods = words(rule, "methods"),
                     .paths = words(rule, "paths"),
                     .scheme = rule.value("scheme", ""),
                     .port = rule.value("port", std::uint16_t{0}),
                     .has_regex = rule.contains("path_regex"),
                     .has_credential = rule.contains("credential"),
                     .has_query = rule.contains("query")});
  }
  return rules;
}

LivePolicy read_policy(const Json& json) {
  LivePolicy policy{.digest = json.at("policy").get<std::string>(),
                    .is_hidden = json.value("hidden", false),
                    .metrics_ports = json.value("metrics_ports", std::vector<std::uint16_t>()),
                    .canary_domain = json.value("canary_domain", "")};
  for (const std::string& text : words(json, "witnesses")) {
    policy.witnesses.push_back(Endpoint::parse(text).value());
  }
  if (policy.witnesses.size() > 16 || policy.metrics_ports.size() > 16)
    throw std::length_error("lists");
  if (policy.is_hidden) return policy;
  policy.allow = read_rules(json.at("allow"));
  policy.deny = read_rules(json.at("deny"));
  return policy;
}

}  // namespace

bool LiveRule::names(std::string_view host) const {
  const std::string_view parent = host.substr(std::min(host.find('.'), host.size()));
  return hosts.empty() || std::ranges::any_of(hosts, [host, parent](std::string_view pattern) {
           return pattern == host || (pattern.starts_with('*') && pattern.substr(1) == parent);
         });
}

tl::expected<LivePolicy, std::string> LivePolicy::parse(std::string_view json) {
  try {
    // Each of these can cost a hundred bytes of memory.
    const auto starts_value = [](char c) { return c == '[' || c == '{' || c == ','; };
    if (std::ranges::count_if(json, starts_value) > max_values) throw std::length_error("values");
    const Json parsed = Json::parse(json);
    if (parsed.at("version") != known_version) {
      return tl::unexpected<std::string>("its policy has a version that this audit does not know");
    }
    return read_policy(parsed);
  } catch (const std::exception&) {
    return tl::unexpected<std::string>("its policy is not the JSON that egressd writes");
  }
}

bool LivePolicy::lists(std::string_view host) const {
  return std::ranges::any_of(allow, [host](const LiveRule& rule) { return rule.names(host); });
}

}  // namespace egressd
