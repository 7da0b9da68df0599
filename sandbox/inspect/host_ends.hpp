// Which of this namespace's interfaces lead into another one. The kernel is asked from this side,
// so nothing that a guest named or configured counts.
#pragma once

#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

tl::expected<std::vector<HostEnd>, std::string> find_host_ends(int network_namespace);

}  // namespace egressd::inspect
