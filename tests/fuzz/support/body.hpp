// Requests put to a body rule.
#pragma once

#include <string_view>

#include "policy/body/judge.hpp"

namespace egressd::fuzz {

// The verdict on a POST. Checks that gzip does not change it, and that a refusal is fit to send.
BodyVerdict judge_post(const AllowRule& rule, std::string_view path, std::string_view type,
                       std::string_view body);

}  // namespace egressd::fuzz
