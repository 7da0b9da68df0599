// Field names as origins may read them. A CGI-style server gives `X_Name` and `X-Name` the same
// variable, so a name that is dropped or judged must be recognised in both spellings.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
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

constexpr bool field_is(std::string_view sent, std::string_view name) {
  return sent.size() == name.size() && field_starts_with(sent, name);
}

// Each field of each message is looked up in several of these, and most fail by their size alone.
template <std::size_t Count>
class FieldNames {
 public:
  template <typename... Names>
  consteval explicit FieldNames(Names... names) : names_{names...} {
    for (const std::string_view name : names_) sizes_ |= bit_for(name);
  }

  constexpr bool contains(std::string_view sent) const {
    const auto is_sent = [sent](std::string_view name) { return field_is(sent, name); };
    return (sizes_ & bit_for(sent)) != 0 && std::ranges::any_of(names_, is_sent);
  }

 private:
  static constexpr std::uint64_t bit_for(std::string_view name) {
    return std::uint64_t{1} << (name.size() % 64);
  }

  std::array<std::string_view, Count> names_;
  std::uint64_t sizes_ = 0;
};

template <typename... Names>
FieldNames(Names...) -> FieldNames<sizeof...(Names)>;

}  // namespace egressd
