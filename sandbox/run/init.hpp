// The sandbox's first process. It confines itself, starts the command only when egressd says so,
// and ends when the command or egressd does, which makes the kernel kill all that is left inside.
// It is forked before any secret file is read or any key is made, and wipes the environment it
// inherited.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "sandbox/run/mount_plan.hpp"
#include "sandbox/run/network_plan.hpp"

namespace egressd {

// egressd passes these on to the command.
inline constexpr std::initializer_list<int> relayed_signals{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                                            SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP,
                                                            SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH};

struct Confinement {
  uid_t user = 0;
  gid_t group = 0;
  MountPlan mounts;
  NetworkPlan network;
  bool allows_namespaces = false;
};

[[noreturn]] void run_init(int channel, const Confinement& confinement,
                           const std::vector<std::string>& command, const sigset_t& callers_mask);

// So that a pipe's other end sees the command close it.
void release_standard_streams();

}  // namespace egressd
