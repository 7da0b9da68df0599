// A mutex for the coroutines of one loop, which get it in the order in which they asked. A task
// that waits for it may be cancelled only if no other will ask again.
#pragma once

#include "os/io/event_loop.hpp"

namespace egressd {

class AsyncMutex {
 public:
  class Lock {
   public:
    Lock(Lock&& other) noexcept : mutex_(std::exchange(other.mutex_, nullptr)) {}
    Lock& operator=(Lock&&) = delete;
    ~Lock() { unlock(); }

    void unlock() {
      if (mutex_ == nullptr) return;
      ++mutex_->released_;
      std::exchange(mutex_, nullptr)->changed_.raise();
    }

   private:
    friend class AsyncMutex;
    explicit Lock(AsyncMutex& mutex) : mutex_(&mutex) {}
    AsyncMutex* mutex_;
  };

  explicit AsyncMutex(EventLoop& loop) : changed_(loop) {}

  Task<Lock> lock() {
    for (const std::uint64_t own = asked_++; released_ != own;) co_await changed_.wait();
    co_return Lock(*this);
  }
  bool is_locked() const { return asked_ != released_; }

 private:
  std::uint64_t asked_ = 0;
  std::uint64_t released_ = 0;
  Event changed_;
};

}  // namespace egressd
