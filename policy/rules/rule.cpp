#include "policy/rules/rule.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_rule_name_size = 300;

// TRACE and TRACK echo the request, injected credential included. CONNECT leaves HTTP behind.
bool never_passes(std::string_view method) {
  return equals_ignoring_case(method, "TRACE") || equals_ignoring_case(method, "TRACK") ||
         equals_ignoring_case(method, "CONNECT");
}

}  // namespace

bool Methods::matches(std::string_view method) const {
  return !never_passes(method) && std::ranges::any_of(names, [method](std::string_view name) {
    return name == method || name == "*" || (name == "GET" && method == "HEAD");
  });
}

bool Methods::catches(std::string_view method) const {
  return names.empty() || std::ranges::any_of(names, [method](std::string_view name) {
           return equals_ignoring_case(name, method) || name == "*" ||
                  (name == "GET" && equals_ignoring_case(method, "HEAD"));
         });
}

bool DenyRule::covers_every_request() const {
  const bool every_method =
      methods.names.empty() || std::ranges::find(methods.names, "*") != methods.names.end();
  const bool every_path = !names_paths() || std::ranges::any_of(paths, [](const PathGlob& glob) {
    return glob.text() == "/**";
  });
  return every_method && every_path && query.empty();
}

tl::expected<std::string, std::string> parse_method(std::string_view text) {
  if (!is_token(text) || (text != "*" && text.find_first_of("*|") != std::string_view::npos)) {
    return tl::unexpected(fmt::format(
        "\"{}\" is not a method; write a list such as [\"GET\", \"POST\"], or \"*\" for all",
        printable(text)));
  }
  return upper_case(text);
}

tl::expected<std::string, std::string> parse_allowed_method(std::string_view text) {
  if (equals_ignoring_case(text, "CONNECT")) {
    return tl::unexpected<std::string>(
        "CONNECT needs no rule, since the requests inside a tunnel are judged; list their methods");
  }
  if (never_passes(text)) {
    return tl::unexpected(fmt::format(
        "{} never passes, since its reply would echo a credential; remove it", upper_case(text)));
  }
  return parse_method(text);
}

tl::expected<Scheme, std::string> parse_rule_scheme(std::string_view text) {
  if (const auto scheme = parse_scheme(text)) return *scheme;
  if (equals_ignoring_case(text, "tcp")) return Scheme::tcp;
  return tl::unexpected(
      fmt::format("\"{}\" is not a scheme; write \"https\", \"http\" or \"tcp\"", printable(text)));
}

tl::expected<std::uint16_t, std::string> parse_rule_port(std::int64_t number) {
  if (number >= 1 && number <= 65535) return static_cast<std::uint16_t>(number);
  return tl::unexpected(fmt::format("{} is not a port; write a number from 1 to 65535", number));
}

tl::expected<IpRange, std::string> parse_address_range(std::string_view text) {
  if (const auto range = IpRange::parse(text)) return *range;
  std::string_view rest = text;
  const auto address = IpAddress::parse(take_until(rest, '/'));
  const auto length = parse_decimal(rest);
  if (address && length && *length <= address->bytes().size() * 8) {
    return tl::unexpected(fmt::format(
        "\"{}\" has bits set past its prefix; write \"{}\" for the range or \"{}\" for one address",
        printable(text), IpRange(*address, static_cast<unsigned>(*length)).text(),
        address->text()));
  }
  return tl::unexpected(fmt::format(
      "\"{}\" is not an address range; write one such as \"10.0.0.0/8\" or \"fd00::/8\"",
      printable(text)));
}

tl::expected<GuestCredentials, std::string> parse_guest_credentials(std::string_view text) {
  for (const auto handling :
       {GuestCredentials::strip, GuestCredentials::refuse, GuestCredentials::pass}) {
    if (equals_ignoring_case(text, guest_credentials_name(handling))) return handling;
  }
  return tl::unexpected(
      fmt::format("\"{}\" is not a way to treat the guest's credentials; write \"strip\", "
                  "\"refuse\" or \"pass\"",
                  printable(text)));
}

tl::expected<std::string, std::string> parse_rule_name(std::string_view text) {
  if (trim(text).empty() || printable(text, max_rule_name_size) != text) {
    return tl::unexpected(fmt::format(
        "\"{}\" is not a rule name; write 1 to {} printable ASCII characters without a backslash",
        printable(text), max_rule_name_size));
  }
  return std::string(text);
}

std::string_view guest_credentials_name(GuestCredentials handling) {
  if (handling == GuestCredentials::strip) return "strip";
  return handling == GuestCredentials::refuse ? "refuse" : "pass";
}

}  // namespace egressd
