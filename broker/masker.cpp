#include "broker/masker.hpp"

#include <algorithm>
#include <utility>

namespace egressd {

Masker::Masker(std::shared_ptr<const Token> token, std::optional<MessageEnds> messages)
    : token_(std::move(token)), messages_(std::move(messages)) {}

Masked Masker::feed(std::span<char> piece) {
  const std::string_view text(piece.data(), piece.size());
  const MaskPatterns& patterns = token_->patterns();
  patterns.find(text, passed_ + held_.size(), progress_, ranges_);
  const bool is_whole = messages_ && messages_->feed(text);
  const std::size_t decided =
      held_.size() + text.size() - (is_whole ? 0 : patterns.undecided(held_, text));

  const std::string_view earlier = release_held(std::min(decided, held_.size()));
  const std::span<char> current = piece.first(decided - earlier.size());
  held_ += text.substr(current.size());
  mask_ranges(current, passed_, ranges_);
  passed_ += current.size();
  std::erase_if(ranges_, [this](const MaskRange& range) { return range.end <= passed_; });
  return {earlier, text.substr(0, current.size())};
}

std::string_view Masker::finish() {
  progress_ = {};
  return release_held(held_.size());
}

std::string_view Masker::release_held(std::size_t count) {
  if (count == 0) return {};
  released_.assign(held_, 0, count);
  held_.erase(0, count);
  mask_ranges(released_, passed_, ranges_);
  passed_ += count;
  return released_;
}

}  // namespace egressd
