// Sizes, durations and rates as people write them. What could mean two amounts does not parse.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policy/rules/rate.hpp"

namespace egressd {

inline constexpr std::string_view size_forms =
    R"(a number of bytes, or a size such as "512KiB", "10MiB" or "10 MB")";

// "1024", "10 MB" (powers of 1000), "1.5MiB" (powers of 1024). Not "10M" or "1,024".
std::optional<std::uint64_t> parse_size(std::string_view text);

// Rounded, such as "1.5 MiB".
std::string size_text(std::uint64_t bytes);

// "30" (seconds), "500ms", "1.5s", "10 min", "2h", "1d".
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

enum class Counted : std::uint8_t { requests, bytes };

// "600/min", "10 per 5s", "50MiB/h", or a bare amount, which is a total. A period is from 1 ms to
// 30 days.
std::optional<Rate> parse_rate(std::string_view text, Counted counted);

}  // namespace egressd
