#include "wire/dns.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t header_size = 12;
constexpr std::size_t max_label_size = 63;
constexpr std::size_t max_name_size = 255;
constexpr std::size_t answer_overhead = 12;
constexpr std::size_t opt_size = 11;
constexpr std::uint16_t plain_udp_size = 512;
constexpr std::uint16_t edns_udp_size = 1232;  // fits IPv6's smallest packet
constexpr std::uint16_t type_opt = 41;

constexpr unsigned flag_reply = 0x8000;
constexpr unsigned opcode_bits = 0x7800;
constexpr unsigned flag_truncated = 0x0200;
constexpr unsigned flag_recursion_desired = 0x0100;
constexpr unsigned flag_recursion_available = 0x0080;
constexpr unsigned flag_checking_disabled = 0x0010;
constexpr unsigned flag_dnssec_ok = 0x8000;
constexpr unsigned pointer_bits = 0xc0;

// Reading past the end yields zeros and sets a flag that stays set.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) overrun_ = true;
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint8_t byte() {
    const std::string_view taken = take(1);
    return taken.empty() ? 0 : static_cast<std::uint8_t>(taken.front());
  }
  std::uint16_t word() {
    const unsigned high = byte();
    return static_cast<std::uint16_t>(high << 8U | byte());
  }
  std::string_view rest() const { return rest_; }
  bool overrun() const { return overrun_; }

 private:
  std::string_view rest_;
  bool overrun_ = false;
};

// False if a byte had to be escaped (RFC 1035 section 5.1).
bool append_label(std::string& name, std::string_view label) {
  bool is_plain = true;
  if (!name.empty()) name += '.';
  for (const char c : label) {
    if (is_alphanumeric(c) || c == '-' || c == '_') {
      name += c;
      continue;
    }
    is_plain = false;
    const std::string digits = std::to_string(static_cast<std::uint8_t>(c));
    name.append(1, '\\').append(3 - digits.size(), '0').append(digits);
  }
  return is_plain;
}

bool read_question(Cursor& cursor, DnsQuery& query) {
  const std::string_view start = cursor.rest();
  std::string name;
  bool is_plain = true;
  std::size_t name_size = 1;
  for (std::size_t size = cursor.byte(); size != 0; size = cursor.byte()) {
    // The first name has nothing before it to point at, so a pointer is an error too.
    name_size += 1 + size;
    if (size > max_label_size || name_size > max_name_size) return false;
    if (!append_label(name, cursor.take(size))) is_plain = false;
  }
  const std::uint16_t type = cursor.word();
  const std::uint16_t record_class = cursor.word();
  if (cursor.overrun()) return false;

  query.name_is_valid = is_plain && !name.empty();
  query.name = name.empty() ? std::string(".") : std::move(name);
  query.type = type;
  query.record_class = record_class;
  query.question = start.substr(0, start.size() - cursor.rest().size());
  return true;
}

bool skip_name(Cursor& cursor) {
  for (std::size_t size = cursor.byte(); size != 0; size = cursor.byte()) {
    if (size >= pointer_bits) return cursor.take(1).size() == 1;
    if (size > max_label_size) return false;
    cursor.take(size);
  }
  return true;
}

// Notes an OPT record (RFC 6891 section 6.1) and passes over any other.
bool read_additional(Cursor& cursor, DnsQuery& query) {
  const bool owned_by_root = cursor.rest().starts_with('\0');
  if (!skip_name(cursor)) return false;
  const std::uint16_t type = cursor.word();
  DnsEdns edns;
  edns.udp_size = cursor.word();
  cursor.byte();
  edns.version = cursor.byte();
  edns.dnssec_ok = (cursor.word() & flag_dnssec_ok) != 0;
  cursor.take(cursor.word());
  if (cursor.overrun()) return false;
  if (type != type_opt) return true;
  if (query.edns || !owned_by_root) return false;
  query.edns = edns;
  return true;
}

bool read_sections(Cursor& cursor, DnsQuery& query) {
  const unsigned questions = cursor.word();
  const unsigned answers = cursor.word();
  const unsigned authorities = cursor.word();
  const unsigned additionals = cursor.word();
  if (questions != 1 || !read_question(cursor, query)) return false;
  if (answers != 0 || authorities != 0) return false;
  for (unsigned i = 0; i < additionals; ++i) {
    if (!read_additional(cursor, query)) return false;
  }
  return cursor.rest().empty();
}

void append_word(std::string& out, std::size_t value) {
  out += static_cast<char>(value >> 8U & 0xffU);
  out += static_cast<char>(value & 0xffU);
}

bool answers_question(const DnsQuery& query, const IpAddress& address) {
  return query.record_class == dns_class_internet &&
         query.type == (address.is_v4() ? dns_type_a : dns_type_aaaa);
}

std::size_t size_limit(const DnsQuery& query, DnsTransport transport) {
  if (transport == DnsTransport::tcp) return 0xffff;
  if (!query.edns) return plain_udp_size;
  return std::clamp(query.edns->udp_size, plain_udp_size, edns_udp_size);
}

void append_answer(std::string& out, const DnsQuery& query, const IpAddress& address,
                   std::uint32_t ttl) {
  append_word(out, pointer_bits << 8U | header_size);  // the question's name
  append_word(out, query.type);
  append_word(out, dns_class_internet);
  append_word(out, ttl >> 16U);
  append_word(out, ttl);
  append_word(out, address.bytes().size());
  for (const std::uint8_t byte : address.bytes()) out += static_cast<char>(byte);
}

void append_opt(std::string& out, const DnsEdns& asked, unsigned rcode) {
  out += '\0';
  append_word(out, type_opt);
  append_word(out, edns_udp_size);
  append_word(out, (rcode >> 4U) << 8U);  // the code's upper bits, and version 0
  append_word(out, asked.dnssec_ok ? flag_dnssec_ok : 0);
  append_word(out, 0);
}

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view message) {
  if (message.size() < header_size) return std::nullopt;
  Cursor cursor(message);
  DnsQuery query;
  query.id = cursor.word();
  query.flags = cursor.word();
  if ((query.flags & flag_reply) != 0) return std::nullopt;

  const bool well_formed = read_sections(cursor, query);
  if ((query.flags & opcode_bits) != 0) {
    query.fault = DnsRcode::not_implemented;
  } else if (!well_formed) {
    query.fault = DnsRcode::format_error;
  } else if (query.edns && query.edns->version != 0) {
    query.fault = DnsRcode::bad_version;
  }
  return query;
}

void write_dns_reply(std::string& out, const DnsQuery& query, const DnsReply& reply,
                     DnsTransport transport) {
  std::size_t size = header_size + query.question.size() + (query.edns ? opt_size : 0);
  std::size_t answers = 0;
  for (const IpAddress& address : reply.addresses) {
    if (reply.rcode != DnsRcode::no_error || !answers_question(query, address)) continue;
    size += answer_overhead + address.bytes().size();
    ++answers;
  }
  const bool truncated = size > size_limit(query, transport);
  if (truncated) answers = 0;

  const auto rcode = static_cast<unsigned>(reply.rcode);
  const unsigned echoed = opcode_bits | flag_recursion_desired | flag_checking_disabled;
  out.clear();
  append_word(out, query.id);
  append_word(out, flag_reply | (query.flags & echoed) | (truncated ? flag_truncated : 0) |
                       flag_recursion_available | (rcode & 0xfU));
  append_word(out, query.question.empty() ? 0 : 1);
  append_word(out, answers);
  append_word(out, 0);
  append_word(out, query.edns ? 1 : 0);
  out += query.question;
  for (const IpAddress& address : reply.addresses) {
    if (answers != 0 && answers_question(query, address)) {
      append_answer(out, query, address, reply.ttl_seconds);
    }
  }
  if (query.edns) append_opt(out, *query.edns, rcode);
}

std::string dns_type_name(std::uint16_t type) {
  static constexpr auto names = std::to_array<std::pair<std::uint16_t, std::string_view>>(
      {{1, "A"},      {2, "NS"},      {5, "CNAME"}, {6, "SOA"},   {10, "NULL"},  {12, "PTR"},
       {15, "MX"},    {16, "TXT"},    {28, "AAAA"}, {33, "SRV"},  {35, "NAPTR"}, {43, "DS"},
       {44, "SSHFP"}, {48, "DNSKEY"}, {52, "TLSA"}, {64, "SVCB"}, {65, "HTTPS"}, {251, "IXFR"},
       {252, "AXFR"}, {255, "ANY"},   {257, "CAA"}});
  for (const auto& [number, name] : names) {
    if (number == type) return std::string(name);
  }
  return "TYPE" + std::to_string(type);
}

}  // namespace egressd
