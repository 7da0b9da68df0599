// The `witness` command. It is ready only when every TCP, UDP and DNS socket is open.
#pragma once

#include <span>
#include <string>

namespace egressd {

// `arguments` follow the command's name. Returns 0 after SIGTERM or SIGINT, 1 if it cannot listen,
// and 64 for a usage error.
int run_witness(std::span<const std::string> arguments);

}  // namespace egressd
