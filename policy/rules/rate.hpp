// An amount that may be used within any stretch of time of one length.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace egressd {

struct Rate {
  std::uint64_t amount = 0;
  std::optional<std::chrono::milliseconds> period;  // absent: for as long as the proxy runs

  // Such as "600/min" or "1024 in all".
  std::string text() const;
  // Whether all that keeps to this rate surely keeps to the other.
  bool is_within(const Rate& other) const;

  bool operator==(const Rate&) const = default;
};

}  // namespace egressd
