// The one file that includes Asio, which is slow to compile.
#include "proxy/io/event_loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace egressd {

namespace asio = boost::asio;

struct EventLoop::Reactor {
  asio::io_context context{1};
  asio::steady_timer sweep_timer{context};
};

EventLoop::EventLoop() : reactor_(std::make_unique<Reactor>()) {}
EventLoop::~EventLoop() = default;

template <typename Work>
void EventLoop::handle(const Work& work) {
  now_ = Clock::now();
  work();
  while (!ready_.empty()) {
    const std::coroutine_handle<> coroutine = ready_.front().coroutine;
    ready_.pop_front();
    coroutine.resume();
  }
}

void EventLoop::run() {
  handle([this] { sweep(); });
  reactor_->context.run();
}

void EventLoop::stop() { reactor_->context.stop(); }

void EventLoop::post(std::function<void()> work) {
  asio::post(reactor_->context, [this, work = std::move(work)] { handle(work); });
}

void EventLoop::sweep() {
  // Set apart first, because one timer's callback may set or destroy others.
  LinkedList<Timer> due;
  for (auto next = timers_.begin(); next != timers_.end();) {
    const auto timer = next++;
    if (timer->expiry_ <= now_) due.splice(due.end(), timers_, timer);
  }
  while (!due.empty()) {
    Timer& timer = due.front();
    due.pop_front();
    if (timer.expiry_ > now_) {
      timers_.push_back(timer);
      continue;
    }
    timer.expired_ = true;
    timer.on_expiry_();
  }
  reactor_->sweep_timer.expires_after(sweep_interval);
  reactor_->sweep_timer.async_wait([this](const boost::system::error_code& error) {
    if (!error) handle([this] { sweep(); });
  });
}

Task<> yield_turn(EventLoop& loop) {
  const auto turn = std::make_shared<Signal>(loop);
  loop.post([turn] { turn->raise(); });
  co_await turn->wait();
}

// Shared with Asio's handlers, which may run after the Descriptor is gone.
struct Descriptor::Registration {
  Registration(asio::io_context& context, Descriptor* descriptor)
      : stream(context), owner(descriptor) {}

  asio::posix::basic_stream_descriptor<asio::io_context::executor_type> stream;
  Descriptor* owner;
};

Descriptor::Descriptor(EventLoop& loop, FileDescriptor descriptor)
    : loop_(loop),
      activity_(loop),
      number_(descriptor.get()),
      registration_(std::make_shared<Registration>(loop.reactor_->context, this)) {
  registration_->stream.assign(descriptor.get());
  descriptor.release();
}

Descriptor::~Descriptor() {
  registration_->owner = nullptr;
  boost::system::error_code ignored;
  registration_->stream.close(ignored);  // NOLINT(bugprone-unused-return-value,cert-err33-c)
}

void Descriptor::watch_readable() {
  if (std::exchange(may_read_, false)) watch(true);
}

void Descriptor::watch_writable() {
  if (std::exchange(may_write_, false)) watch(false);
}

void Descriptor::watch(bool for_reading) {
  using Base = asio::posix::descriptor_base;
  registration_->stream.async_wait(
      for_reading ? Base::wait_read : Base::wait_write,
      [registration = registration_, for_reading](const boost::system::error_code&) {
        Descriptor* const owner = registration->owner;
        if (owner == nullptr) return;
        (for_reading ? owner->may_read_ : owner->may_write_) = true;
        owner->loop_.handle([owner] { owner->activity_.raise(); });
      });
}

}  // namespace egressd
