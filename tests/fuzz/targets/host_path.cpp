// The input is a path if it starts with '/', and otherwise a host, an address or a range.
#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "policy/request/path.hpp"
#include "policy/request/percent.hpp"
#include "policy/request/target.hpp"
#include "policy/rules/path_pattern.hpp"
#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"

namespace egressd::fuzz {
namespace {

constexpr std::array readings{Reading::literal, Reading::loose, Reading::loose_keeping_slash};

void check_host(std::string_view text) {
  const auto host = Host::parse(text);
  check(Host::parse(upper_case(text)) == host, "letter case does not change a host");
  if (const auto pattern = HostPattern::parse(text)) {
    check(HostPattern::parse(pattern->text()) == *pattern, "a pattern's text reads back");
  } else {
    check(is_printable(pattern.error()), "an error is printable");
  }
  if (!host) return;
  const std::string& name = host->text();
  check(Host::parse(name) == host && Host::parse(host->url_text()) == host,
        "a host's text reads back");
  check(name.size() <= 253 && !name.ends_with('.') &&
            name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") == std::string::npos,
        "a host has its canonical spelling");
  in_addr address{};
  check(host->literal() || inet_aton(name.c_str(), &address) == 0,
        "libc takes no name for an address");

  const Origin origin{Scheme::https, *host, 8443};
  const std::string url = origin.text();
  const std::string authority = origin.authority();
  const auto target = locate({.method = "GET", .target = url, .host = authority}, {});
  check(target && target->origin == origin, "an origin's URL and Host lead to it");
}

void check_addresses(std::string_view text) {
  if (const auto endpoint = Endpoint::parse(text)) {
    check(Endpoint::parse(endpoint->text()) == endpoint, "an endpoint's text reads back");
  }
  if (const auto range = IpRange::parse(text)) {
    check(IpRange::parse(range->text()) == range, "a range's text reads back");
    check(range->contains(range->first()), "a range holds its first address");
  }
}

// The same path, with each letter, digit and dot written as an escape.
std::string fully_escaped(std::string_view raw) {
  std::string out;
  while (!raw.empty()) {
    const std::string_view unit = raw.substr(0, raw.front() == '%' ? 3 : 1);
    const auto byte = static_cast<std::uint8_t>(unit.front());
    const bool escapes = is_alphanumeric(unit.front()) || unit == ".";
    out += escapes ? "%" + to_hex({&byte, 1}) : std::string(unit);
    raw.remove_prefix(unit.size());
  }
  return out;
}

void check_path(std::string_view raw) {
  const auto path = CanonicalPath::parse(raw);
  if (!path) return;
  const std::string escaped = fully_escaped(raw);
  const auto same = CanonicalPath::parse(escaped);
  check(same && same->has_further_readings() == path->has_further_readings(),
        "escapes do not change what is refused");
  for (const Reading reading : readings) {
    check(same->read(reading) == path->read(reading), "escapes do not change a reading");
    for (std::string_view rest = path->read(reading); !rest.empty();) {
      check(take_until(rest, '/') != "..", "no reading has a '..' segment");
    }
  }
  const std::string_view loose = path->read(Reading::loose);
  const std::string respelt = loose.empty() ? "/" : percent_encode(loose, "/");
  const auto again = CanonicalPath::parse(respelt);
  check(again && again->read(Reading::loose) == loose && !again->has_further_readings(),
        "the loose reading is its own loose reading");

  if (const auto glob = PathGlob::parse(raw)) {
    check(glob->matches(*path, Reading::literal), "a glob matches its own text");
    const std::string shouted = upper_case(raw);
    check(glob->catches(CanonicalPath::parse(shouted).value()),
          "a deny glob catches any letter case");
  }
}

}  // namespace

void fuzz_host_path(std::string_view input) {
  if (input.starts_with('/')) return check_path(input);
  check_host(input);
  check_addresses(input);
}

}  // namespace egressd::fuzz
