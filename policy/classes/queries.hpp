// The kinds of query that rules tell apart. The first sample is the empty one.
#pragma once

#include "policy/classes/samples.hpp"
#include "policy/policy.hpp"

namespace egressd {

Samples sample_queries(const HostRules& rules, Effort& effort);

}  // namespace egressd
