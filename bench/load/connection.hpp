// A Connection is blocking, verified TLS to the target's host.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "bench/load/target.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace egressd {

using ClientContext = std::shared_ptr<ssl_ctx_st>;

LoadResult<ClientContext> make_client_context(const std::string& ca_file);

class Connection {
 public:
  static constexpr std::size_t record_bytes = 16384;

  Connection(const LoadTarget& target, ClientContext context);

  // The handshake is always a full one.
  LoadResult<> open();
  LoadResult<> write(std::string_view bytes);
  LoadResult<std::string_view> read_some(std::span<char> into);
  // False once the other side has closed.
  bool is_open() const;

 private:
  LoadResult<> open_tunnel(int socket);

  const LoadTarget& target_;
  ClientContext context_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;  // Owns the socket.
};

}  // namespace egressd
