// What every target uses.
#pragma once

#include <cstddef>
#include <source_location>
#include <string>
#include <string_view>

namespace egressd::fuzz {

// Throws std::logic_error, with the property and the caller's place, unless it holds.
void check(bool holds, std::string_view property,
           std::source_location place = std::source_location::current());

// Past the largest limit on a head.
inline constexpr std::size_t max_repeated_size = std::size_t{72} * 1024;

// Writes out each <<COUNT*TEXT>>, so that a short input can reach a parser's limits.
std::string with_repeats(std::string_view input);

// Whether it is all printable ASCII, or else among `also`.
bool is_printable(std::string_view text, std::string_view also = {});

// False if it may have a BOM, a CR or another encoding already.
bool can_take_bom_and_crlf(std::string_view text);
// As an editor on Windows saves it.
std::string with_bom_and_crlf(std::string_view text);

// Big-endian, in `size` bytes.
std::string number_bytes(std::size_t value, std::size_t size);

}  // namespace egressd::fuzz
