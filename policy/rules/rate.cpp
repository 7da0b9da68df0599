#include "policy/rules/rate.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>
#include <utility>

namespace egressd {

bool Rate::is_within(const Rate& other) const {
  if (!period || amount == 0) return amount <= other.amount;
  if (!other.period) return false;
  const auto periods = (*other.period + *period - std::chrono::milliseconds(1)) / *period;
  return amount <= other.amount / static_cast<std::uint64_t>(periods);
}

std::string Rate::text() const {
  if (!period) return fmt::format("{} in all", amount);
  static constexpr auto units = std::to_array<std::pair<std::int64_t, std::string_view>>(
      {{86'400'000, "d"}, {3'600'000, "h"}, {60'000, "min"}, {1'000, "s"}});
  for (const auto& [length, name] : units) {
    if (period->count() == length) return fmt::format("{}/{}", amount, name);
    if (period->count() % length == 0) {
      return fmt::format("{}/{}{}", amount, period->count() / length, name);
    }
  }
  return fmt::format("{}/{}ms", amount, period->count());
}

}  // namespace egressd
