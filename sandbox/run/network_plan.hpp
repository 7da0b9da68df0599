// Where egressd listens inside the sandbox. Each host of a tcp rule has an address to itself, since
// a connection such as SSH's names no host in its bytes.
#pragma once

#include <vector>

#include "proxy/host_addresses.hpp"
#include "wire/ip.hpp"

namespace egressd {

class Policy;

struct NetworkPlan {
  HostAddresses host_addresses;
  std::vector<Endpoint> transparent;
};

NetworkPlan plan_network(const Policy& policy);

}  // namespace egressd
