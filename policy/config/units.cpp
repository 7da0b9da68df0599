#include "policy/config/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct Unit {
  std::string_view names;  // separated by spaces
  std::uint64_t factor;
};

constexpr auto size_units = std::to_array<Unit>({
    {"b byte bytes", 1},
    {"kb", 1'000},
    {"mb", 1'000'000},
    {"gb", 1'000'000'000},
    {"tb", 1'000'000'000'000},
    {"kib ki", 1ULL << 10U},
    {"mib mi", 1ULL << 20U},
    {"gib gi", 1ULL << 30U},
    {"tib ti", 1ULL << 40U},
});

constexpr auto duration_units = std::to_array<Unit>({
    {"s sec secs second seconds", 1'000},
    {"ms millisecond milliseconds", 1},
    {"m min mins minute minutes", 60'000},
    {"h hr hrs hour hours", 3'600'000},
    {"d day days", 86'400'000},
});

// A bare number has the first unit.
std::optional<std::uint64_t> factor_of(std::string_view name, std::span<const Unit> units) {
  if (name.empty()) return units.front().factor;
  for (const Unit& unit : units) {
    for (std::string_view names = unit.names; !names.empty();) {
      if (equals_ignoring_case(take_until(names, ' '), name)) return unit.factor;
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> parse_amount(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto factor = factor_of(trim(text.substr(digits)), units);
  std::string_view decimals = text.substr(0, digits);
  const bool has_point = decimals.find('.') != std::string_view::npos;
  const auto whole = parse_decimal(take_until(decimals, '.'));
  constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  if (!factor || !whole || *whole >= most / *factor) return std::nullopt;
  if (!has_point) return *whole * *factor;

  // "1.000" bytes is a thousand to some readers and one to others.
  const auto fraction = parse_decimal(decimals);
  if (!fraction || *factor == 1 || decimals.size() > 6) return std::nullopt;
  std::uint64_t part = *fraction * *factor;
  for (std::size_t i = 0; i < decimals.size(); ++i) part /= 10;
  return (*whole * *factor) + part;
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  return parse_amount(text, size_units);
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGT";
  for (; size >= 1024 && unit[1] != '\0'; ++unit) size /= 1024;
  return fmt::format("{:.1f} {}iB", size, *unit);
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const auto amount = parse_amount(text, duration_units);
  if (!amount) return std::nullopt;
  return std::chrono::milliseconds(static_cast<std::int64_t>(*amount));
}

std::optional<Rate> parse_rate(std::string_view text, Counted counted) {
  std::string spelled = lower_case(text);
  if (const std::size_t word = spelled.find(" per "); word != std::string::npos) {
    spelled.replace(word, 5, "/");
  }
  std::string_view rest = spelled;
  const std::string_view first = trim(take_until(rest, '/'));
  const auto amount = counted == Counted::bytes ? parse_size(first) : parse_decimal(first);
  if (!amount || *amount > std::numeric_limits<std::int64_t>::max()) return std::nullopt;
  if (spelled.find('/') == std::string::npos) return Rate{*amount};
  rest = trim(rest);
  // A period needs its unit: "10/60" could be seconds or minutes.
  if (rest.empty() || !is_lower(rest.back())) return std::nullopt;
  const auto period = parse_duration((is_digit(rest.front()) ? "" : "1") + std::string(rest));
  if (!period || period->count() == 0 || *period > std::chrono::days(30)) return std::nullopt;
  return Rate{*amount, period};
}

}  // namespace egressd
