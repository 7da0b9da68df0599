// Reads a Link from this process's network namespace, and changes nothing. It asks the kernel, not
// /sys, which may describe another namespace.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "sandbox/firewall/link.hpp"

namespace egressd {

// Absent if no interface has that name. An error if it is one that these rules cannot confine.
tl::expected<std::optional<Link>, std::string> survey_link(const InterfaceName& name);

// The same for each name, from one reading of the kernel's lists.
tl::expected<std::vector<std::optional<Link>>, std::string> survey_links(
    std::span<const InterfaceName> names);

}  // namespace egressd
