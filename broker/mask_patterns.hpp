// The spellings of a secret that are looked for in replies. Every occurrence is found, overlapping
// ones too, in time linear in the text. Immutable, so any thread may use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "broker/secret.hpp"

namespace egressd {

// The bytes [begin, end) of a stream.
struct MaskRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

// Overwrites with '*' what `ranges` cover of `text`, which stands at `offset` in the stream.
void mask_ranges(std::span<char> text, std::uint64_t offset, std::span<const MaskRange> ranges);

class MaskPatterns {
 public:
  static constexpr std::size_t max_forms = 11;  // five spellings of two values, and one more

  // For each form, how much of it the stream so far ends with.
  using Progress = std::array<std::uint32_t, max_forms>;

  // `second` is the base64 text of a Basic credential, or an AWS session token. `exact` is looked
  // for only as it is.
  MaskPatterns(const Secret& secret, const std::optional<Secret>& second,
               std::optional<Secret> exact = std::nullopt);

  // Appends the occurrences that end within `text`, which stands at `offset` in the stream.
  void find(std::string_view text, std::uint64_t offset, Progress& progress,
            std::vector<MaskRange>& found) const;

  // How many final bytes of `held` + `text` may be the start of an occurrence. `held` is what the
  // previous call counted.
  std::size_t undecided(std::string_view held, std::string_view text) const;

 private:
  struct Form {
    Secret text;
    std::vector<std::uint32_t> borders;  // Knuth-Morris-Pratt's table
  };

  void add_spellings(const Secret& value);
  void add_form(Secret text);
  static void find_form(const Form& form, std::string_view text, std::uint64_t offset,
                        std::uint32_t& matched, std::vector<MaskRange>& found);

  std::vector<Form> forms_;
};

}  // namespace egressd
