// The input is an origin's HTTP/1 reply, read as one to GET and as one to HEAD.
#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/http.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"

namespace egressd::fuzz {
namespace {

struct ResponseRead {
  std::string_view head;
  ReadBody body;
  std::size_t size = 0;  // of a whole reply

  bool operator==(const ResponseRead&) const = default;
};

ResponseRead read_response(std::string_view bytes, Pace pace, bool answers_head) {
  Arrival arrival(bytes, pace);
  HeadScanner scanner(HeadScanner::Of::response);
  const auto text = read_head(arrival, scanner);
  if (!text) return {.body = {.fault = text.error()}};
  const auto head = parse_response_head(*text, answers_head);
  if (!head) return {.body = {.fault = head.error().cause}};
  ResponseRead read{*text, read_body(arrival, head->body)};
  if (read.body.fault.empty()) read.size = arrival.used();
  return read;
}

}  // namespace

void fuzz_response(std::string_view input) {
  const std::string bytes = with_repeats(input);
  for (const bool answers_head : {false, true}) {
    const ResponseRead read = read_response(bytes, Pace::at_once, answers_head);
    check(read_response(bytes, answers_head ? Pace::uneven : Pace::bytewise, answers_head) == read,
          "splitting changes no reply and no refusal");
    if (!read.body.fault.empty()) continue;
    ResponseHead head = parse_response_head(read.head, answers_head).value();
    check(read.head.size() <= max_response_head_size && head.fields.size() <= max_response_fields,
          "a head is within its limits");
    check(is_field_value(head.reason), "a reason phrase has no control byte");
    check_fields(head.fields);
    const bool is_bare =
        answers_head || head.status < 200 || head.status == 204 || head.status == 304;
    check(!is_bare || read.size == read.head.size(), "a reply that may have no body has none");
    check(head.body.kind != BodySize::Kind::until_close || !head.keep_alive,
          "a connection whose close ends the body is not kept");
    check_forwarded_response(std::move(head), read.body, answers_head);
  }
}

}  // namespace egressd::fuzz
