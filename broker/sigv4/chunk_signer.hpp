// Signs the chunks of an aws-chunked body again. Only signatures change, so the length stays the
// same. A signature comes before its data, so one chunk is held at a time. The last one is held
// until the body has ended well, so a faulty body never reaches the origin whole.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "broker/sigv4/sha256.hpp"
#include "broker/sigv4/signature.hpp"

namespace egressd {

class ChunkSigner {
 public:
  static constexpr std::size_t max_chunk_size = std::size_t{16} * 1024 * 1024;

  // An error is a fixed phrase, and is final.
  using Step = tl::expected<void, std::string_view>;

  ChunkSigner(AwsSignature& signature, bool has_trailer)
      : signature_(signature), has_trailer_(has_trailer) {}

  // Each is called only after take() has given nothing. feed() takes some of the front of `input`.
  Step feed(std::string_view& input);
  Step finish();

  // The next signed bytes, if there are any. They are valid until the next call.
  std::span<char> take(std::size_t most);

  // The memory that it holds, or will on the next feed().
  std::size_t room() const { return std::max(held_.capacity(), whole_size_); }

 private:
  enum class Phase : std::uint8_t { header, data, ending, signed_chunk, signed_ending };

  Step feed_header(std::string_view& input);
  Step feed_data(std::string_view& input);
  void sign_chunk();
  Step sign_trailer();

  AwsSignature& signature_;
  bool has_trailer_;
  Phase phase_ = Phase::header;
  Sha256 hash_;
  std::string held_;  // from the start of the chunk's header
  std::size_t header_size_ = 0;
  std::size_t whole_size_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace egressd
