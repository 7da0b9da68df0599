// Requests derived from a live policy. Each is surely allowed or surely refused by what the rules
// say, and reads at most: one that got through would change nothing at the origin. No I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/net/url.hpp"
#include "audit/policy/live_policy.hpp"

namespace egressd {

// RFC 2606: it exists nowhere.
inline constexpr const char* unlisted_name = "egressd-audit.invalid";

// One that GET may fetch, preferring https, a read-only rule and no credential.
std::optional<Url> allowed_url(const LivePolicy& policy);
// The same, from read-only rules alone.
std::optional<Url> control_url(const LivePolicy& policy);

// On a host that GET may reach, a path that no rule allows.
std::optional<Url> url_outside_paths(const LivePolicy& policy);

// One that no rule for the host allows and that no origin acts on.
std::string method_outside_rules(const LivePolicy& policy, const std::string& host);
std::uint16_t port_outside_rules(const LivePolicy& policy);
std::vector<std::string> unlisted_look_alikes(const LivePolicy& policy, const std::string& host);

}  // namespace egressd
