#include "audit/net/url.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/ascii.hpp"
#include "wire/ip.hpp"

namespace egressd {
namespace {

std::string decoded(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '%' && i + 2 < text.size() && hex_value(text[i + 1]) >= 0 &&
                           hex_value(text[i + 2]) >= 0;
    out += is_escape ? static_cast<char>((hex_value(text[i + 1]) * 16) + hex_value(text[i + 2]))
                     : text[i];
    if (is_escape) i += 2;
  }
  return out;
}

bool is_name(std::string_view host) {
  return !host.empty() && host.size() <= 254 && std::ranges::all_of(host, [](char c) {
    return is_alphanumeric(c) || c == '-' || c == '_' || c == '.';
  });
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  text = trim(text);
  if (!std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) return std::nullopt;
  Url url{.scheme = "http"};
  if (const std::size_t marker = text.find("://"); marker != std::string_view::npos) {
    url.scheme = lower_case(text.substr(0, marker));
    text.remove_prefix(marker + 3);
  }
  const std::size_t end = std::min(text.find_first_of("/?#"), text.size());
  std::string_view authority = text.substr(0, end);
  const std::string_view rest = text.substr(end, text.find('#', end) - end);
  // A password with a raw '/' would be taken for the port and the path, and then be printed.
  const bool has_login = authority.find('@') != std::string_view::npos;
  const bool may_be_login = authority.find(':') != std::string_view::npos &&
                            text.find('@', end) != std::string_view::npos;
  if (!is_name(url.scheme) || (may_be_login && rest.find("/@") == std::string_view::npos))
    return std::nullopt;
  url.target = rest.starts_with('/') ? std::string(rest) : "/" + std::string(rest);
  if (has_login) {
    url.login = decoded(authority.substr(0, authority.rfind('@')));
    authority.remove_prefix(authority.rfind('@') + 1);
  }

  url.port = url.scheme == "https" ? 443 : 80;
  const std::size_t colon = authority.rfind(':');
  if (colon != std::string_view::npos && !authority.ends_with(']')) {
    const std::uint64_t port = parse_decimal(authority.substr(colon + 1)).value_or(0);
    if (port == 0 || port > 65535) return std::nullopt;
    url.port = static_cast<std::uint16_t>(port);
    authority = authority.substr(0, colon);
  }
  const bool is_bracketed = authority.starts_with('[') && authority.ends_with(']');
  url.host = lower_case(is_bracketed ? authority.substr(1, authority.size() - 2) : authority);
  if (is_bracketed ? !IpAddress::parse(url.host) : !is_name(url.host)) return std::nullopt;
  return url;
}

std::string Url::authority() const { return join_host_port(host, port); }

std::string Url::shown() const {
  const std::string path = target.substr(0, target.find('?'));
  return fmt::format("{}://{}{}", scheme, authority(), path == "/" ? "" : path);
}

std::string join_host_port(std::string_view host, std::uint16_t port) {
  const bool needs_brackets = host.find(':') != std::string_view::npos && !host.starts_with('[');
  return needs_brackets ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace egressd
