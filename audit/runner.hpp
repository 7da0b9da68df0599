// Runs checks side by side. Every probe gets a result: one that threw, hung or never started is a
// warning.
#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "audit/probe.hpp"
#include "audit/report/report.hpp"

namespace egressd {

inline constexpr int no_report_exit_status = 1;

struct RunLimits {
  std::chrono::milliseconds bound;  // for one check
  std::size_t threads = 256;        // at most; fewer if the system refuses more
};

struct Run {
  std::vector<ProbeResult> results;  // in the probes' order
  // A check is still running. What it refers to must stay, so the process has to end by _Exit.
  bool is_abandoned = false;
};

// With no thread to be had, the checks run on the caller's. Nothing can then give up on one, so an
// overrun ends the process with no_report_exit_status.
Run run_probes(const Probes& probes, RunLimits limits);

// Makes this process's threads small, and returns how many its address space has room for.
std::size_t prepare_threads();

}  // namespace egressd
