// The input is a DNS message, read as a guest's query and as a server's answer.
#include <vector>

#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/dns_client.hpp"

namespace egressd::fuzz {
namespace {

// Enough of each family to pass UDP's plain limit, and of IPv6 to pass that of EDNS.
std::vector<IpAddress> some_addresses(std::size_t count) {
  std::vector<IpAddress> addresses(count, IpAddress::parse("192.0.2.1").value());
  addresses.resize(2 * count, IpAddress::parse("2001:db8::1").value());
  return addresses;
}

void check_reply(const DnsQuery& query, DnsTransport transport) {
  const std::vector<IpAddress> addresses = some_addresses(query.id % 64U);
  const DnsRcode rcode = query.fault.value_or(DnsRcode::no_error);
  std::string reply;
  write_dns_reply(reply, query, {rcode, addresses, 60}, transport);
  check(!parse_dns_query(reply), "a reply is never answered");
  check(transport == DnsTransport::tcp || reply.size() <= (query.edns ? 1232U : 512U),
        "a reply fits its datagram");
  const auto answer = parse_dns_answer(reply, query.id);
  check(answer && static_cast<unsigned>(answer->rcode) == static_cast<unsigned>(rcode) % 16,
        "a reply reads back with its id and code");
  check(!answer->is_truncated || transport == DnsTransport::udp, "only a datagram is truncated");
  std::vector<IpAddress> expected = addresses;
  std::erase_if(expected, [&query, &answer](const IpAddress& address) {
    return query.fault || answer->is_truncated || query.record_class != dns_class_internet ||
           query.type != (address.is_v4() ? dns_type_a : dns_type_aaaa);
  });
  check(answer->addresses == expected, "a reply holds the addresses that were asked for");
}

void check_query(const DnsQuery& query, std::string_view message) {
  check(is_printable(query.name), "a name is printable");
  if (query.name_is_valid) {
    const auto asked = write_dns_query(query.id, query.name, query.type);
    const std::string_view name_and_type = query.question.substr(0, query.question.size() - 2);
    check(asked && asked->substr(12, asked->size() - 14) == name_and_type,
          "the name that is judged is the name that was sent");
  }
  std::string refusal;
  write_dns_reply(refusal, query, {DnsRcode::refused}, DnsTransport::udp);
  check(refusal.size() <= message.size(), "a refusal is no larger than its query");
  check_reply(query, DnsTransport::udp);
  check_reply(query, DnsTransport::tcp);
}

}  // namespace

void fuzz_dns(std::string_view input) {
  if (const auto query = parse_dns_query(input)) check_query(*query, input);
  if (input.size() < 2) return;
  const auto id = static_cast<std::uint16_t>((static_cast<std::uint8_t>(input[0]) * 256) +
                                             static_cast<std::uint8_t>(input[1]));
  const auto answer = parse_dns_answer(input, id);
  if (!answer) return;
  check(!parse_dns_answer(input, static_cast<std::uint16_t>(id + 1)), "another id is refused");
  check(answer->addresses.size() <= answer->records, "each address has a record");
  for (const IpAddress& address : answer->addresses) {
    const std::string bytes(address.bytes().begin(), address.bytes().end());
    check(input.find(bytes, 12) != std::string_view::npos, "each address is in the message");
  }
}

}  // namespace egressd::fuzz
