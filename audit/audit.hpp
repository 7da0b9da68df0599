// The audit from arguments to exit status, the same in both binaries. It exits 0 only if something
// passed, nothing failed or warned, and the report was written.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace egressd {

// `command` is how it was called, for messages: "egressd audit" or "egressd-audit".
int run_audit(std::string_view command, std::span<const std::string> arguments);

}  // namespace egressd
