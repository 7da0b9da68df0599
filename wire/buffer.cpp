#include "wire/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace egressd {

std::span<char> Buffer::prepare(std::size_t count) {
  if (capacity_ - end_ < count) make_room(count);
  return {block_.get() + end_, count};
}

void Buffer::append(std::string_view text) {
  // Not std::ranges::copy, which g++ 12 turns into a loop over single bytes.
  commit(text.copy(prepare(text.size()).data(), text.size()));
}

void Buffer::make_room(std::size_t count) {
  const std::size_t held = size();
  const std::size_t secret_held = secret_end_ > begin_ ? secret_end_ - begin_ : 0;
  const std::size_t needed = held + count;
  const std::size_t capacity =
      needed <= BufferPool::block_size ? BufferPool::block_size : std::max(needed, 2 * held);
  BufferPool::Block block;
  if (capacity == BufferPool::block_size && !pool_.spare_.empty()) {
    block = std::move(pool_.spare_.back());
    pool_.spare_.pop_back();
  } else {
    block = std::make_unique_for_overwrite<char[]>(capacity);  // NOLINT(*-avoid-c-arrays)
  }
  view().copy(block.get(), held);
  release();
  block_ = std::move(block);
  capacity_ = capacity;
  end_ = held;
  secret_end_ = secret_held;
}

void Buffer::release() {
  if (!block_) return;
  if (secret_end_ != 0) explicit_bzero(block_.get(), secret_end_);
  if (capacity_ == BufferPool::block_size && pool_.spare_.size() < BufferPool::max_spare) {
    pool_.spare_.push_back(std::move(block_));
  }
  block_.reset();
  capacity_ = begin_ = end_ = secret_end_ = 0;
}

}  // namespace egressd
