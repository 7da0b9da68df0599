// A path as origins may read it. Origins disagree about %2F, ;x, // and /./, so a path has a
// literal and a loose reading, and neither is ever forwarded. A CanonicalPath has no `..` segment
// in any spelling.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "policy/reason.hpp"

namespace egressd {

enum class Reading : std::uint8_t {
  // Split on '/', then decoded.
  literal,
  // Also split on %2F and %5C, cut at ';' or %3B, and without empty and "." segments.
  loose,
  // The loose reading of a rule with `encoded_slash`: %2F does not split.
  loose_keeping_slash,
};

// The loose steps, as bits: each is something that only some origins do to a path.
inline constexpr unsigned splits_on_slash = 1U << 0U;
inline constexpr unsigned splits_on_backslash = 1U << 1U;
inline constexpr unsigned cuts_at_semicolon = 1U << 2U;
inline constexpr unsigned cuts_at_encoded_semicolon = 1U << 3U;
inline constexpr unsigned drops_empty_segment = 1U << 4U;
inline constexpr unsigned drops_dot_segment = 1U << 5U;

// Stands for a decoded %2F inside a segment. No path can hold this byte itself.
inline constexpr char slash_in_segment = '\x01';

class CanonicalPath {
 public:
  // The result may point into `raw`.
  static tl::expected<CanonicalPath, Refusal> parse(std::string_view raw);

  // Each decoded segment with a '/' before it. The loose reading of "/" is therefore empty.
  std::string_view read(Reading reading) const;

  // Whether an origin that applies only some of the loose steps could find a third reading.
  bool has_further_readings() const { return has_further_readings_; }

 private:
  explicit CanonicalPath(std::string_view raw) : raw_(raw) {}

  std::string_view raw_;
  // Most paths read as they are written. For those the strings stay empty.
  std::string literal_;
  std::string loose_;
  std::string loose_keeping_slash_;
  bool has_further_readings_ = false;
};

}  // namespace egressd
