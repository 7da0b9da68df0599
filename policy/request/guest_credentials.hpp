// Recognises the credentials that a guest may send, in every spelling that an origin might accept.
// With its own key a guest could use an allowed API to carry data to its own account.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "policy/rules/rule.hpp"
#include "wire/http_head.hpp"

namespace egressd {

// What the guest holds in place of the named credential.
std::string stand_in_for(std::string_view credential_name);

// The KEY/DATE/REGION/SERVICE/aws4_request of an AWS Authorization. Empty unless it has exactly
// one.
std::string_view aws_credential_of(std::string_view authorization);

bool is_credential_field(std::string_view name, const AllowRule& rule);

// Whether a query holds a credential key that the rule's `query` does not name.
bool has_credential_parameter(std::string_view query, const AllowRule& rule);

// The name of the first field or query key whose credential is not one of the sorted `stand_ins`.
std::optional<std::string> find_foreign_credential(const Fields& fields, std::string_view query,
                                                   const AllowRule& rule,
                                                   std::span<const std::string> stand_ins);

}  // namespace egressd
