// What a configuration leaves open on purpose, which an operator should know of. None of it fails.
#pragma once

#include <vector>

#include "sandbox/inspect/report.hpp"

namespace egressd::inspect {

std::vector<Finding> judge_openings(const Applied& applied);

}  // namespace egressd::inspect
