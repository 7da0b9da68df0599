// DNS messages with one question (RFC 1035, RFC 6891), as a server reads and writes them. No
// pointer is ever followed, and a reply is never answered. Messages are without TCP's length
// prefix.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "wire/ip.hpp"

namespace egressd {

inline constexpr std::uint16_t dns_type_a = 1;
inline constexpr std::uint16_t dns_type_aaaa = 28;
inline constexpr std::uint16_t dns_class_internet = 1;

enum class DnsRcode : std::uint8_t {
  no_error = 0,
  format_error = 1,
  server_failure = 2,
  name_error = 3,  // NXDOMAIN
  not_implemented = 4,
  refused = 5,
  bad_version = 16,
};

enum class DnsTransport : std::uint8_t { udp, tcp };

struct DnsEdns {
  std::uint16_t udp_size = 0;
  std::uint8_t version = 0;
  bool dnssec_ok = false;
};

struct DnsQuery {
  std::uint16_t id = 0;
  std::uint16_t flags = 0;
  // When set, the query must be answered with this code and not looked up.
  std::optional<DnsRcode> fault;

  // Dotted, in the case sent, with no final dot; the root is ".". A label's byte that is no letter,
  // digit, '-' or '_' is written \DDD, so such a name is printable and equals no host.
  std::string name;
  bool name_is_valid = false;  // not the root, and nothing was escaped
  std::uint16_t type = 0;
  std::uint16_t record_class = 0;
  std::optional<DnsEdns> edns;

  std::string_view question;  // a view of the message; empty if the question could not be read
};

// Nothing when the message must be dropped in silence: shorter than a header, or itself a reply.
// `message` must outlive the result.
std::optional<DnsQuery> parse_dns_query(std::string_view message);

struct DnsReply {
  DnsRcode rcode = DnsRcode::no_error;
  // Only those of the family asked for are written, so other types get an empty answer.
  std::span<const IpAddress> addresses;
  std::uint32_t ttl_seconds = 0;
};

// Replaces the contents of `out`. Answers that do not fit the transport give way to the TC flag.
void write_dns_reply(std::string& out, const DnsQuery& query, const DnsReply& reply,
                     DnsTransport transport);

// "A", "AAAA", "HTTPS" ... or "TYPE65280" (RFC 3597 section 5).
std::string dns_type_name(std::uint16_t type);

}  // namespace egressd
