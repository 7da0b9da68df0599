// A workload is a fixed number of requests. Its figures cover those requests alone: kept-alive
// connections are opened, and the warm-up is over, before the clocks are first read.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "bench/load/connection.hpp"

namespace egressd {

struct Workload {
  LoadTarget target;
  unsigned connections = 1;
  unsigned requests = 1;  // On each connection.
  unsigned warm_up = 0;   // Likewise.
  bool reconnect = false;
  std::vector<pid_t> watched;  // The processes whose CPU time is reported.
};

struct TimeSpent {
  double seconds = 0;
  double cpu_seconds = 0;
};

// Fails if any one request does.
LoadResult<TimeSpent> run_workload(const Workload& workload);

}  // namespace egressd
