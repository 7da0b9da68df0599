// One thread's event loop, and the three things that wait on it: signals, timers and descriptors.
// A coroutine is resumed only from the loop, never from inside the call that woke it, and whatever
// is destroyed stops waiting. So no callback can reach a dead object. Only post() and steps() are
// thread-safe.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <chrono>
#include <coroutine>
#include <cstdint>
#include <functional>
#include <memory>

#include "os/file_descriptor.hpp"
#include "os/io/task.hpp"

namespace egressd {

using Clock = std::chrono::steady_clock;

using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <typename Linked>
using LinkedList = boost::intrusive::list<Linked, boost::intrusive::base_hook<ListHook>,
                                          boost::intrusive::constant_time_size<false>>;

struct Waiter : ListHook {
  std::coroutine_handle<> coroutine;
};

class Timer;

class EventLoop {
 public:
  // Timers are found by a sweep. It comes when the first is due, but no sooner than this after the
  // last sweep, so a timer fires up to this much late.
  static constexpr std::chrono::milliseconds sweep_interval{50};

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  void run();
  void stop();
  void post(std::function<void()> work);

  // When the event being handled was noticed.
  Clock::time_point now() const { return now_; }
  // Grows with each turn and each piece of posted work, so it stands still only if the loop hangs.
  std::uint64_t steps() const { return steps_.load(std::memory_order_relaxed); }

 private:
  friend class Deferral;
  friend class Event;
  friend class Timer;
  friend class WatchedFd;
  struct Reactor;

  void take_turn();
  void resume_ready();
  void sweep();
  void sweep_by(Clock::time_point time);
  void count_step() { steps_.store(steps() + 1, std::memory_order_relaxed); }

  LinkedList<Waiter> ready_;
  LinkedList<Timer> timers_;
  Clock::time_point now_ = Clock::now();
  Clock::time_point last_sweep_;
  Clock::time_point next_sweep_ = Clock::time_point::max();
  std::atomic<std::uint64_t> steps_ = 0;
  std::unique_ptr<Reactor> reactor_;
};

// "Something changed; look again." It has no memory, so check the condition before waiting.
class Event {
 public:
  explicit Event(EventLoop& loop) : loop_(loop) {}
  void raise() { loop_.ready_.splice(loop_.ready_.end(), waiters_); }

  class [[nodiscard]] Wait : public std::suspend_always {
   public:
    Wait(Event& first, Event* second) : first_(first), second_(second) {}
    void await_suspend(std::coroutine_handle<> coroutine) noexcept {
      on_first_.coroutine = on_second_.coroutine = coroutine;
      first_.waiters_.push_back(on_first_);
      if (second_ != nullptr) second_->waiters_.push_back(on_second_);
    }
    void await_resume() noexcept {
      on_first_.unlink();
      on_second_.unlink();
    }

   private:
    Event& first_;
    Event* second_;
    Waiter on_first_;
    Waiter on_second_;
  };

  Wait wait() { return {*this, nullptr}; }
  Wait wait_or(Event& other) { return {*this, &other}; }

 private:
  EventLoop& loop_;
  LinkedList<Waiter> waiters_;
};

// Lets the coroutines that are ready run first. It costs no system call, and gives no turn to
// connections whose news the loop has yet to fetch.
class [[nodiscard]] Deferral : public std::suspend_always {
 public:
  explicit Deferral(EventLoop& loop) : loop_(loop) {}
  void await_suspend(std::coroutine_handle<> coroutine) noexcept {
    waiter_.coroutine = coroutine;
    loop_.ready_.push_back(waiter_);
  }

 private:
  EventLoop& loop_;
  Waiter waiter_;
};
inline Deferral defer(EventLoop& loop) { return Deferral(loop); }

// Lets the loop's other work run first.
Task<> yield_turn(EventLoop& loop);

// Setting one costs a store, so it can be pushed back at each byte of progress.
class Timer : public ListHook {
 public:
  // `on_expiry` must not destroy the timer.
  Timer(EventLoop& loop, std::function<void()> on_expiry)
      : loop_(loop), on_expiry_(std::move(on_expiry)) {}
  Timer(EventLoop& loop, Event& signal) : Timer(loop, [&signal] { signal.raise(); }) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() = default;

  void set(Clock::duration from_now) {
    expiry_ = loop_.now() + from_now;
    expired_ = false;
    if (!is_linked()) loop_.timers_.push_back(*this);
    if (expiry_ < loop_.next_sweep_) loop_.sweep_by(expiry_);
  }
  void cancel() { unlink(); }
  bool expired() const { return expired_; }

 private:
  friend class EventLoop;
  EventLoop& loop_;
  std::function<void()> on_expiry_;
  Clock::time_point expiry_;
  bool expired_ = false;
};

// A non-blocking descriptor and what is known of its readiness.
class WatchedFd {
 public:
  // A listening socket that outlives the WatchedFd. Of the loops that watch it, a connection wakes
  // one that is idle, or else all. Only watch_for_new_bytes() waits for it.
  struct SharedListener {
    int number;
  };

  // Each throws std::system_error.
  WatchedFd(EventLoop& loop, FileDescriptor descriptor);
  WatchedFd(EventLoop& loop, SharedListener listener);
  WatchedFd(const WatchedFd&) = delete;
  WatchedFd& operator=(const WatchedFd&) = delete;
  ~WatchedFd();

  int get() const { return number_; }
  Event& activity() { return activity_; }

  // Each is false from the matching watch call until the kernel reports readiness, or an error, at
  // which point activity() is raised.
  bool may_read() const { return may_read_; }
  bool may_write() const { return may_write_; }
  // As after a reset, though bytes that came before it can still be read.
  bool has_failed() const { return has_failed_; }
  void watch_readable();
  void watch_writable();
  // Like watch_readable(), for a TCP socket whose last read left room. It saves a system call.
  void watch_for_new_bytes();
  // For news of the peer that came by another way than the loop.
  void assume_readable() { may_read_ = true; }

 private:
  friend class EventLoop;
  void enroll();
  void ask_kernel(int operation);
  void note(std::uint32_t events);

  EventLoop& loop_;
  Event activity_;
  FileDescriptor file_;  // empty for a shared listener
  int number_;
  std::uint32_t serial_ = 0;  // tells its events from those of an earlier one with the same number
  bool may_read_ = true;
  bool may_write_ = true;
  bool has_failed_ = false;
  bool has_watched_writing_ = false;
  bool reads_may_stop_short_ = false;
};

}  // namespace egressd
