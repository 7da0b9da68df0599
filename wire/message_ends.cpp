#include "wire/message_ends.hpp"

#include <algorithm>

#include "wire/byte_reader.hpp"

namespace egressd {

bool MessageEnds::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto skipped =
        static_cast<std::size_t>(std::min<std::uint64_t>(payload_left_, bytes.size()));
    payload_left_ -= skipped;
    if (skipped == 0) take_header_byte(bytes.front());
    bytes.remove_prefix(std::max<std::size_t>(skipped, 1));
  }
  return header_.empty() && payload_left_ == 0;
}

void MessageEnds::take_header_byte(char byte) {
  header_ += byte;
  ByteReader header(header_);
  header.bytes(1);  // flags
  std::uint64_t size = header.number(framing_ == Framing::grpc ? 4 : 1);
  if (framing_ == Framing::websocket) {  // RFC 6455 section 5.2
    const bool has_key = size >= 128;
    size %= 128;
    if (size >= 126) size = header.number(size == 126 ? 2 : 8);
    header.bytes(has_key ? 4 : 0);
  }
  if (header.is_short()) return;
  payload_left_ = size;
  header_.clear();
}

}  // namespace egressd
