// A queue of bytes that holds memory only while it holds bytes, so an idle connection costs none.
// A pool and its buffers belong to one thread, and the pool outlives them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace egressd {

class BufferPool {
 public:
  // Two TLS records' worth of body, and their framing.
  static constexpr std::size_t block_size = std::size_t{36} * 1024;

  BufferPool() { spare_.reserve(max_spare); }

 private:
  friend class Buffer;
  using Block = std::unique_ptr<char[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised
  static constexpr std::size_t max_spare = 128;
  std::vector<Block> spare_;
};

class Buffer {
 public:
  explicit Buffer(BufferPool& pool) : pool_(pool) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  std::string_view view() const { return {block_.get() + begin_, size()}; }
  std::span<char> bytes() { return {block_.get() + begin_, size()}; }

  // Room for `count` more bytes, which commit() then adds. Earlier views become invalid.
  std::span<char> prepare(std::size_t count);
  void commit(std::size_t count) { end_ += count; }
  void append(std::string_view text);

  // Drops bytes from the front. Views of them stay valid until the next prepare, append or shrink.
  void consume(std::size_t count) { begin_ += count; }

  // Gives the memory back if there are no bytes.
  void shrink() {
    if (empty()) release();
  }

  // The bytes held now include a secret: wipe them before their memory is used for anything else.
  void mark_secret() { secret_end_ = end_; }

 private:
  void make_room(std::size_t count);
  void release();

  BufferPool& pool_;
  BufferPool::Block block_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t secret_end_ = 0;
};

}  // namespace egressd
