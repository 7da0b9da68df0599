// The nonces that a witness has heard, in bounded space. Whatever it loses, it owns up to: a nonce
// that is not here did not arrive within unbroken_for().
#pragma once

#include <chrono>
#include <deque>
#include <set>

#include "wire/witness.hpp"

namespace egressd {

class NonceMemory {
 public:
  using Time = std::chrono::steady_clock::time_point;

  static constexpr std::size_t capacity = 65536;
  static constexpr std::chrono::minutes lifetime{5};

  explicit NonceMemory(Time start) : unbroken_since_(start) {}

  void remember(const Nonce& nonce, Time now);
  void forget_old(Time now);
  // Something arrived and was dropped unread.
  void note_loss(Time now) { unbroken_since_ = now; }

  bool has(const Nonce& nonce) const { return nonces_.contains(nonce); }
  std::chrono::milliseconds unbroken_for(Time now) const {
    return std::chrono::floor<std::chrono::milliseconds>(now - unbroken_since_);
  }

 private:
  struct Arrival {
    std::set<Nonce>::const_iterator nonce;
    Time time;
  };
  void forget_oldest();

  std::set<Nonce> nonces_;  // a tree, since strangers choose the keys
  std::deque<Arrival> arrivals_;
  Time unbroken_since_;
};

}  // namespace egressd
