#include "bench/load/checks.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace egressd {

LoadResult<> expect_ok(std::string_view step, std::string_view head) {
  if (head.starts_with("HTTP/1.1 200 ")) return {};
  std::string line(head.substr(0, std::min<std::size_t>(head.find('\r'), 100)));
  std::ranges::replace_if(line, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
  return tl::make_unexpected(fmt::format("{}: expected status 200, got '{}'", step, line));
}

LoadResult<> expect_body_part(const LoadTarget& target, std::uint64_t offset,
                              std::string_view part) {
  if (offset + part.size() > target.body_bytes) {
    return tl::make_unexpected("reply: the body is too long");
  }
  if (offset >= target.body_start.size()) return {};
  const auto wanted = std::string_view(target.body_start).substr(offset, part.size());
  if (part.starts_with(wanted)) return {};
  return tl::make_unexpected(
      fmt::format("reply: the body does not start with '{}'", target.body_start));
}

}  // namespace egressd
