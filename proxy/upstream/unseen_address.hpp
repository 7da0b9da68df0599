// A connection whose name the upstream proxy resolved has no address that egressd knows. It carries
// the unspecified one, which the gate never lets anything dial.
#pragma once

#include <algorithm>
#include <optional>

#include "policy/policy.hpp"

namespace egressd {

inline constexpr IpAddress unseen_address;

inline std::optional<IpAddress> if_seen(const IpAddress& address) {
  return address == unseen_address ? std::nullopt : std::optional(address);
}

inline bool opens_every_address(const AllowRule& rule) {
  const auto opens_family = [&rule](bool is_v4) {
    return std::ranges::any_of(rule.addresses, [is_v4](const IpRange& range) {
      return range.prefix_length() == 0 && range.first().is_v4() == is_v4;
    });
  };
  return opens_family(true) && opens_family(false);
}

// Whether `address` is unseen, under a rule that asks for no particular ones.
inline bool passes_unseen(const Permit& permit, const IpAddress& address) {
  return address == unseen_address &&
         (permit.rule().addresses.empty() || opens_every_address(permit.rule()));
}

}  // namespace egressd
