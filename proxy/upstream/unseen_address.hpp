// A connection whose name the upstream proxy resolved has no address that egressd knows. It carries
// the unspecified one, which the gate never lets anything dial.
#pragma once

#include <optional>
#include <string_view>

#include "policy/policy.hpp"

namespace egressd {

inline constexpr IpAddress unseen_address;

inline std::optional<IpAddress> if_seen(const IpAddress& address) {
  return address == unseen_address ? std::nullopt : std::optional(address);
}

// Why the permit's name cannot be left to the proxy, if so. It completes "HOST ...".
std::optional<std::string_view> fault_of_name(const Permit& permit);

// Whether `address` is unseen, under a permit that could have opened such a connection itself.
inline bool passes_unseen(const Permit& permit, const IpAddress& address) {
  return address == unseen_address && !fault_of_name(permit);
}

}  // namespace egressd
