// Which of this namespace's interfaces lead into another one. The kernel is asked,
// so nothing that a guest named or configured counts.
#pragma once

#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

tl::expected<std::vector<HostEnd>, std::string> find_host_ends(int network_namespace);

// Of an interface of this namespace. Nothing if it has none, or if that cannot be read.
std::optional<std::string> find_bridge(const std::string& interface);

// That namespace's interfaces which are down and have no end outside it. None if it cannot be
// entered. The caller has one thread.
Names find_idle_interfaces(int network_namespace);

}  // namespace egressd::inspect
