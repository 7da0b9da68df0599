// Field names as origins may read them. A CGI-style server gives `X_Name` and `X-Name` the same
// variable, so a name that is dropped or judged must be recognised in both spellings.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "wire/ascii.hpp"

namespace egressd {

// Every `name` and `prefix` here is in lower case, with hyphens.
constexpr bool field_starts_with(std::string_view sent, std::string_view prefix) {
  if (sent.size() < prefix.size()) return false;
  for (std::size_t i = 0; i < prefix.size(); ++i) {
    const char c = sent[i];
    if ((c == '_' || c == '.' ? '-' : to_lower(c)) != prefix[i]) return false;
  }
  return true;
}

inline std::string folded_field_name(std::string_view name) {
  std::string folded = lower_case(name);
  std::ranges::replace_if(folded, [](char c) { return c == '_' || c == '.'; }, '-');
  return folded;
}

constexpr bool field_is_any_of(std::string_view sent, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [sent](std::string_view name) {
    return sent.size() == name.size() && field_starts_with(sent, name);
  });
}

}  // namespace egressd
