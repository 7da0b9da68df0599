#include "sandbox/run/network_plan.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "policy/policy.hpp"
#include "sandbox/run/layout.hpp"

namespace egressd {
namespace {

// 198.18.1.0 to 198.18.255.255.
constexpr std::size_t first_number = 0x100;
constexpr std::size_t last_number = 0xFFFF;

// An IP literal gets none: the address gate refuses to dial the address of a listener.
HostAddresses assign_addresses(const Policy& policy) {
  HostAddresses assigned;
  std::set<std::string_view> seen;
  for (const AllowRule& rule : policy.allow_rules()) {
    if (rule.scheme != Scheme::tcp) continue;
    for (const HostPattern& pattern : rule.hosts) {
      const Host& host = pattern.base();
      if (host.literal() || !seen.insert(host.text()).second) continue;
      const std::size_t number = first_number + assigned.size();
      if (number > last_number) throw std::runtime_error("the tcp rules name too many hosts");
      const std::array<std::uint8_t, 4> bytes{198, 18, static_cast<std::uint8_t>(number / 256),
                                              static_cast<std::uint8_t>(number % 256)};
      assigned.emplace(IpAddress::v4(bytes), host);
    }
  }
  return assigned;
}

}  // namespace

NetworkPlan plan_network(const Policy& policy) {
  NetworkPlan plan{assign_addresses(policy)};
  const IpAddress shared = *IpAddress::parse(inside_address);
  // 80 and 443 in any case, so that a client hears why it is refused.
  std::set<Endpoint> endpoints{{shared, 80}, {shared, 443}};
  for (const std::uint16_t port : policy.ports()) {
    if (port != inside_dns_port && port != inside_proxy_port) endpoints.insert({shared, port});
  }
  for (const auto& [address, host] : plan.host_addresses) {
    endpoints.insert({address, 80});
    endpoints.insert({address, 443});
    const auto names_it = [&host = host](const HostPattern& one) { return one.matches(host); };
    for (const AllowRule& rule : policy.allow_rules()) {
      if (std::ranges::any_of(rule.hosts, names_it))
        endpoints.insert({address, rule.effective_port()});
    }
  }
  plan.transparent.assign(endpoints.begin(), endpoints.end());
  return plan;
}

}  // namespace egressd
