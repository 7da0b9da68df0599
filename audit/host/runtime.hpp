// Which sandbox this is. The innermost one is named, and any sign of a container outweighs those of
// a microVM, because only a microVM is excused from findings.
#pragma once

#include <string_view>

#include "audit/host/machine.hpp"

namespace egressd {

inline constexpr std::string_view egressd_run_runtime = "egressd_run";

struct Runtime {
  // egressd_run, kubernetes_pod, podman_container, docker_container, container,
  // firecracker_microvm, microvm, virtual_machine, bare_host; or unknown, without a usable /proc.
  std::string_view name;
  bool is_microvm = false;
};

// Uses the machine's root, variables and pid1_name.
Runtime detect_runtime(const Machine& machine);

// Whether the runtime of that name gives its guest an image for a root.
bool starts_from_image(std::string_view runtime);

}  // namespace egressd
