// A Connection is verified TLS to the target's host, and a fetch succeeds only on a 200 reply of
// exactly the expected length, so a proxy cannot look fast by refusing or by cutting replies short.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

struct ssl_ctx_st;
struct ssl_st;

namespace egressd {

template <typename Value = void>
using LoadResult = tl::expected<Value, std::string>;

struct LoadTarget {
  std::string address = "127.0.0.1";  // What to dial.
  std::uint16_t port = 0;
  bool tunnel = false;  // Send CONNECT for the host's port 443 before the handshake.
  std::string host;
  std::string path = "/";
  std::string ca_file;
  std::uint64_t body_bytes = 0;
  std::uint64_t read_rate = 0;  // Bytes per second, or 0 for as fast as possible.
};

using ClientContext = std::shared_ptr<ssl_ctx_st>;

LoadResult<ClientContext> make_client_context(const std::string& ca_file);

class Connection {
 public:
  Connection(const LoadTarget& target, ClientContext context);

  // Replaces any earlier connection. The handshake is always a full one.
  LoadResult<> open();
  LoadResult<> fetch();

 private:
  LoadResult<> open_tunnel(int socket);
  LoadResult<std::string_view> read_some(std::span<char> into);
  LoadResult<std::uint64_t> read_head();
  LoadResult<> read_body(std::uint64_t received);

  const LoadTarget& target_;
  ClientContext context_;
  std::string request_;
  std::vector<char> buffer_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;  // Owns the socket.
};

}  // namespace egressd
