// What makes a reply acceptable.
#pragma once

#include <cstdint>
#include <string_view>

#include "bench/load/target.hpp"

namespace egressd {

constexpr std::string_view end_of_head = "\r\n\r\n";

// `head` is HTTP/1.1's. `step` starts the message.
LoadResult<> expect_ok(std::string_view step, std::string_view head);

// Whether `part` may stand at `offset` of the body.
LoadResult<> expect_body_part(const LoadTarget& target, std::uint64_t offset,
                              std::string_view part);

}  // namespace egressd
