// Edge-triggered epoll. A descriptor is registered once, and most waits cost no system call.
#include "os/io/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <span>
#include <system_error>
#include <vector>
#include "os/notice.hpp"

namespace egressd {
namespace {

constexpr std::size_t events_per_turn = 128;
constexpr std::uint32_t failure_events = EPOLLERR | EPOLLHUP;
// A read stops before the end of input, an error or urgent data, and no further event tells of it.
constexpr std::uint32_t short_read_events = failure_events | EPOLLRDHUP | EPOLLPRI;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::uint64_t tag_of(int number, std::uint32_t serial) {
  return std::uint64_t{serial} << 32U | static_cast<std::uint32_t>(number);
}

// One failure, such as of an allocation, must not end the proxy for every sandbox.
void run_guarded(const std::function<void()>& work) try {
  work();
} catch (const std::exception& error) {
  notice_internal_error(error);
}

}  // namespace

struct EventLoop::Reactor {
  Reactor() {
    for (const int number : {doorbell.get(), ticks.get()}) {
      epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = tag_of(number, 0)}};
      checked(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, number, &event), "epoll_ctl");
    }
  }

  std::vector<std::function<void()>> take_posted() {
    const std::lock_guard lock(mutex);
    return std::exchange(posted, {});
  }

  FileDescriptor epoll{checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  // Neither is ever read: each write or expiry is an edge.
  FileDescriptor doorbell{checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")};
  FileDescriptor ticks{
      checked(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create")};
  // By number. The kernel goes on reporting a closed one for as long as it has a duplicate.
  std::vector<WatchedFd*> descriptors;
  std::uint32_t last_serial = 0;
  bool is_stopped = false;

  std::mutex mutex;
  std::vector<std::function<void()>> posted;
};

EventLoop::EventLoop() : reactor_(std::make_unique<Reactor>()) {}

// What is posted may own a descriptor.
EventLoop::~EventLoop() { reactor_->take_posted(); }

void EventLoop::run() {
  now_ = Clock::now();
  sweep();
  resume_ready();
  while (!reactor_->is_stopped) take_turn();
}

void EventLoop::stop() { reactor_->is_stopped = true; }

// Under the lock, since the work may be what lets this loop be destroyed.
void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock(reactor_->mutex);
  reactor_->posted.push_back(std::move(work));
  if (reactor_->posted.size() == 1) eventfd_write(reactor_->doorbell.get(), 1);
}

// All the events are noted before anything runs, so that streams of one connection share a write.
void EventLoop::take_turn() {
  Reactor& reactor = *reactor_;
  std::array<epoll_event, events_per_turn> events;
  const int count = epoll_wait(reactor.epoll.get(), events.data(), events.size(), -1);
  if (count < 0 && errno == EINTR) return;
  count_step();
  bool has_posted = false;
  bool has_ticked = false;
  for (const epoll_event& event :
       std::span(events).first(static_cast<std::size_t>(checked(count, "epoll_wait")))) {
    const std::uint64_t tag = event.data.u64;
    const auto number = static_cast<std::uint32_t>(tag);
    has_posted |= tag == tag_of(reactor.doorbell.get(), 0);
    has_ticked |= tag == tag_of(reactor.ticks.get(), 0);
    WatchedFd* owner = number < reactor.descriptors.size() ? reactor.descriptors[number] : nullptr;
    if (owner != nullptr && tag == tag_of(owner->get(), owner->serial_)) owner->note(event.events);
  }
  resume_ready();
  if (has_posted) {
    for (std::function<void()>& work : reactor.take_posted()) {
      if (reactor.is_stopped) return;
      count_step();
      now_ = Clock::now();
      run_guarded(work);
      resume_ready();
      work = nullptr;
    }
  }
  if (has_ticked && !reactor.is_stopped) {
    now_ = Clock::now();
    sweep();
    resume_ready();
  }
}

void EventLoop::resume_ready() {
  while (!ready_.empty()) {
    const std::coroutine_handle<> coroutine = ready_.front().coroutine;
    ready_.pop_front();
    now_ = Clock::now();
    coroutine.resume();
  }
}

void EventLoop::sweep() {
  // Set apart first, because one timer's callback may set or destroy others.
  LinkedList<Timer> due;
  Clock::time_point earliest = Clock::time_point::max();
  for (auto next = timers_.begin(); next != timers_.end();) {
    const auto timer = next++;
    if (timer->expiry_ <= now_) {
      due.splice(due.end(), timers_, timer);
    } else {
      earliest = std::min(earliest, timer->expiry_);
    }
  }
  last_sweep_ = now_;
  next_sweep_ = Clock::time_point::max();
  sweep_by(earliest);
  while (!due.empty()) {
    Timer& timer = due.front();
    due.pop_front();
    if (timer.expiry_ > now_) {
      timers_.push_back(timer);
      continue;
    }
    timer.expired_ = true;
    run_guarded(timer.on_expiry_);
  }
}

void EventLoop::sweep_by(Clock::time_point time) {
  time = std::max(time, last_sweep_ + sweep_interval);
  if (time >= next_sweep_) return;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const itimerspec once{.it_value = {seconds.time_since_epoch().count(), (time - seconds).count()}};
  checked(timerfd_settime(reactor_->ticks.get(), TFD_TIMER_ABSTIME, &once, nullptr),
          "timerfd_settime");
  next_sweep_ = time;
}

Task<> yield_turn(EventLoop& loop) {
  const auto turn = std::make_shared<Event>(loop);
  loop.post([turn] { turn->raise(); });
  co_await turn->wait();
}

WatchedFd::WatchedFd(EventLoop& loop, FileDescriptor descriptor)
    : loop_(loop), activity_(loop), file_(std::move(descriptor)), number_(file_.get()) {
  enroll();
}

WatchedFd::WatchedFd(EventLoop& loop, SharedListener listener)
    : loop_(loop), activity_(loop), number_(listener.number) {
  enroll();
}

void WatchedFd::enroll() {
  serial_ = ++loop_.reactor_->last_serial;
  ask_kernel(EPOLL_CTL_ADD);
  std::vector<WatchedFd*>& all = loop_.reactor_->descriptors;
  const auto number = static_cast<std::size_t>(get());
  if (all.size() <= number) all.resize(number + 1);
  all[number] = this;
}

WatchedFd::~WatchedFd() {
  loop_.reactor_->descriptors[static_cast<std::size_t>(get())] = nullptr;
  // Or this loop would go on taking the wake-ups of the others.
  if (!file_) epoll_ctl(loop_.reactor_->epoll.get(), EPOLL_CTL_DEL, get(), nullptr);
}

// The kernel then reports what holds now, even if it is not new.
void WatchedFd::ask_kernel(int operation) {
  const std::uint32_t further =
      file_ ? short_read_events | (has_watched_writing_ ? EPOLLOUT : 0U) : EPOLLEXCLUSIVE;
  epoll_event event{.events = EPOLLET | EPOLLIN | further, .data = {.u64 = tag_of(get(), serial_)}};
  const int epoll = loop_.reactor_->epoll.get();
  if (epoll_ctl(epoll, operation, get(), &event) == 0) return;
  // An earlier duplicate of the same socket had this number.
  checked(errno == EEXIST ? epoll_ctl(epoll, EPOLL_CTL_MOD, get(), &event) : -1, "epoll_ctl");
}

void WatchedFd::note(std::uint32_t events) {
  if ((events & EPOLLERR) != 0) has_failed_ = true;
  if (file_ && (events & short_read_events) != 0) reads_may_stop_short_ = true;
  const bool can_now_read =
      (events & (EPOLLIN | failure_events)) != 0 && !std::exchange(may_read_, true);
  const bool can_now_write =
      (events & (EPOLLOUT | failure_events)) != 0 && !std::exchange(may_write_, true);
  if (can_now_read || can_now_write) activity_.raise();
}

void WatchedFd::watch_readable() {
  if (std::exchange(may_read_, false)) ask_kernel(EPOLL_CTL_MOD);
}

void WatchedFd::watch_writable() {
  has_watched_writing_ = true;
  if (std::exchange(may_write_, false)) ask_kernel(EPOLL_CTL_MOD);
}

void WatchedFd::watch_for_new_bytes() {
  if (reads_may_stop_short_) return watch_readable();
  may_read_ = false;
}

}  // namespace egressd
