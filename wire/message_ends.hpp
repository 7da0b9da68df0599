// Follows the framing of a stream of messages, only to tell where one ends. It holds no payload.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace egressd {

class MessageEnds {
 public:
  enum class Framing : std::uint8_t { grpc, websocket };
  explicit MessageEnds(Framing framing) : framing_(framing) {}

  // Whether the stream, with these bytes, ends where a gRPC message or a WebSocket frame does.
  bool feed(std::string_view bytes);

 private:
  void take_header_byte(char byte);

  Framing framing_;
  std::string header_;
  std::uint64_t payload_left_ = 0;
};

}  // namespace egressd
