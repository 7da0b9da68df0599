// A workload is a fixed number of requests. Its figures cover those requests alone: kept-alive
// connections are opened, and the warm-up is over, before the clocks are first read.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "bench/load/target.hpp"

namespace egressd {

struct Workload {
  LoadTarget target;
  unsigned connections = 1;
  unsigned requests = 1;  // On each connection.
  unsigned warm_up = 0;   // Likewise.
  bool reconnect = false;
  bool hold = false;           // Reconnect, and keep the earlier connections open to the end.
  std::vector<pid_t> watched;  // The processes whose CPU time and memory are reported.
};

struct WorkloadCost {
  std::uint64_t requests = 0;
  double cpu_seconds = 0;
  std::int64_t resident_growth = 0;  // In bytes.
  // Of the time from sending a request to having its whole reply.
  double p50_seconds = 0;
  double p99_seconds = 0;
};

// Fails if any one request does, or if a held connection is closed.
LoadResult<WorkloadCost> run_workload(const Workload& workload);

}  // namespace egressd
