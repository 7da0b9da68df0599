#include "sandbox/firewall/listing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Lines = std::vector<std::string>;

std::string shown(std::string_view line) { return '`' + printable(line, 400) + '`'; }

// A line that is there twice must be in `others` twice.
Lines without(Lines lines, const Lines& others) {
  for (const std::string& other : others) {
    if (const auto found = std::ranges::find(lines, other); found != lines.end())
      lines.erase(found);
  }
  return lines;
}

Lines line_differences(const Lines& expected, const Lines& live) {
  if (expected == live) return {};
  const Lines missing = without(expected, live);
  const Lines added = without(live, expected);
  if (missing.empty() && added.empty()) {
    const auto [due, found] = std::ranges::mismatch(expected, live);
    return {fmt::format("the rules are reordered: {} comes before {}", shown(*found), shown(*due))};
  }
  if (missing.size() == 1 && added.size() == 1) {
    return {fmt::format("{} is changed to {}", shown(missing.front()), shown(added.front()))};
  }
  Lines differences;
  for (const std::string& line : missing) differences.push_back(shown(line) + " is missing");
  for (const std::string& line : added) {
    const bool is_dormant = line.starts_with("flags") && line.find("dormant") != std::string::npos;
    differences.push_back(is_dormant ? "it is dormant, so none of its rules apply"
                                     : shown(line) + " is added");
  }
  return differences;
}

}  // namespace

TableListing parse_table_listing(std::string_view text) {
  TableListing listing{{"", {}}};
  std::string part;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    const std::string_view words = trim(line);
    if (part.empty() && line.starts_with('\t') && words.ends_with(" {")) {
      part = words.substr(0, words.size() - 2);
      listing.try_emplace(part);
    } else if (line == "\t}") {
      part.clear();
    } else if (!words.empty()) {
      listing[part].emplace_back(words);
    }
  }
  return listing;
}

std::vector<std::string> table_differences(std::string_view table, const TableListing& expected,
                                           const TableListing& live) {
  Lines differences;
  for (const auto& [part, lines] : expected) {
    const auto found = live.find(part);
    if (found == live.end()) {
      differences.push_back(fmt::format("table {}: {} is missing", table, part));
      continue;
    }
    for (const std::string& difference : line_differences(lines, found->second)) {
      differences.push_back(
          fmt::format("table {}{}{}: {}", table, part.empty() ? "" : ", ", part, difference));
    }
  }
  for (const auto& entry : live) {
    if (expected.contains(entry.first)) continue;
    differences.push_back(fmt::format("table {}: {} is added", table, printable(entry.first)));
  }
  return differences;
}

}  // namespace egressd
