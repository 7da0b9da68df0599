// A sealed guest cannot reach Prometheus, so the audit tells the proxy its verdict. Whether that
// works changes neither the report nor the exit status.
#pragma once

#include <string_view>

#include "audit/context.hpp"

namespace egressd {

// "pass", "warn" or "fail". Sends nothing unless a probe has already found egressd.
void post_verdict(AuditContext& context, std::string_view verdict);

}  // namespace egressd
