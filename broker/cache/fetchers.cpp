#include "broker/cache/fetchers.hpp"

#include <system_error>

namespace egressd {

Fetchers::~Fetchers() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Fetchers::run_after(std::chrono::nanoseconds delay, std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  jobs_.emplace(std::chrono::steady_clock::now() + delay, std::move(job));
  keep_one_idle();
}

void Fetchers::keep_one_idle() {
  wake_.notify_one();
  if (idle_ != 0 || jobs_.empty() || is_stopping_) return;
  try {
    threads_.emplace_back([this] { work(); });
    ++idle_;
  } catch (const std::system_error&) {
    return;  // The job waits for a thread that is busy now, or for the next call.
  }
}

void Fetchers::work() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    if (jobs_.empty()) {
      wake_.wait(lock);
    } else if (const auto due = jobs_.begin()->first; due > std::chrono::steady_clock::now()) {
      wake_.wait_until(lock, due);
    } else {
      auto job = jobs_.extract(jobs_.begin());
      --idle_;
      keep_one_idle();
      lock.unlock();
      job.mapped()();
      job = {};
      lock.lock();
      ++idle_;
    }
  }
}

}  // namespace egressd
