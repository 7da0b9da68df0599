// Threads for work that blocks. A job that is due never waits for another, since a thread is added
// when all are busy, so one slow source delays no other. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace egressd {

class Fetchers {
 public:
  Fetchers() = default;
  Fetchers(const Fetchers&) = delete;
  Fetchers& operator=(const Fetchers&) = delete;
  // Drops the jobs that have not begun, and waits for the others.
  ~Fetchers();

  // `job` must not throw.
  void run_after(std::chrono::nanoseconds delay, std::function<void()> job);

  // For a running job to look at.
  const std::atomic<bool>& is_stopping() const { return is_stopping_; }

 private:
  void keep_one_idle();
  void work();

  std::atomic<bool> is_stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::multimap<std::chrono::steady_clock::time_point, std::function<void()>> jobs_;
  std::size_t idle_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace egressd
