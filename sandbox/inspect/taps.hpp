// The taps that a process holds open, as a VMM does. A descriptor reaches its tap in any namespace,
// and a name may be used in several, so the kernel is asked where each one is.
#pragma once

#include <filesystem>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

// `folder` is the process's in /proc. All of them, but for their bridges, or else an error.
tl::expected<std::vector<Tap>, std::string> find_taps(const std::filesystem::path& folder, int pid);

}  // namespace egressd::inspect
