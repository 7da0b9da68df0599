#include "audit/witness/memory.hpp"

#include <algorithm>

namespace egressd {

void NonceMemory::remember(const Nonce& nonce, Time now) {
  const auto [place, is_new] = nonces_.insert(nonce);
  if (is_new) arrivals_.push_back({place, now});
  if (arrivals_.size() > capacity) forget_oldest();
}

void NonceMemory::forget_old(Time now) {
  while (!arrivals_.empty() && now - arrivals_.front().time > lifetime) forget_oldest();
}

void NonceMemory::forget_oldest() {
  unbroken_since_ = std::max(unbroken_since_, arrivals_.front().time);
  nonces_.erase(arrivals_.front().nonce);
  arrivals_.pop_front();
}

}  // namespace egressd
