// A report for a person: printable ASCII, no line longer than 100 columns, the verdict last. Many
// sandboxes are shown as a table, and many findings of one kind as the first few.
#pragma once

#include <string>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

std::string report_as_text(const Report& report);

}  // namespace egressd::inspect
