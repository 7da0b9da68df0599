// The address gate. The dialer takes only a VettedAddress, and only this gate makes one, so the
// address that was judged is the address that is dialled.
#pragma once

#include <optional>
#include <span>
#include <tl/expected.hpp>
#include <vector>

#include "policy/policy.hpp"
#include "policy/reason.hpp"
#include "wire/ip.hpp"

namespace egressd {

struct OwnAddresses {
  std::vector<IpAddress> interfaces;
  // One on 0.0.0.0 or :: stands for its port on loopback and on every interface.
  std::vector<Endpoint> listeners;
};

class VettedAddress;

// Also for a pooled connection, before each request that reuses it.
std::optional<VettedAddress> vet_address(const Permit& permit, const IpAddress& address,
                                         const OwnAddresses& own);

// Those that pass, in their order; never empty. The refusal names no address.
tl::expected<std::vector<VettedAddress>, Refusal> vet_addresses(
    const Permit& permit, std::span<const IpAddress> addresses, const OwnAddresses& own);

class VettedAddress {
 public:
  // With the permit's port. An IPv4-mapped address has become its IPv4 address.
  const Endpoint& endpoint() const { return endpoint_; }

 private:
  friend std::optional<VettedAddress> vet_address(const Permit& permit, const IpAddress& address,
                                                  const OwnAddresses& own);
  explicit VettedAddress(const Endpoint& endpoint) : endpoint_(endpoint) {}

  Endpoint endpoint_;
};

// Globally reachable unicast. A mapped, NAT64 or 6to4 address counts as the IPv4 address inside.
bool is_public_address(const IpAddress& address);

// A cloud's metadata service, which no rule can open.
bool is_metadata_address(const IpAddress& address);

}  // namespace egressd
