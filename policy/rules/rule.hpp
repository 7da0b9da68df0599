// Rules as plain data. Each part comes from a parse function whose error names the fix; the others
// are HostPattern::parse, PathGlob::parse, PathRegex::parse and QueryPattern::parse.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "policy/request/host.hpp"
#include "policy/request/query.hpp"
#include "policy/rules/body_rule.hpp"
#include "policy/rules/json_rule.hpp"
#include "policy/rules/path_pattern.hpp"
#include "policy/rules/rate.hpp"
#include "wire/ip.hpp"

namespace egressd {

inline constexpr std::uint64_t default_max_request_body = std::uint64_t{32} * 1024 * 1024;

// What happens to credentials that the guest sent.
enum class GuestCredentials : std::uint8_t { strip, refuse, pass };

struct Methods {
  // Results of parse_method: "*" stands for every method, and GET covers HEAD.
  std::vector<std::string> names;

  static Methods get_and_head() { return {{"GET", "HEAD"}}; }

  // For allow rules: case-sensitive, and never TRACE or CONNECT.
  bool matches(std::string_view method) const;
  // For deny rules: in any letter case.
  bool catches(std::string_view method) const;

  bool operator==(const Methods&) const = default;
};

// Every part that is given must match, so `paths` and `path_regex` narrow each other.
struct AllowRule {
  std::size_t index = 0;  // its position among the allow rules; Policy sets it
  std::string name;
  std::vector<HostPattern> hosts;
  Scheme scheme = Scheme::https;
  std::optional<std::uint16_t> port;  // absent: the scheme's
  Methods methods = Methods::get_and_head();
  std::vector<PathGlob> paths;  // empty: every path
  std::optional<PathRegex> path_regex;
  std::optional<std::vector<QueryPattern>> query;  // absent: any query; empty: no parameters
  bool encoded_slash = false;
  std::optional<std::uint64_t> max_request_body;   // absent: the default, and 0 on GET and HEAD
  std::optional<std::uint64_t> max_response_body;  // absent: unlimited
  std::vector<IpRange> addresses;                  // empty: public addresses
  std::string credential;                          // its name; empty if none
  // Without one of its own, it takes the credential that other rules send to its hosts.
  bool keeps_host_credential = false;
  bool has_borrowed_credential = false;  // it has taken one so
  bool has_git_credential = false;       // and a git rule sends that one; Policy sets it
  std::string preset;  // the choice that made it, unless its entry has settled whose key is sent
  // Absent: strip with a credential, else pass.
  std::optional<GuestCredentials> guest_credentials;
  // More places for a credential than the well-known ones. Header names are lower case, with
  // hyphens.
  std::vector<std::string> credential_headers;
  std::vector<std::string> credential_query;
  bool is_signed_for_aws = false;
  bool websocket = false;
  std::optional<BodyRule> body;
  std::optional<Rate> rate;  // of requests
  std::optional<JsonRule> json;
  bool asks = false;         // each of its requests waits for a person
  bool is_fallback = false;  // it gets only what no other rule matches

  bool reads_body() const { return body || json; }
  bool is_for_git() const { return body && std::holds_alternative<GitRule>(*body); }
  std::uint16_t effective_port() const { return port.value_or(default_port(scheme)); }
  GuestCredentials effective_guest_credentials() const {
    return guest_credentials.value_or(credential.empty() ? GuestCredentials::pass
                                                         : GuestCredentials::strip);
  }

  bool operator==(const AllowRule&) const = default;
};

// A part that is absent or empty matches everything. If both `paths` and `path_regex` are given,
// either one is enough.
struct DenyRule {
  std::string name;
  std::vector<HostPattern> hosts;
  std::optional<Scheme> scheme;
  std::optional<std::uint16_t> port;
  Methods methods;
  std::vector<PathGlob> paths;
  std::optional<PathRegex> path_regex;
  std::vector<QueryPattern> query;  // any one of them is enough

  bool names_paths() const { return !paths.empty() || path_regex.has_value(); }
  // Whether it fires whatever the method, path and query are.
  bool covers_every_request() const;
  // And whatever the scheme and port are.
  bool closes_its_hosts() const { return !scheme && !port && covers_every_request(); }

  bool operator==(const DenyRule&) const = default;
};

// A method in upper case, or "*". TRACE and CONNECT are errors in an allow rule.
tl::expected<std::string, std::string> parse_allowed_method(std::string_view text);
tl::expected<std::string, std::string> parse_method(std::string_view text);
tl::expected<Scheme, std::string> parse_rule_scheme(std::string_view text);
tl::expected<std::uint16_t, std::string> parse_rule_port(std::int64_t number);
tl::expected<IpRange, std::string> parse_address_range(std::string_view text);
tl::expected<GuestCredentials, std::string> parse_guest_credentials(std::string_view text);
// Up to 300 printable ASCII characters: a name goes into refusals, the log and metric labels.
tl::expected<std::string, std::string> parse_rule_name(std::string_view text);

std::string_view guest_credentials_name(GuestCredentials handling);

}  // namespace egressd
