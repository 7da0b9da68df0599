#include "wire/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace egressd {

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

bool WriteBatch::start(std::string_view bytes, std::size_t limit) {
  limit_ = static_cast<std::uint32_t>(std::min(limit, capacity));
  if (2 * bytes.size() > limit_ || pool_.batches_in_use_ == BufferPool::max_batches) return false;
  if (pool_.spare_batches_.empty()) {
    block_ = std::make_unique_for_overwrite<char[]>(capacity);  // NOLINT(*-avoid-c-arrays)
  } else {
    block_ = std::move(pool_.spare_batches_.back());
    pool_.spare_batches_.pop_back();
  }
  ++pool_.batches_in_use_;
  return add(bytes);
}

bool WriteBatch::add(std::string_view bytes) {
  if (!block_ || bytes.size() > limit_ - end_) return false;
  end_ += static_cast<std::uint32_t>(bytes.copy(block_.get() + end_, bytes.size()));
  return true;
}

void WriteBatch::consume(std::size_t count) {
  begin_ += static_cast<std::uint32_t>(count);
  if (!empty() || !block_) return;
  pool_.spare_batches_.push_back(std::move(block_));
  --pool_.batches_in_use_;
  begin_ = end_ = 0;
}

}  // namespace egressd
