// DNS messages as a stub resolver writes and reads them. No pointer is followed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wire/dns.hpp"

namespace egressd {

inline constexpr std::uint16_t dns_type_txt = 16;

// Nothing if `name` is no valid name.
std::optional<std::string> write_dns_query(std::uint16_t id, std::string_view name,
                                           std::uint16_t type);

struct DnsAnswer {
  DnsRcode rcode = DnsRcode::server_failure;
  bool is_truncated = false;
  unsigned records = 0;              // in the answer section, of any type
  std::vector<IpAddress> addresses;  // of its A and AAAA records
};

// Nothing unless `message` is a well-formed reply with that id.
std::optional<DnsAnswer> parse_dns_answer(std::string_view message, std::uint16_t id);

}  // namespace egressd
