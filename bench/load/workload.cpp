#include "bench/load/workload.hpp"

#include <fmt/core.h>

#include <chrono>
#include <ctime>
#include <thread>

namespace egressd {
namespace {

LoadResult<TimeSpent> read_clocks(const std::vector<pid_t>& watched) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  TimeSpent usage{.seconds = now.count()};
  for (const pid_t process : watched) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) {
      return tl::make_unexpected(fmt::format("cannot read the CPU clock of process {}", process));
    }
    usage.cpu_seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }
  return usage;
}

LoadResult<> fetch_repeatedly(Connection& connection, unsigned count, bool reconnect) {
  LoadResult<> result;
  for (unsigned done = 0; done < count && result; ++done) {
    if (reconnect) result = connection.open();
    if (result) result = connection.fetch();
  }
  return result;
}

// One thread for each connection.
LoadResult<> fetch_on_all(std::vector<Connection>& connections, unsigned count, bool reconnect) {
  std::vector<LoadResult<>> results(connections.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(connections.size());
    for (std::size_t index = 0; index < connections.size(); ++index) {
      threads.emplace_back([&results, &connections, index, count, reconnect] {
        results[index] = fetch_repeatedly(connections[index], count, reconnect);
      });
    }
  }
  for (const auto& result : results) {
    if (!result) return result;
  }
  return {};
}

}  // namespace

LoadResult<TimeSpent> run_workload(const Workload& workload) {
  const auto context = make_client_context(workload.target.ca_file);
  if (!context) return tl::make_unexpected(context.error());
  std::vector<Connection> connections;
  for (unsigned index = 0; index < workload.connections; ++index) {
    const auto opened = connections.emplace_back(workload.target, *context).open();
    if (!opened) return tl::make_unexpected(opened.error());
  }
  const auto warmed = fetch_on_all(connections, workload.warm_up, workload.reconnect);
  if (!warmed) return tl::make_unexpected(warmed.error());

  auto before = read_clocks(workload.watched);
  if (!before) return before;
  const auto fetched = fetch_on_all(connections, workload.requests, workload.reconnect);
  if (!fetched) return tl::make_unexpected(fetched.error());
  auto after = read_clocks(workload.watched);
  if (!after) return after;
  return TimeSpent{after->seconds - before->seconds, after->cpu_seconds - before->cpu_seconds};
}

}  // namespace egressd
