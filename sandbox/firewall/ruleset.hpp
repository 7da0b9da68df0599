// The nftables tables for one interface: a pure function of its plan. They only drop. An accept
// ends these tables' own checks, and the machine's other tables still have their say.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sandbox/firewall/link.hpp"
#include "sandbox/firewall/plan.hpp"

namespace egressd {

struct FirewallChain {
  std::string name;
  std::string hook;  // such as "input priority -150"; empty for a chain that is jumped to
  std::vector<std::string> rules;

  bool operator==(const FirewallChain&) const = default;
};

struct FirewallTable {
  std::string family;
  std::string name;
  std::vector<FirewallChain> chains;

  bool operator==(const FirewallTable&) const = default;
};

inline constexpr std::string_view firewall_table_prefix = "egressd_";
// A chain of the inet table that nothing jumps to. Its comments are the --source and --mac flags.
inline constexpr std::string_view given_chain_name = "given";

std::vector<FirewallTable> firewall_tables(const FirewallPlan& plan);

// For `nft -f`. It adds to the table if that exists.
std::string table_script(const FirewallTable& table);

// Scripts for `nft -f`. Each works whether or not the interface's tables exist.
std::string apply_script(const FirewallPlan& plan);
std::string remove_script(const InterfaceName& name);

}  // namespace egressd
