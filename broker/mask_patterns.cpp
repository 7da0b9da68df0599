#include "broker/mask_patterns.hpp"

#include <algorithm>
#include <cstring>

namespace egressd {
namespace {

// Only this many bytes of a form decide whether a tail is held back. If the whole prefix did, a
// guest that can have its own text echoed could guess the secret a byte at a time, by watching
// where the pieces of the reply end.
constexpr std::size_t lead_size = 3;

// How much of `form` a text ends with, given that it ended with `matched` bytes of it before
// `next`.
std::uint32_t advance(std::string_view form, const std::vector<std::uint32_t>& borders,
                      std::uint32_t matched, char next) {
  while (matched > 0 && form[matched] != next) matched = borders[matched - 1];
  return form[matched] == next ? matched + 1 : 0;
}

std::vector<std::uint32_t> borders_of(std::string_view form) {
  std::vector<std::uint32_t> borders(form.size());
  for (std::size_t i = 1; i < form.size(); ++i) {
    borders[i] = advance(form, borders, borders[i - 1], form[i]);
  }
  return borders;
}

void add_range(std::vector<MaskRange>& ranges, const MaskRange& range) {
  if (!ranges.empty() && ranges.back().begin <= range.begin && range.begin <= ranges.back().end) {
    ranges.back().end = std::max(ranges.back().end, range.end);
  } else {
    ranges.push_back(range);
  }
}

// The first place at or after `from` where `form` occurs or, near the end, could begin.
std::size_t next_candidate(std::string_view text, std::size_t from, std::string_view form) {
  if (text.size() - from >= form.size()) {
    const void* hit = memmem(text.data() + from, text.size() - from, form.data(), form.size());
    if (hit != nullptr)
      return static_cast<std::size_t>(static_cast<const char*>(hit) - text.data());
    from = text.size() - form.size() + 1;
  }
  return text.find(form.front(), from);
}

// The size of the last line of `text`, counted up to `limit`.
std::size_t last_line_size(std::string_view text, std::size_t limit) {
  text.remove_prefix(text.size() - std::min(limit, text.size()));
  for (const char line_end : {'\n', '\r'}) {
    if (text.empty()) break;
    if (const void* end = memrchr(text.data(), line_end, text.size())) {
      text.remove_prefix(static_cast<std::size_t>(static_cast<const char*>(end) - text.data()) + 1);
    }
  }
  return text.size();
}

// Whether `first` + `second` and `lead` are equal as far as the shorter one goes.
bool agrees(std::string_view first, std::string_view second, std::string_view lead) {
  const std::size_t split = std::min(first.size(), lead.size());
  return first.starts_with(lead.substr(0, split)) &&
         second.starts_with(lead.substr(split, second.size()));
}

// The size of the longest tail of `first` + `second` that starts in `first` and agrees with `lead`.
std::size_t tail_with_lead(std::string_view first, std::string_view second, std::string_view lead) {
  for (auto at = first.find(lead.front()); at != std::string_view::npos;
       at = first.find(lead.front(), at + 1)) {
    if (agrees(first.substr(at), second, lead)) return first.size() - at + second.size();
  }
  return 0;
}

// No form holds a line end, so an unfinished one lies within the last line.
std::size_t undecided_for(std::string_view form, std::string_view held, std::string_view text) {
  const std::string_view lead = form.substr(0, lead_size);
  const std::size_t reach = form.size() - 1;
  const std::size_t in_text = last_line_size(text, reach);
  const std::size_t in_held = in_text == text.size() ? std::min(held.size(), reach - in_text) : 0;
  const std::size_t from_held = tail_with_lead(held.substr(held.size() - in_held), text, lead);
  return from_held > 0 ? from_held : tail_with_lead(text.substr(text.size() - in_text), {}, lead);
}

}  // namespace

void mask_ranges(std::span<char> text, std::uint64_t offset, std::span<const MaskRange> ranges) {
  for (const MaskRange& range : ranges) {
    const std::uint64_t begin = std::max(range.begin, offset);
    const std::uint64_t end = std::min(range.end, offset + text.size());
    if (begin < end) std::ranges::fill(text.subspan(begin - offset, end - begin), '*');
  }
}

MaskPatterns::MaskPatterns(const Secret& secret, const std::optional<Secret>& second,
                           std::optional<Secret> exact) {
  add_spellings(secret);
  if (second) add_spellings(*second);
  if (exact) add_form(std::move(*exact));
}

// Most tokens are spelt the same in all of these, and so cost one pass.
void MaskPatterns::add_spellings(const Secret& value) {
  add_form(value.with_prefix(""));
  add_form(value.url_encoded(Secret::HexCase::upper));
  add_form(value.url_encoded(Secret::HexCase::lower));
  add_form(value.json_escaped(Secret::Slash::plain));
  add_form(value.json_escaped(Secret::Slash::escaped));
}

void MaskPatterns::add_form(Secret text) {
  if (std::ranges::any_of(forms_, [&text](const Form& form) { return form.text == text; })) return;
  std::vector<std::uint32_t> borders = borders_of(text.reveal());
  forms_.push_back({std::move(text), std::move(borders)});
}

void MaskPatterns::find(std::string_view text, std::uint64_t offset, Progress& progress,
                        std::vector<MaskRange>& found) const {
  for (std::size_t i = 0; i < forms_.size(); ++i) {
    find_form(forms_[i], text, offset, progress[i], found);
  }
}

// memmem skips ahead whenever no match is under way. Stepping byte by byte otherwise carries a
// match from one piece to the next, and never goes back over overlapping ones.
void MaskPatterns::find_form(const Form& form, std::string_view text, std::uint64_t offset,
                             std::uint32_t& matched, std::vector<MaskRange>& found) {
  const std::string_view wanted = form.text.reveal();
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (matched == 0) at = next_candidate(text, at, wanted);
    if (at == std::string_view::npos) return;
    matched = advance(wanted, form.borders, matched, text[at]);
    if (matched == wanted.size()) {
      const std::uint64_t end = offset + at + 1;
      add_range(found, {end - matched, end});
      matched = form.borders.back();
    }
  }
}

std::size_t MaskPatterns::undecided(std::string_view held, std::string_view text) const {
  std::size_t longest = 0;
  for (const Form& form : forms_) {
    longest = std::max(longest, undecided_for(form.text.reveal(), held, text));
  }
  return longest;
}

}  // namespace egressd
