#include "audit/runner.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

namespace egressd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t stack_size = std::size_t{512} * 1024;
// Its stack, those of the threads that its check starts, and their heap.
constexpr std::size_t room_per_thread = 16 * stack_size;

// Only the system's own words are shown: a parser's message may quote a reply's body.
Finding guarded(const std::function<Finding()>& check) {
  std::string cause;
  try {
    return check();
  } catch (const std::bad_alloc&) {
    cause = "out of memory";
  } catch (const std::system_error& error) {
    cause = error.code().message();
  } catch (...) {
    cause = "an unexpected error";
  }
  return warned("check_failed", fmt::format("The check broke off: {}.", cause),
                "Run it alone with --only, with more memory and processes; report it if it lasts.");
}

Finding overrun(std::chrono::milliseconds bound, bool has_started) {
  return warned(has_started ? "check_overran" : "not_run",
                has_started ? fmt::format("The check had not ended after {} ms.", bound.count())
                            : "Every thread was held by a check that did not end.",
                "Look for a hung mount or an overloaded machine, then run the audit again.");
}

// Shared with the threads, which may outlive the run.
class Board {
 public:
  explicit Board(const Probes& probes) {
    for (const Probe& probe : probes) slots_.push_back({probe.check});
  }

  // Returns false when no check is left to start.
  bool run_next() {
    std::unique_lock lock(mutex_);
    if (next_ == slots_.size()) return false;
    Slot& slot = slots_[next_++];
    slot.start = last_start_ = Clock::now();
    lock.unlock();
    Finding finding = guarded(slot.check);
    lock.lock();
    slot.end = Clock::now();
    slot.finding = std::move(finding);
    if (++finished_ == slots_.size()) all_done_.notify_one();
    return true;
  }

  // A free thread starts a check at once. So when none has started for a whole bound, all that
  // still run have overrun it.
  Run collect(const Probes& probes, std::chrono::milliseconds bound) {
    std::unique_lock lock(mutex_);
    while (finished_ < slots_.size() && Clock::now() < last_start_ + bound) {
      all_done_.wait_until(lock, Clock::time_point(last_start_ + bound));
    }
    Run run{.is_abandoned = finished_ < slots_.size()};
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      const auto time =
          slot.finding ? slot.end - slot.start : (i < next_ ? bound : Clock::duration::zero());
      run.results.push_back(
          make_result(probes[i], slot.finding ? *slot.finding : overrun(bound, i < next_),
                      std::chrono::duration_cast<std::chrono::milliseconds>(time)));
    }
    next_ = slots_.size();
    return run;
  }

 private:
  struct Slot {
    std::function<Finding()> check;
    Clock::time_point start;
    Clock::time_point end;
    std::optional<Finding> finding;
  };

  std::mutex mutex_;
  std::condition_variable all_done_;
  std::vector<Slot> slots_;
  std::size_t next_ = 0;
  std::size_t finished_ = 0;
  Clock::time_point last_start_ = Clock::now();
};

std::vector<std::thread> start_threads(const std::shared_ptr<Board>& board, std::size_t count) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  try {
    while (threads.size() < count) {
      threads.emplace_back([board] {
        while (board->run_next()) {
        }
      });
    }
  } catch (const std::exception&) {
    return threads;  // a limit on processes or memory; these will do all the work
  }
  return threads;
}

void give_up(int /*signal*/) {
  constexpr std::string_view message =
      "egressd: a check hung, and no thread could be started to report it; allow the audit a few "
      "more processes\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  _exit(no_report_exit_status);
}

void run_on_this_thread(Board& board, std::chrono::milliseconds bound) {
  const auto previous = std::signal(SIGALRM, give_up);
  do {
    alarm(static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(bound).count()));
  } while (board.run_next());
  alarm(0);
  static_cast<void>(std::signal(SIGALRM, previous));
}

}  // namespace

Run run_probes(const Probes& probes, RunLimits limits) {
  const auto board = std::make_shared<Board>(probes);
  std::vector<std::thread> threads = start_threads(board, std::min(limits.threads, probes.size()));
  if (threads.empty()) run_on_this_thread(*board, limits.bound);
  Run run = board->collect(probes, limits.bound);
  for (std::thread& thread : threads) run.is_abandoned ? thread.detach() : thread.join();
  return run;
}

std::size_t prepare_threads() {
  // By default each thread reserves 8 MiB of stack, and many a further 64 MiB of heap.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread so far
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) == 0) {
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
  }
  std::size_t threads = RunLimits{}.threads;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      threads = std::clamp<rlim_t>(limit.rlim_cur / room_per_thread, 1, threads);
    }
  }
  return threads;
}

}  // namespace egressd
