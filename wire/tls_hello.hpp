// The server name in the first bytes of a connection, where TLS is not terminated. What two servers
// could read differently is malformed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace egressd {

// With the records' framing.
inline constexpr std::size_t max_hello_size = std::size_t{32} * 1024;

struct Opening {
  enum class Kind : std::uint8_t { malformed, incomplete, not_tls, hello };
  Kind kind = Kind::malformed;
  std::optional<std::string> server_name;
};

// `bytes` is all that has been received. The hello may be spread over several records.
Opening read_opening(std::string_view bytes);

}  // namespace egressd
