// An answer that is for always, as a rule at the end of the sandbox's policy. All that was there
// stays byte for byte.
#pragma once

#include "daemon/keeper/keeper.hpp"

namespace egressd {

Task<bool> can_add_rule(Keeper& keeper, std::string sandbox);

// Ends when the rule is in force, and says where it is. After an error, the policy is as it was.
Task<tl::expected<std::string, std::string>> add_rule(Keeper& keeper, std::string sandbox,
                                                      std::string rule);

}  // namespace egressd
