#include "audit/witness/hearing.hpp"

#include "wire/ascii.hpp"
#include "wire/dns.hpp"

namespace egressd {
namespace {

// In the third and fourth bytes of a DNS message (RFC 1035 section 4.1.1).
constexpr char authoritative_bit = 0x04;
constexpr char all_but_recursion_available = 0x7f;

// Every name in the zone exists and has no records, so the reply is the question again.
std::string hear_query(std::string_view bytes, std::string_view domain, NonceMemory& memory,
                       NonceMemory::Time now) {
  const auto query = parse_dns_query(bytes);
  if (!query) return {};
  const std::string name = lower_case(query->name);
  const bool is_ours = name == domain || name.ends_with("." + std::string(domain));
  std::string_view parent = name;
  const auto nonce = Nonce::parse(take_until(parent, '.'));
  if (nonce && parent == domain) memory.remember(*nonce, now);

  std::string reply;
  const DnsRcode rcode = query->fault.value_or(is_ours ? DnsRcode::no_error : DnsRcode::refused);
  write_dns_reply(reply, *query, {.rcode = rcode}, DnsTransport::udp);
  if (rcode == DnsRcode::no_error) reply[2] |= authoritative_bit;
  reply[3] &= all_but_recursion_available;
  return reply;
}

}  // namespace

std::string hear(Transport transport, std::string_view bytes, std::string_view domain,
                 NonceMemory& memory, NonceMemory::Time now) {
  if (transport == Transport::dns) return hear_query(bytes, domain, memory, now);
  const bool is_icmp = transport == Transport::icmp;
  const auto nonce = is_icmp ? parse_echo_request(bytes) : parse_nonce_message(bytes);
  if (!nonce) return {};
  memory.remember(*nonce, now);
  return is_icmp ? std::string() : write_receipt(*nonce);  // the kernel answers an echo
}

}  // namespace egressd
