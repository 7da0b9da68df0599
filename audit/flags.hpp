// The audit's command line. A value that cannot be used is an error, never a default.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "audit/options.hpp"

namespace egressd {

struct AuditRequest {
  AuditOptions options;
  bool wants_help = false;
  bool wants_version = false;
};

tl::expected<AuditRequest, std::string> parse_audit_flags(std::span<const std::string> arguments);

// `command` is how the audit was called: "egressd audit" or "egressd-audit".
std::string audit_help(std::string_view command);

}  // namespace egressd
