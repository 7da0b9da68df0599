#include "audit/audit.hpp"

#include "audit/witness/witness.hpp"
#include "cli/command.hpp"

namespace egressd {

Command audit_command() {
  return {.name = "audit",
          .summary = "Check, from inside a sandbox, that the proxy is the only way out",
          .run_unparsed = [](std::span<const std::string> arguments) {
            return run_audit("egressd audit", arguments);
          }};
}

Command witness_command() {
  return {.name = "witness",
          .summary = "Note, beyond the firewall, what an audit got through",
          .run_unparsed = run_witness};
}

}  // namespace egressd
