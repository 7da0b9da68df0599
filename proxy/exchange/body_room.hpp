// One request's share of the memory in which a sandbox's bodies may be held. A sandbox's shares
// never add up to more than the limit, however many requests it makes at once.
#pragma once

#include <cstdint>
#include <memory>

#include "proxy/exchange/passage.hpp"

namespace egressd {

class BodyRoom {
 public:
  static constexpr std::uint64_t sandbox_limit = std::uint64_t{128} * 1024 * 1024;

  explicit BodyRoom(const Passage& passage) : account_(passage.sandbox()->account) {}
  BodyRoom(const BodyRoom&) = delete;
  BodyRoom& operator=(const BodyRoom&) = delete;
  ~BodyRoom() { release(); }

  // Makes the share at least this large, or leaves it as it is.
  Outcome grow_to(std::uint64_t size);
  void release();

 private:
  std::shared_ptr<Account> account_;
  std::uint64_t size_ = 0;
};

}  // namespace egressd
