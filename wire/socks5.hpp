// A SOCKS5 server's messages (RFC 1928, RFC 1929). Each reader takes the bytes received so far, and
// gives the same result however they arrived.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace egressd {

inline constexpr char socks_version = 5;

enum class SocksMethod : std::uint8_t { none = 0, password = 2, no_acceptable = 255 };

enum class SocksReply : std::uint8_t {
  succeeded = 0,
  failure = 1,
  not_allowed = 2,
  host_unreachable = 4,
  connection_refused = 5,
  command_not_supported = 7,
  address_not_supported = 8,
};

enum class SocksFault : std::uint8_t { incomplete, malformed, unknown_address_type };

// `size` is that of the whole message. Views are of the bytes given.
struct SocksGreeting {
  std::size_t size = 0;
  bool offers_none = false;
  bool offers_password = false;
};

struct SocksLogin {
  std::size_t size = 0;
  std::string_view user;
  std::string_view password;
};

struct SocksRequest {
  std::size_t size = 0;
  std::string_view command;  // "CONNECT", "BIND" or "UDP"
  std::string host;          // a name as it was sent, or an address
  std::uint16_t port = 0;
};

tl::expected<SocksGreeting, SocksFault> read_socks_greeting(std::string_view bytes);
tl::expected<SocksLogin, SocksFault> read_socks_login(std::string_view bytes);
tl::expected<SocksRequest, SocksFault> read_socks_request(std::string_view bytes);

std::string write_socks_method(SocksMethod method);
std::string write_socks_login_result(bool is_accepted);
// It names no address of the proxy's.
std::string write_socks_reply(SocksReply reply);

}  // namespace egressd
