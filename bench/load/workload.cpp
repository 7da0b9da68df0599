#include "bench/load/workload.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <thread>

#include "bench/load/client.hpp"

namespace egressd {
namespace {

// For a proxy to finish with the last request before its idle memory is read.
constexpr std::chrono::milliseconds time_to_settle{200};

struct ProcessUsage {
  double cpu_seconds = 0;
  std::int64_t resident_bytes = 0;
};

LoadResult<ProcessUsage> read_usage(const std::vector<pid_t>& watched) {
  ProcessUsage usage;
  for (const pid_t process : watched) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) {
      return tl::make_unexpected(fmt::format("cannot read the CPU clock of process {}", process));
    }
    usage.cpu_seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
    std::ifstream statm(fmt::format("/proc/{}/statm", process));
    std::int64_t mapped_pages = 0;
    std::int64_t resident_pages = 0;
    if (!(statm >> mapped_pages >> resident_pages)) {
      return tl::make_unexpected(fmt::format("cannot read the memory of process {}", process));
    }
    usage.resident_bytes += resident_pages * sysconf(_SC_PAGESIZE);
  }
  return usage;
}

// One thread's share of the workload: requests in turn, on the newest of its connections.
class LoadLane {
 public:
  LoadLane(const Workload& workload, ClientContext context)
      : workload_(workload), context_(std::move(context)) {}

  LoadResult<> connect() {
    if (!workload_.hold) clients_.clear();
    Connection connection(workload_.target, context_);
    if (auto opened = connection.open(); !opened) return opened;
    const auto make_client = workload_.target.http2 ? make_http2_client : make_http1_client;
    clients_.push_back(make_client(workload_.target, std::move(connection)));
    return {};
  }

  LoadResult<> fetch(unsigned count) {
    seconds_.clear();
    seconds_.reserve(count);
    for (unsigned done = 0; done < count; ++done) {
      if (workload_.reconnect || workload_.hold) {
        if (auto connected = connect(); !connected) return connected;
      }
      const auto start = std::chrono::steady_clock::now();
      if (auto fetched = clients_.back()->fetch(); !fetched) return fetched;
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      seconds_.push_back(taken.count());
    }
    return {};
  }

  bool all_open() const {
    return std::ranges::all_of(clients_,
                               [](const auto& client) { return client->connection().is_open(); });
  }

  // What each request of the last fetch took.
  const std::vector<double>& seconds() const { return seconds_; }

 private:
  const Workload& workload_;
  ClientContext context_;
  std::vector<std::unique_ptr<LoadClient>> clients_;
  std::vector<double> seconds_;
};

LoadResult<> fetch_on_all(std::vector<LoadLane>& lanes, unsigned count) {
  std::vector<LoadResult<>> results(lanes.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(lanes.size());
    for (std::size_t index = 0; index < lanes.size(); ++index) {
      threads.emplace_back(
          [&results, &lanes, index, count] { results[index] = lanes[index].fetch(count); });
    }
  }
  for (const auto& result : results) {
    if (!result) return result;
  }
  return {};
}

}  // namespace

LoadResult<WorkloadCost> run_workload(const Workload& workload) {
  const auto context = make_client_context(workload.target.ca_file);
  if (!context) return tl::make_unexpected(context.error());
  std::vector<LoadLane> lanes;
  lanes.reserve(workload.connections);
  for (unsigned index = 0; index < workload.connections; ++index) {
    LoadLane& lane = lanes.emplace_back(workload, *context);
    if (workload.reconnect || workload.hold) continue;
    if (auto opened = lane.connect(); !opened) return tl::make_unexpected(opened.error());
  }
  const auto warmed = fetch_on_all(lanes, workload.warm_up);
  if (!warmed) return tl::make_unexpected(warmed.error());

  const auto before = read_usage(workload.watched);
  if (!before) return tl::make_unexpected(before.error());
  const auto fetched = fetch_on_all(lanes, workload.requests);
  if (!fetched) return tl::make_unexpected(fetched.error());
  if (workload.hold) std::this_thread::sleep_for(time_to_settle);
  const auto after = read_usage(workload.watched);
  if (!after) return tl::make_unexpected(after.error());
  if (workload.hold && !std::ranges::all_of(lanes, &LoadLane::all_open)) {
    return tl::make_unexpected("an idle connection was closed");
  }

  std::vector<double> seconds;
  for (const LoadLane& lane : lanes) {
    seconds.insert(seconds.end(), lane.seconds().begin(), lane.seconds().end());
  }
  std::ranges::sort(seconds);
  return WorkloadCost{.requests = seconds.size() * workload.target.streams,
                      .cpu_seconds = after->cpu_seconds - before->cpu_seconds,
                      .resident_growth = after->resident_bytes - before->resident_bytes,
                      .p50_seconds = seconds[seconds.size() / 2],
                      .p99_seconds = seconds[seconds.size() * 99 / 100]};
}

}  // namespace egressd
