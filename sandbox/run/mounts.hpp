// Carries a MountPlan out, in the sandbox's own mount namespace. Nothing here reaches the host's.
#pragma once

#include "sandbox/run/mount_plan.hpp"

namespace egressd {

// `files` and the plan's own are written under /run first. Ends in the working folder. Throws
// std::runtime_error.
void apply_mounts(const MountPlan& plan, const InsideFiles& files);

// For a kernel setting, or a new file. Throws std::runtime_error.
void write_text(const Path& path, std::string_view text);

}  // namespace egressd
