// A queue of bytes that holds memory only while it holds bytes, so an idle connection costs none.
// A pool and its buffers belong to one thread, and the pool outlives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace egressd {

class BufferPool {
 public:
  // Two TLS records' worth of body, and their framing.
  static constexpr std::size_t block_size = std::size_t{36} * 1024;

  BufferPool() {
    spare_.reserve(max_spare);
    spare_batches_.reserve(max_batches);
  }

 private:
  friend class Buffer;
  friend class WriteBatch;
  using Block = std::unique_ptr<char[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised
  static constexpr std::size_t max_spare = 128;
  static constexpr std::size_t max_batches = 8;
  std::vector<Block> spare_;
  std::vector<Block> spare_batches_;
  std::size_t batches_in_use_ = 0;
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
  std::span<char> prepare(std::size_t count) {
    if (capacity_ - end_ < count) make_room(count);
    return {block_.get() + end_, count};
  }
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

// Gathers bytes for one large write. A pool has only a few, since a peer that stops reading keeps
// its own. Like a Buffer, it holds memory only while it holds bytes.
class WriteBatch {
 public:
  static constexpr std::size_t capacity = std::size_t{260} * 1024;

  explicit WriteBatch(BufferPool& pool) : pool_(pool) {}
  WriteBatch(const WriteBatch&) = delete;
  WriteBatch& operator=(const WriteBatch&) = delete;
  ~WriteBatch() { consume(view().size()); }

  bool empty() const { return begin_ == end_; }
  std::string_view view() const { return {block_.get() + begin_, end_ - begin_}; }

  // For an empty one. False if the pool has none left, or if `limit` leaves no room for as many
  // bytes again.
  bool start(std::string_view bytes, std::size_t limit);
  // False if it is empty, or if the bytes do not fit.
  bool add(std::string_view bytes);
  void consume(std::size_t count);

 private:
  BufferPool& pool_;
  BufferPool::Block block_;
  std::uint32_t begin_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t limit_ = 0;
};

}  // namespace egressd
