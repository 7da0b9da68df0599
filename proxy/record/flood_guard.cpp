#include "proxy/record/flood_guard.hpp"

namespace egressd {

bool FloodGuard::admits(const Record& record, std::chrono::steady_clock::time_point now) {
  if (record.bytes_out != 0) return true;
  constexpr auto cost = std::chrono::microseconds(std::chrono::seconds(1)) / lines_per_second;
  const std::lock_guard lock(mutex_);
  paid_until_ = std::max(paid_until_, now);
  if (paid_until_ - now < burst * cost) {
    paid_until_ += cost;
    return true;
  }
  ++merged_[Key(record.kind, record.reason, record.rule)];
  return false;
}

void FloodGuard::take_merged(const std::function<void(Record&)>& write) {
  std::map<Key, std::uint64_t> taken;
  {
    const std::lock_guard lock(mutex_);
    taken.swap(merged_);
  }
  for (const auto& [key, count] : taken) {
    const auto& [kind, reason, rule] = key;
    Record record{.kind = kind, .reason = reason, .rule = rule, .count = count};
    write(record);
  }
}

}  // namespace egressd
