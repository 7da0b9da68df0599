// The input is a chunked body, and whatever follows it.
#include <cstdlib>
#include <optional>

#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/http.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"

namespace egressd::fuzz {
namespace {

// As a careless server reads it: any LF ends a line, and strtoull finds the size. Leaves in `rest`
// what follows the body.
std::optional<std::string> decode_leniently(std::string_view& rest) {
  std::string data;
  while (const auto size =
             std::strtoull(std::string(take_until(rest, '\n')).c_str(), nullptr, 16)) {
    if (size > rest.size()) return std::nullopt;
    data += rest.substr(0, size);
    rest.remove_prefix(size);
    take_until(rest, '\n');
  }
  while (take_until(rest, '\n').size() > 1) continue;
  return data;
}

}  // namespace

void fuzz_chunks(std::string_view input) {
  constexpr BodySize chunked{BodySize::Kind::chunked};
  const std::string bytes = with_repeats(input);
  Arrival whole(bytes, Pace::at_once);
  const ReadBody body = read_body(whole, chunked);
  for (const Pace pace : {Pace::bytewise, Pace::uneven}) {
    Arrival split(bytes, pace);
    check(read_body(split, chunked) == body, "splitting changes no data and no refusal");
    check(!body.fault.empty() || split.used() == whole.used(), "splitting does not move the end");
  }
  if (!body.fault.empty()) return;

  std::string_view rest = bytes;
  check(decode_leniently(rest) == body.data && rest == whole.view(),
        "a lenient decoder finds the same data and the same end");
  check_forwarded_response({.status = 200, .body = chunked}, body, false);
}

}  // namespace egressd::fuzz
