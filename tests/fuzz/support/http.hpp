// HTTP messages read as a connection reads them, and sent on as an exchange sends them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wire/buffer.hpp"
#include "wire/http1_parser.hpp"

namespace egressd::fuzz {

enum class Pace : std::uint8_t { at_once, bytewise, uneven };

// Bytes that arrive piece by piece. The uneven sizes follow from the bytes, so a run repeats.
class Arrival {
 public:
  Arrival(std::string_view bytes, Pace pace);

  std::string_view view() const { return bytes_.substr(used_, arrived_ - used_); }
  // False once everything has arrived.
  bool fill();
  void consume(std::size_t count) { used_ += count; }
  std::size_t used() const { return used_; }

 private:
  std::string_view bytes_;
  Pace pace_;
  std::uint64_t state_;
  std::size_t arrived_ = 0;
  std::size_t used_ = 0;
};

struct ReadBody {
  std::string data;
  std::vector<std::pair<std::string, std::string>> trailers;
  std::string_view fault;  // empty if the body is whole

  bool operator==(const ReadBody&) const = default;
};

// The head's bytes, or the cause of its refusal.
tl::expected<std::string_view, std::string_view> read_head(Arrival& arrival, HeadScanner& scanner);
ReadBody read_body(Arrival& arrival, BodySize size);
void write_body(Buffer& out, const ReadBody& body, BodySize framing);

// No name or value could end its line, or start another.
void check_fields(const Fields& fields);

// If the gate lets the request through, by any way in, what goes upstream is that one request.
void check_forwarded_request(const RequestHead& head, const ReadBody& body);
// What goes to the guest is that one reply.
void check_forwarded_response(ResponseHead head, const ReadBody& body, bool answers_head_request);

}  // namespace egressd::fuzz
