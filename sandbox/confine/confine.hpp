// What the proxy gives up before it reads a byte from a guest. Each function must be called while
// the process has one thread, and throws std::runtime_error.
#pragma once

#include <optional>

#include "sandbox/confine/system_calls.hpp"
#include "sandbox/confine/user.hpp"

namespace egressd {

struct Demotion {
  std::optional<SystemUser> user;
  bool keeps_file_capabilities = false;
};

// No core file, and no debugger or /proc/PID/mem for whoever lacks CAP_SYS_PTRACE.
void hide_memory();

// Changes the user and drops the capabilities.
void demote(const Demotion& demotion);

// The same, and then no_new_privs and the seccomp filter.
void confine_proxy(const Demotion& demotion, ProxyRole role);

}  // namespace egressd
