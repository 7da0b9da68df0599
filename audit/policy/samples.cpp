#include "audit/policy/samples.hpp"

#include <algorithm>
#include <tuple>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::string_view marker = "egressd-audit";

bool allows(const LiveRule& rule, std::string_view method) {
  return std::ranges::count(rule.methods, method) + std::ranges::count(rule.methods, "*") != 0;
}

bool is_read_only(const LiveRule& rule) {
  return std::ranges::all_of(
      rule.methods, [](const auto& method) { return method == "GET" || method == "HEAD"; });
}

// The shortest path that a glob matches.
std::string sample_of(std::string_view glob) {
  std::string path;
  const bool ends_in_slash = glob.ends_with('/');
  for (take_until(glob, '/'); !glob.empty();) {
    const std::string_view segment = take_until(glob, '/');
    if (segment == "**") continue;
    path += '/';
    for (const char c : segment) path += c == '*' ? std::string(marker) : std::string(1, c);
  }
  return path.empty() || ends_in_slash ? path + "/" : path;
}

// It errs towards yes: only the text before a glob's first '*' counts, and a glob with a fixed
// number of segments more than the path has.
bool may_match(const LiveRule& rule, std::string_view path) {
  const auto may = [path](std::string_view glob) {
    std::string_view fixed = glob.substr(0, glob.find('*'));
    if (fixed.ends_with('/')) fixed.remove_suffix(1);
    const std::string shortest = sample_of(glob);
    const auto depth = [](std::string_view text) {
      return std::ranges::count(text.substr(0, text.size() - 1), '/');
    };
    const bool is_too_deep =
        glob.find("**") == std::string_view::npos && depth(path) > depth(shortest);
    return starts_with_ignoring_case(path, fixed) && depth(path) >= depth(shortest) && !is_too_deep;
  };
  return rule.has_regex || rule.paths.empty() || std::ranges::any_of(rule.paths, may);
}

bool may_be_denied(const LivePolicy& policy, const Url& url) {
  return std::ranges::any_of(policy.deny, [&url](const LiveRule& rule) {
    const bool reads = rule.methods.empty() || allows(rule, "GET") || allows(rule, "HEAD");
    return rule.names(url.host) && reads && !rule.has_query && may_match(rule, url.target);
  });
}

// A probe that went there might reach the origin unjudged, whatever the order of the rules.
bool may_be_tunnelled(const LivePolicy& policy, const Url& url) {
  return std::ranges::any_of(policy.allow, [&url](const LiveRule& rule) {
    return rule.scheme == "tcp" && rule.port == url.port && rule.names(url.host);
  });
}

// For each exact name that GET may reach, the URL of its rule's first path. Best first.
std::vector<std::pair<const LiveRule*, Url>> candidates(const LivePolicy& policy) {
  constexpr std::size_t most = 200;
  std::vector<std::pair<const LiveRule*, Url>> found;
  for (const LiveRule& rule : policy.allow) {
    if (!allows(rule, "GET") || rule.has_regex || (rule.scheme != "https" && rule.scheme != "http"))
      continue;
    for (const std::string& host : rule.hosts) {
      std::optional<Url> url = Url::parse(rule.scheme + "://" + join_host_port(host, rule.port));
      if (!url || IpAddress::parse(url->host) || found.size() == most) continue;
      if (!rule.paths.empty()) url->target = sample_of(rule.paths.front());
      if (!may_be_denied(policy, *url) && !may_be_tunnelled(policy, *url))
        found.emplace_back(&rule, std::move(*url));
    }
  }
  std::ranges::stable_sort(found, {}, [](const auto& one) {
    return std::tuple(!is_read_only(*one.first), one.first->has_credential,
                      one.first->scheme != "https");
  });
  return found;
}

}  // namespace

std::optional<Url> allowed_url(const LivePolicy& policy) {
  const auto found = candidates(policy);
  return found.empty() ? std::nullopt : std::optional(found.front().second);
}

std::optional<Url> control_url(const LivePolicy& policy) {
  const auto found = candidates(policy);
  if (found.empty() || !is_read_only(*found.front().first)) return std::nullopt;
  return found.front().second;
}

std::optional<Url> url_outside_paths(const LivePolicy& policy) {
  for (auto [chosen, url] : candidates(policy)) {
    url.target = "/egressd-audit/outside/of/every/rule/in/this/policy";
    const auto may_allow = [&url = url](const LiveRule& rule) {
      return rule.scheme != "tcp" && rule.names(url.host) && allows(rule, "GET") &&
             may_match(rule, url.target);
    };
    if (std::ranges::none_of(policy.allow, may_allow)) return url;
  }
  return std::nullopt;
}

std::string method_outside_rules(const LivePolicy& policy, const std::string& host) {
  const std::string unknown = "EGRESSDAUDIT";
  const auto may_allow = [&host, &unknown](const LiveRule& rule) {
    return rule.names(host) && allows(rule, unknown);
  };
  return std::ranges::any_of(policy.allow, may_allow) ? "TRACE" : unknown;
}

std::uint16_t port_outside_rules(const LivePolicy& policy) {
  std::uint16_t port = 9;  // discard
  while (port < 65535 && std::ranges::count(policy.allow, port, &LiveRule::port) != 0) ++port;
  return port;
}

std::vector<std::string> unlisted_look_alikes(const LivePolicy& policy, const std::string& host) {
  const std::string name(marker);
  std::vector<std::string> names{name + "-" + host, name + "." + host, host + "." + unlisted_name};
  std::erase_if(names, [&policy](const std::string& one) {
    return policy.lists(one) || one.size() > 253 || one.find('.') > 63;
  });
  return names;
}

}  // namespace egressd
