#include "proxy/telemetry/journal.hpp"

namespace egressd {

namespace {

using SlotState = JournalSlot::State;

constexpr std::size_t cache_line = 64;
constexpr std::size_t prefetched_bytes = 8 * cache_line;

}  // namespace

// An earlier proxy's slots become free as the keeper writes them out.
JournalSlot* JournalWriter::take_slot() {
  for (std::size_t looks = 0; free_.empty() && looks < view_.slots.size(); ++looks) {
    const std::size_t index = next_unseen_++ % view_.slots.size();
    if (index >= view_.head.used_slots) view_.head.used_slots = index + 1;
    if (view_.slots[index].state == SlotState::free) free_.push_back(&view_.slots[index]);
  }
  if (free_.empty()) return nullptr;
  JournalSlot* slot = free_.back();
  free_.pop_back();
  return slot;
}

JournalSlot* JournalWriter::open(const Record& record, const SandboxLabel& sandbox) {
  const std::lock_guard lock(mutex_);
  JournalSlot* slot = take_slot();
  if (slot == nullptr) return nullptr;
  slot->end.store(0, std::memory_order_relaxed);
  slot->fill(record, sandbox);
  slot->state.store(SlotState::open, std::memory_order_release);
  return slot;
}

// The slot learns of its line before that counts, so a kill at any point leaves exactly one.
void JournalWriter::append(std::string_view line, LogShare* share, JournalSlot* slot) {
  const std::lock_guard lock(mutex_);
  const std::span<char> ring = view_.ring;
  const std::uint64_t start = view_.head.written.load(std::memory_order_relaxed);
  const std::uint64_t taken = view_.head.taken;
  const std::uint64_t end = start + line.size();
  if (end - taken > ring.size() || (drops_ && is_overfilled(share))) {
    if (slot != nullptr) slot->state = SlotState::orphan;  // so what it holds is still written
    ++view_.head.lost_lines;                               // which makes the keeper look for it
    return;
  }
  const std::size_t offset = start % ring.size();
  line.substr(line.copy(&ring[offset], ring.size() - offset)).copy(ring.data(), ring.size());
  if (slot != nullptr) slot->end.store(end, std::memory_order_release);
  view_.head.written.store(end, std::memory_order_release);
  if (slot != nullptr) {
    slot->state.store(SlotState::free, std::memory_order_release);
    free_.push_back(slot);
  }
  // The ring has left the cache since its last round, and the next unlock would wait for it.
  for (std::size_t ahead = 0; ahead < prefetched_bytes; ahead += cache_line)
    __builtin_prefetch(&ring[std::min(offset + line.size() + ahead, ring.size() - 1)], 1);
  if (share == nullptr) return;
  if (share->counted_from_ < taken) {
    share->counted_from_ = start;
    share->bytes_ = 0;
  }
  share->bytes_ += line.size();
  if (share->bytes_ >= ring.size() / 8) share->overfilled_until_ = end;
}

// The other half is room for the requests that are already under way.
bool JournalWriter::accepts_requests(const LogShare* share) const {
  const std::uint64_t taken = view_.head.taken;
  return drops_ || (view_.head.is_log_working != 0 &&
                    view_.head.written - taken < view_.ring.size() / 2 && !is_overfilled(share));
}

}  // namespace egressd
