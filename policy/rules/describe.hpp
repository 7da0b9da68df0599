// A policy in words and in JSON, for the guest that lives under it. A credential appears by name
// only: neither its value nor its source is known here.
#pragma once

#include <string>
#include <string_view>

#include "policy/policy.hpp"
#include "policy/rules/rule.hpp"

namespace egressd {

inline constexpr int policy_json_version = 1;

// One line of printable ASCII, such as "GET, HEAD https://example.com /docs/**".
std::string describe_rule(const AllowRule& rule);
std::string describe_rule(const DenyRule& rule);
// The first few allow rules of one host, in one line, for a refusal.
std::string describe_allowed(const HostRules& rules, const Host& host);

// Each ends with a newline.
std::string describe_as_text(const Policy& policy, std::string_view sandbox,
                             std::string_view digest);
// `more_members` is JSON that goes at the object's end, each member after a comma.
std::string describe_as_json(const Policy& policy, std::string_view sandbox,
                             std::string_view digest, std::string_view more_members = {});

}  // namespace egressd
