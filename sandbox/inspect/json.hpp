// Statements and reports as JSON of printable ASCII. Only json.cpp knows the library.
#pragma once

#include <string>
#include <string_view>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

// A statement is one line, then one for each sandbox, so that a proxy can write it piecemeal.
std::string statement_line(const Statement& without_sandboxes);
std::string statement_line(const AppliedSandbox& sandbox);
// Throws std::runtime_error.
Statement parse_statement(std::string_view lines);

std::string report_as_json(const Report& report);

}  // namespace egressd::inspect
