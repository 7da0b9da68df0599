// Flags as Go programs take them: one dash or two, and a value after "=" or in the next word.
// Every word is either understood or an error; none is passed over.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace egressd {

inline constexpr int bad_flag_exit_status = 64;

struct Flag {
  std::string name;        // without dashes
  std::string value_name;  // empty for a switch
  std::string help;
  // Returns what the flag needs instead ("an IP address"), or nothing if it took the value. A
  // switch is handed "true" or "false".
  std::function<std::optional<std::string>(std::string_view value)> take;
};

Flag switch_flag(std::string name, std::string help, bool& target);

// Hands each value to its flag, in order. "-h" stands for "--help". The error is safe for a
// terminal, and holds no URL's password.
tl::expected<void, std::string> read_flags(std::span<const std::string> arguments,
                                           std::span<const Flag> flags);

// One line a flag, for --help.
std::string describe_flags(std::span<const Flag> flags);

// "900ms", "1.5s", "1m30s". Nothing for a negative one, or one of more than a year.
std::optional<std::chrono::nanoseconds> parse_go_duration(std::string_view text);

}  // namespace egressd
