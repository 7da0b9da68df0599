// The input is read as each of a SOCKS5 client's three messages.
#include <algorithm>

#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ip.hpp"
#include "wire/socks5.hpp"

namespace egressd::fuzz {
namespace {

std::string counted(std::string_view text) { return number_bytes(text.size(), 1).append(text); }

// The first verdict stands however many bytes follow, and a message ends where its size says.
template <typename Reader>
auto read_at_every_length(Reader reader, std::string_view input) {
  const auto whole = reader(input);
  bool is_decided = false;
  constexpr std::size_t past_longest = 520;
  for (std::size_t size = 0; size <= std::min(input.size(), past_longest); ++size) {
    const auto part = reader(input.substr(0, size));
    if (!part && part.error() == SocksFault::incomplete) {
      check(!is_decided && size < past_longest, "a reader waits only for a message's own bytes");
      continue;
    }
    check(part ? whole && part->size == whole->size : !whole && part.error() == whole.error(),
          "later bytes do not change the verdict");
    check(is_decided || !part || part->size == size, "a message's size is what it needed");
    is_decided = true;
  }
  return whole;
}

std::string written_request(const SocksRequest& request, char address_type) {
  const char command = request.command == "CONNECT" ? '\1'
                       : request.command == "BIND"  ? '\2'
                                                    : '\3';
  std::string out{socks_version, command, '\0', address_type};
  if (address_type == 3) {
    out += counted(request.host);
  } else {
    const IpAddress address = IpAddress::parse(request.host).value();
    out.append(address.bytes().begin(), address.bytes().end());
  }
  return out + number_bytes(request.port, 2);
}

}  // namespace

void fuzz_socks5(std::string_view input) {
  if (const auto greeting = read_at_every_length(read_socks_greeting, input)) {
    const std::string_view methods = input.substr(2, greeting->size - 2);
    check(greeting->offers_none == (std::ranges::count(methods, '\0') != 0) &&
              greeting->offers_password == (std::ranges::count(methods, '\2') != 0),
          "the methods are those of the greeting");
  }
  if (const auto login = read_at_every_length(read_socks_login, input)) {
    check('\1' + counted(login->user) + counted(login->password) == input.substr(0, login->size),
          "a login writes back to its bytes");
  }
  if (const auto request = read_at_every_length(read_socks_request, input)) {
    check(written_request(*request, input[3]) == input.substr(0, request->size),
          "a request writes back to its bytes");
  }
}

}  // namespace egressd::fuzz
