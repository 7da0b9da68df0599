// Findings from what is applied and what runs. Every difference fails, and so does everything that
// could not be read. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

// Without `running`, only the rules are judged, and a finding says so.
std::vector<Finding> judge(const Applied& applied, const std::optional<Running>& running);

std::string_view level_name(Finding::Level level);
bool has_failure(const Report& report);
// "match", "differs" or "not_checked".
std::string_view verdict_of(const Report& report);

// The first few, with commas, or "none".
std::string listed(const Names& names, std::size_t most = 5);
std::string ids_text(const std::set<std::uint32_t>& ids);
// Such as "the command (process 12)".
std::string subject_of(const Process& process);

}  // namespace egressd::inspect
