// The limits on this process's cgroup, in v1, v2 or a mix of the two. A limit counts only if it was
// read from the group itself or from an ancestor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "audit/host/kernel_tables.hpp"
#include "audit/host/root.hpp"

namespace egressd {

// The tightest limit, or nothing if there is none. The error names what could not be read.
using CgroupLimit = tl::expected<std::optional<std::uint64_t>, std::string>;

struct CgroupLimits {
  CgroupLimit memory;  // bytes
  CgroupLimit pids;
  CgroupLimit cpu;  // thousandths of a CPU
};

// Nothing if /proc/self/cgroup is unreadable or odd.
std::optional<std::vector<CgroupEntry>> read_own_cgroups(const Root& root);

// Whether the memory or pids controller is on a v1 hierarchy, or there is no v2.
bool uses_cgroup_v1(const std::vector<CgroupEntry>& groups);

// The group's folder, if this mount shows it.
std::optional<std::string> cgroup_folder(const MountEntry& mount, const CgroupEntry& group);

CgroupLimits read_cgroup_limits(const Root& root, const std::vector<CgroupEntry>& groups);

}  // namespace egressd
