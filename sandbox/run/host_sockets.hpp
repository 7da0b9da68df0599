// The host's Unix sockets that have a path. A network namespace does not keep a process from them,
// and one is often a way out: a container engine, an SSH agent, a terminal multiplexer, D-Bus.
#pragma once

#include <set>
#include <span>
#include <string>

#include "sandbox/run/host_files.hpp"

namespace egressd {

// Those that the kernel lists for any network namespace in sight, those that are mounted in, and
// those in or near `folders`. Each path is free of links. The set also holds any folder that hides
// one behind permissions which the caller could change. Throws std::runtime_error if the kernel's
// list cannot be read.
std::set<Path> find_host_sockets(const std::vector<Mount>& mounts, std::span<const Path> folders);

}  // namespace egressd
