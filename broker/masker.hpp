// Masks a token in one body as it streams. What comes out, joined, is what Token::mask makes of the
// whole body, however it was split. A piece that ends a line is passed on whole.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "broker/token.hpp"
#include "wire/message_ends.hpp"

namespace egressd {

// Bytes to send, in this order. Either may be empty.
struct Masked {
  std::string_view earlier;  // held back from earlier pieces; valid until the masker's next call
  std::string_view current;  // a leading part of the piece itself
};

class Masker {
 public:
  // In a stream of messages, nothing is held back once a message is whole: its reader may be
  // waiting for it before the origin sends another.
  explicit Masker(std::shared_ptr<const Token> token, std::optional<MessageEnds> messages = {});

  // Masks `piece` in place, and keeps a tail of it that may be the start of the secret.
  [[nodiscard]] Masked feed(std::span<char> piece);

  // What is still held at the body's end. If the body was cut off, do not send it.
  [[nodiscard]] std::string_view finish();

 private:
  std::string_view release_held(std::size_t count);

  std::shared_ptr<const Token> token_;
  std::optional<MessageEnds> messages_;
  MaskPatterns::Progress progress_{};
  std::vector<MaskRange> ranges_;  // those not yet wholly passed on
  std::uint64_t passed_ = 0;
  std::string held_;  // not yet masked
  std::string released_;
};

}  // namespace egressd
