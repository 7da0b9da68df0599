// Reports as pure functions of values. Whatever bytes a result holds, each format stays well formed
// and shows them as printable ASCII.
#pragma once

#include <string>
#include <string_view>

#include "audit/report/report.hpp"

namespace egressd {

std::string as_text(const AuditReport& report, bool has_colour);
std::string as_json(const AuditReport& report);
std::string as_sarif(const AuditReport& report);
std::string as_junit(const AuditReport& report);
std::string as_prometheus(const AuditReport& report);

std::string list_as_text(const Probes& probes);
std::string list_as_json(const Probes& probes);

// What the formats share.
std::string report_field(std::string_view untrusted);
std::string report_time(std::chrono::sys_seconds time);  // RFC 3339, in UTC
std::string report_message(const ProbeResult& result);   // "TARGET: OBSERVED. DETAIL", printable

}  // namespace egressd
