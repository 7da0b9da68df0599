// [[allow]] and [[deny]] tables, and --allow flags, as rules. Every rule gets a name of its own,
// and a rule may name only a credential whose hosts cover all of the rule's.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "policy/config/reader.hpp"
#include "policy/request/host.hpp"
#include "policy/rules/rule.hpp"

namespace egressd {

struct CredentialScope {
  std::string name;
  std::vector<Host> hosts;
};

using ScopesByName = std::map<std::string_view, const CredentialScope*>;

ScopesByName index_by_name(std::span<const CredentialScope> credentials);

// Null, with an error at `value`, if there is none of that name.
const CredentialScope* find_credential(const ConfigValue& value, std::string_view name,
                                       const ScopesByName& credentials);

// The values of `addresses` and `guest_credentials`.
std::vector<IpRange> read_address_ranges(const ConfigValue& list);
std::optional<GuestCredentials> read_guest_credentials(const ConfigValue& value);

struct Rules {
  std::vector<AllowRule> allow;
  std::vector<DenyRule> deny;
};

// The file's rules, then `extra`, whose names are numbered if taken. They are incomplete, and must
// not be used, if the document then has errors.
Rules read_rules(const ConfigTable& root, std::span<const CredentialScope> credentials,
                 std::vector<AllowRule> extra = {});

// "[METHODS ]URL", such as "docs.example.com" or "GET,POST http://example.com:8080/v1/**". The rule
// has no name yet. The error quotes the flag and names the fix.
tl::expected<AllowRule, std::string> parse_allow_flag(std::string_view flag);

// What an operator should know about a rule that is valid.
std::vector<std::string> warnings_about(const AllowRule& rule);

}  // namespace egressd
