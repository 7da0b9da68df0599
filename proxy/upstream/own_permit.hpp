// egressd's own connections, to its services and its upstream proxy, pass the address gate too. It
// lets them reach the given ranges, but never a metadata service or egressd itself.
#pragma once

#include <initializer_list>

#include "policy/policy.hpp"

namespace egressd {

class OwnPermit {
 public:
  OwnPermit(const Origin& origin, std::initializer_list<const char*> ranges)
      : policy_(policy_for(origin, ranges)),
        permit_(policy_.decide(RequestHead{.method = "GET"}, {origin, "/"})) {}
  OwnPermit(const OwnPermit&) = delete;
  OwnPermit& operator=(const OwnPermit&) = delete;
  ~OwnPermit() = default;

  const tl::expected<Permit, Refusal>& get() const { return permit_; }

 private:
  static Policy policy_for(const Origin& origin, std::initializer_list<const char*> ranges) {
    AllowRule rule{.hosts = {HostPattern::parse(origin.host.url_text()).value()},
                   .scheme = origin.scheme,
                   .port = origin.port};
    for (const char* range : ranges) rule.addresses.push_back(IpRange::parse(range).value());
    return {{std::move(rule)}, {}};
  }

  Policy policy_;
  tl::expected<Permit, Refusal> permit_;
};

}  // namespace egressd
