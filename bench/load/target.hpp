// Where the load goes, what it asks for, and what every reply must be.
#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>

namespace egressd {

template <typename Value = void>
using LoadResult = tl::expected<Value, std::string>;

struct LoadTarget {
  std::string address = "127.0.0.1";  // What to dial.
  std::uint16_t port = 0;
  bool tunnel = false;  // Send CONNECT for the host's port 443 before the handshake.
  bool http2 = false;
  unsigned streams = 1;  // Requests at once on one HTTP/2 connection.
  std::string host;
  std::string path = "/";
  std::string authorization;  // Empty for no such header.
  std::string ca_file;
  std::uint64_t body_bytes = 0;
  std::string body_start;
  std::uint64_t read_rate = 0;  // Bytes per second, or 0 for as fast as possible.
};

}  // namespace egressd
