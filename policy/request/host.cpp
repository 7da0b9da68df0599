#include "policy/request/host.hpp"

#include <fmt/core.h>
#include <libpsl.h>

#include <algorithm>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_name_size = 253;
constexpr std::size_t max_label_size = 63;

bool is_name_byte(char c) { return is_alphanumeric(c) || c == '-' || c == '_'; }

bool has_valid_labels(std::string_view name) {
  std::size_t label_size = 0;
  for (const char c : name) {
    if (c == '.' ? label_size == 0 : !is_name_byte(c)) return false;
    label_size = c == '.' ? 0 : label_size + 1;
    if (label_size > max_label_size) return false;
  }
  return label_size != 0;
}

// Resolvers read such a name as an address, each in its own way: 2130706433, 0x7f.1, 0177.0.0.1.
bool ends_in_number(std::string_view name) {
  const std::string_view label = name.substr(name.rfind('.') + 1);
  if (!starts_with_ignoring_case(label, "0x")) return std::ranges::all_of(label, is_digit);
  return std::ranges::all_of(label.substr(2), [](char c) { return hex_value(c) >= 0; });
}

std::string fix_for_host(std::string_view text) {
  if (text.empty()) return "write a name such as \"api.example.com\"";
  if (text.find('@') != std::string_view::npos) return "write only the name, with no user in it";
  if (const std::size_t marker = text.find("://"); marker != std::string_view::npos) {
    const std::string_view rest = text.substr(marker + 3);
    return fmt::format(
        "it is a URL; write only \"{}\", and put the rest in `scheme`, `port` and `paths`",
        printable(rest.substr(0, rest.find_first_of(":/?#"))));
  }
  if (const std::size_t slash = text.find('/'); slash != std::string_view::npos) {
    return fmt::format("write only \"{}\", and put the path in `paths`",
                       printable(text.substr(0, slash)));
  }
  if (const std::size_t colon = text.rfind(':');
      colon != std::string_view::npos && parse_decimal(text.substr(colon + 1))) {
    return fmt::format("write only \"{}\", and give the rule `port = {}`",
                       printable(text.substr(0, colon)), printable(text.substr(colon + 1)));
  }
  if (std::ranges::any_of(text, [](char c) { return static_cast<unsigned char>(c) >= 0x80; })) {
    return "it is not ASCII; write an international name in its punycode (xn--) form";
  }
  if (text.find('*') != std::string_view::npos) {
    return "name each host exactly; only a rule's `host` may have a wildcard, as the whole first "
           "label of a domain, such as \"*.example.com\"";
  }
  if (text.starts_with('.')) return "remove the leading dot";
  if (has_valid_labels(text) && ends_in_number(text)) {
    return "it ends in a number; write an IPv4 address as four decimal parts without leading zeros";
  }
  return "write labels of 1 to 63 letters, digits, '-' and '_' with single dots between them, and "
         "at most 253 characters in all";
}

// Anyone can register a name under a public suffix. The list also has entries of the form *.name.
bool opens_public_suffix(const Host& base) {
  const psl_ctx_t* list = psl_builtin();
  const std::string child = "egressd-wildcard." + base.text();
  return psl_is_public_suffix(list, base.text().c_str()) != 0 ||
         psl_is_public_suffix(list, child.c_str()) != 0;
}

}  // namespace

std::optional<Host> Host::parse(std::string_view text) {
  if (text.find(':') != std::string_view::npos) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    const auto address = IpAddress::parse(text);
    if (!address) return std::nullopt;
    return Host(address->text(), address);
  }
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.size() > max_name_size || !has_valid_labels(text)) return std::nullopt;
  if (!ends_in_number(text)) return Host(lower_case(text), std::nullopt);
  const auto address = IpAddress::parse(text);
  if (!address) return std::nullopt;
  return Host(address->text(), address);
}

tl::expected<Host, std::string> Host::parse_configured(std::string_view text) {
  auto host = parse(text);
  if (!host) {
    return tl::unexpected(
        fmt::format("\"{}\" is not a host: {}", printable(text), fix_for_host(text)));
  }
  if (host->is_internal()) {
    return tl::unexpected(
        fmt::format("{} is answered by the proxy itself; remove it", internal_host_name));
  }
  return std::move(*host);
}

std::string Host::url_text() const {
  return literal_ && !literal_->is_v4() ? "[" + text_ + "]" : text_;
}

std::string_view Host::parent() const {
  const std::size_t dot = text_.find('.');
  if (literal_ || dot == std::string::npos) return {};
  return std::string_view(text_).substr(dot + 1);
}

std::string_view scheme_name(Scheme scheme) {
  if (scheme == Scheme::tcp) return "tcp";
  return scheme == Scheme::https ? "https" : "http";
}

std::uint16_t default_port(Scheme scheme) {
  if (scheme == Scheme::tcp) return 0;
  return scheme == Scheme::https ? 443 : 80;
}

std::optional<Scheme> parse_scheme(std::string_view text) {
  if (equals_ignoring_case(text, "https")) return Scheme::https;
  if (equals_ignoring_case(text, "http")) return Scheme::http;
  return std::nullopt;
}

std::string Origin::authority() const {
  if (port == default_port(scheme)) return host.url_text();
  return host.url_text() + ":" + std::to_string(port);
}

std::string Origin::text() const {
  return fmt::format("{}://{}", scheme_name(scheme), authority());
}

tl::expected<HostPattern, std::string> HostPattern::parse(std::string_view text) {
  const bool is_wildcard = text.starts_with("*.");
  auto base = Host::parse_configured(is_wildcard ? text.substr(2) : text);
  if (!base) return tl::unexpected(std::move(base.error()));
  if (is_wildcard && base->literal()) {
    return tl::unexpected(
        fmt::format("\"{}\" puts a wildcard on an IP address; name each address", printable(text)));
  }
  if (is_wildcard && opens_public_suffix(*base)) {
    return tl::unexpected(fmt::format(
        "\"{}\" is a wildcard over a public suffix, where anyone can get a name; name each host",
        printable(text)));
  }
  return HostPattern(std::move(*base), is_wildcard);
}

bool HostPattern::matches(const Host& host) const {
  return is_wildcard_ ? host.parent() == base_.text() : host == base_;
}

std::string HostPattern::text() const {
  return is_wildcard_ ? "*." + base_.text() : base_.url_text();
}

}  // namespace egressd
