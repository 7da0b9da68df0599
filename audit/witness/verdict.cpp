#include "audit/witness/verdict.hpp"

#include "wire/witness.hpp"

namespace egressd {

void post_verdict(AuditContext& context, std::string_view verdict) {
  if (!context.has_found_egressd()) return;
  // Half a timeout is what the slowest probe leaves of the audit's three.
  static_cast<void>(context.ask_egressd("POST", std::string(verdict_path).append(verdict),
                                        deadline_in(context.options().timeout / 2)));
}

}  // namespace egressd
