// Matching with `*`. Only the latest star is ever retried, so no pattern takes exponential time.
#pragma once

#include <cstddef>
#include <string_view>

namespace egressd {

// `*` matches any run of bytes, even an empty one. Other bytes are compared by `equal`.
template <typename Equal>
bool matches_wildcard(std::string_view pattern, std::string_view text, Equal equal) {
  std::size_t in_pattern = 0;
  std::size_t in_text = 0;
  std::size_t after_star = 0;  // 0 until a star is seen
  std::size_t star_end = 0;
  while (in_text < text.size()) {
    const bool pattern_remains = in_pattern < pattern.size();
    if (pattern_remains && pattern[in_pattern] == '*') {
      after_star = ++in_pattern;
      if (after_star == pattern.size()) return true;
      star_end = in_text;
    } else if (pattern_remains && equal(pattern[in_pattern], text[in_text])) {
      ++in_pattern;
      ++in_text;
    } else if (after_star != 0) {
      in_pattern = after_star;
      in_text = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

}  // namespace egressd
