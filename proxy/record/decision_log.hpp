// The decision log's file. Any thread may append, and none waits for the disk: a thread of the
// log's own writes in batches. Lines that cannot be written are kept, up to a limit, and tried
// again from the byte where writing stopped, so no line is torn.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "proxy/io/file_descriptor.hpp"
#include "proxy/settings.hpp"

namespace egressd {

class DecisionLog {
 public:
  // `on_failures` counts failed writes and lost lines, from any thread. Throws std::runtime_error.
  DecisionLog(const LogSettings& settings, std::function<void(std::uint64_t)> on_failures);
  DecisionLog(const DecisionLog&) = delete;
  DecisionLog& operator=(const DecisionLog&) = delete;
  // Writes what is left, unless the file takes nothing for two seconds.
  ~DecisionLog();

  void append(std::string_view line);

  // False while requests must be refused because they could not be recorded.
  bool accepts_requests() const { return drops_ || (!failing_ && !behind_); }

 private:
  void run();
  bool write_some(std::string_view& rest);
  void set_failing(int error);

  FileDescriptor file_;
  bool is_regular_ = false;
  bool drops_;
  std::function<void(std::uint64_t)> on_failures_;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> behind_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::string queued_;
  bool stopping_ = false;
  std::thread writer_;
};

}  // namespace egressd
