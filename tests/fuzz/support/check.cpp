#include "tests/fuzz/support/check.hpp"

#include <algorithm>
#include <stdexcept>

#include "wire/ascii.hpp"

namespace egressd::fuzz {

void check(bool holds, std::string_view property, std::source_location place) {
  if (holds) return;
  throw std::logic_error("broken property: " + std::string(property) + " (" + place.file_name() +
                         ":" + std::to_string(place.line()) + ")");
}

std::string with_repeats(std::string_view input) {
  std::string out;
  while (true) {
    const std::size_t open = input.find("<<");
    const std::size_t close = input.find(">>", open);
    if (close == std::string_view::npos) return out.append(input);
    std::string_view text = input.substr(open + 2, close - open - 2);
    const auto count = parse_decimal(take_until(text, '*'));
    out += input.substr(0, count ? open : close + 2);
    for (std::uint64_t left = text.empty() ? 0 : count.value_or(0);
         left > 0 && out.size() < max_repeated_size; --left) {
      out += text;
    }
    input.remove_prefix(close + 2);
  }
}

bool is_printable(std::string_view text, std::string_view also) {
  return std::ranges::all_of(text, [also](char c) {
    return (c >= ' ' && c <= '~') || also.find(c) != std::string_view::npos;
  });
}

bool can_take_bom_and_crlf(std::string_view text) {
  return text.find_first_of(std::string_view("\0\r\xef\xfe\xff", 5)) == std::string_view::npos;
}

std::string with_bom_and_crlf(std::string_view text) {
  std::string out = "\xef\xbb\xbf";
  for (const char c : text) {
    if (c == '\n') out += '\r';
    out += c;
  }
  return out;
}

std::string number_bytes(std::size_t value, std::size_t size) {
  std::string out;
  while (size-- > 0) out += static_cast<char>((value >> (8 * size)) & 0xffU);
  return out;
}

}  // namespace egressd::fuzz
