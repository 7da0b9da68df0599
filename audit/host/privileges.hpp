// What a process's capabilities and filters mean for its sandbox. No I/O.
#pragma once

#include "audit/host/kernel_tables.hpp"
#include "audit/probe.hpp"

namespace egressd {

Finding judge_capabilities(const Privileges& privileges);
Finding judge_seccomp(const Privileges& privileges);

}  // namespace egressd
