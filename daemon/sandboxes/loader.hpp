// Reads the configuration and its secrets again and makes the next Loaded, on a thread of its
// own, so that no signal or request waits for a disk or a parser. It puts nothing in force.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tl/expected.hpp>

#include "daemon/sandboxes/loaded.hpp"

namespace egressd {

class Loader {
 public:
  struct Attempt {
    std::uint64_t serves = 0;  // every call of request() up to this one
    tl::expected<std::shared_ptr<const Loaded>, std::string> loaded;
  };

  // `deliver` is called on the loader's thread, and each Loaded must be put in force, in
  // order. With `watches`, a file that has changed is a request too.
  Loader(std::shared_ptr<const Loaded> first, Store& store, BackgroundThread& store_thread,
         bool watches, std::function<void(Attempt)> deliver);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  // Returns its number. Requests that come during one load share the next.
  std::uint64_t request();

 private:
  void run();
  bool has_settled_change();
  tl::expected<std::shared_ptr<const Loaded>, std::string> load();
  tl::expected<std::shared_ptr<const Loaded>, std::string> load_once();

  std::shared_ptr<const Loaded> latest_;
  Store& store_;
  BackgroundThread& store_thread_;
  bool watches_;
  std::function<void(Attempt)> deliver_;
  FileStamps loaded_;  // as the last attempt found them, good or bad
  FileStamps polled_;
  std::chrono::steady_clock::time_point polled_at_;  // when those were first seen
  std::optional<std::chrono::steady_clock::time_point> changed_at_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::uint64_t requested_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace egressd
