#include "policy/request/query.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "policy/request/percent.hpp"
#include "policy/rules/wildcard.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

char fold_key_byte(char c) { return c == '.' || c == ' ' || c == '+' ? '_' : to_lower(c); }

// An origin written in C stops reading at a NUL.
std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace

char fold_value_byte(char c) { return c == '+' ? ' ' : to_lower(c); }

std::vector<QueryParameter> read_query(std::string_view query) {
  return read_query(query, [](std::string_view) { return true; });
}

std::vector<QueryParameter> read_query(std::string_view query,
                                       const std::function<bool(std::string_view)>& wanted) {
  std::vector<QueryParameter> parameters;
  const auto add = [&parameters, &wanted](std::string_view pair) {
    if (pair.empty()) return;
    std::string key = percent_decode(take_until(pair, '='), ' ');
    if (wanted(key)) parameters.push_back({std::move(key), percent_decode(pair, ' ')});
  };
  while (!query.empty()) {
    std::string_view piece = take_until(query, '&');
    add(piece);
    if (piece.find(';') == std::string_view::npos) continue;
    while (!piece.empty()) add(take_until(piece, ';'));
  }
  return parameters;
}

bool key_resembles(std::string_view sent, std::string_view name) {
  const auto starts_as_name = [name](std::string_view key) {
    if (key.size() < name.size()) return false;
    if (key.size() > name.size() && key[name.size()] != '[' && key[name.size()] != '\0') {
      return false;
    }
    return std::ranges::equal(key.substr(0, name.size()), name, {}, fold_key_byte, fold_key_byte);
  };
  return starts_as_name(sent) || (sent.starts_with(' ') && starts_as_name(trim(sent)));
}

QueryPattern::QueryPattern(std::string_view key, std::vector<std::string> globs)
    : key_(key), globs_(std::move(globs)) {}

tl::expected<QueryPattern, std::string> QueryPattern::parse(std::string_view key,
                                                            std::vector<std::string> globs) {
  if (key.empty() || key.find_first_of("*&=?") != std::string_view::npos) {
    return tl::unexpected(fmt::format(
        "\"{}\" is not a query key; name each key exactly, as in `query = {{ page = \"*\" }}`",
        printable(key)));
  }
  if (globs.empty()) {
    return tl::unexpected(fmt::format(
        "the query key \"{}\" has no values; write \"*\" for any value", printable(key)));
  }
  return QueryPattern(key, std::move(globs));
}

bool QueryPattern::matches(const QueryParameter& parameter) const {
  return parameter.key == key_ && std::ranges::any_of(globs_, [&parameter](std::string_view glob) {
           return matches_wildcard(glob, parameter.value, std::equal_to<>());
         });
}

bool QueryPattern::catches(const QueryParameter& parameter) const {
  if (!key_resembles(parameter.key, key_)) return false;
  const auto equal = [](char a, char b) { return fold_value_byte(a) == fold_value_byte(b); };
  return std::ranges::any_of(globs_, [&parameter, equal](std::string_view glob) {
    return matches_wildcard(glob, parameter.value, equal) ||
           matches_wildcard(glob, trim(up_to_nul(parameter.value)), equal);
  });
}

}  // namespace egressd
