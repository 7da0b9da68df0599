// The input is what a guest sends on one HTTP/1 connection.
#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/http.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"

namespace egressd::fuzz {
namespace {

struct RequestsRead {
  std::vector<std::string_view> heads;
  std::vector<ReadBody> bodies;
  std::string_view fault;

  bool operator==(const RequestsRead&) const = default;
};

RequestsRead read_requests(std::string_view bytes, Pace pace) {
  Arrival arrival(bytes, pace);
  HeadScanner scanner(HeadScanner::Of::request);
  RequestsRead read;
  while (read.fault.empty() && read.heads.size() < 4) {
    const auto text = read_head(arrival, scanner);
    const auto head = text.and_then([](std::string_view whole) {
      return parse_request_head(whole).map_error([](HeadError error) { return error.cause; });
    });
    if (!head) {
      read.fault = head.error();
      break;
    }
    read.heads.push_back(*text);
    read.fault = read.bodies.emplace_back(read_body(arrival, head->body)).fault;
  }
  return read;
}

}  // namespace

void fuzz_request(std::string_view input) {
  const std::string bytes = with_repeats(input);
  const RequestsRead read = read_requests(bytes, Pace::at_once);
  for (const Pace pace : {Pace::bytewise, Pace::uneven}) {
    check(read_requests(bytes, pace) == read, "splitting changes no request and no refusal");
  }
  for (std::size_t i = 0; i < read.heads.size(); ++i) {
    const RequestHead head = parse_request_head(read.heads[i]).value();
    check(read.heads[i].size() <= max_request_head_size && head.target.size() <= max_target_size &&
              head.fields.size() <= max_request_fields,
          "a head is within its limits");
    check(is_token(head.method), "a method is a token");
    check_fields(head.fields);
    check(
        !find_field(head.fields, "Content-Length") || !find_field(head.fields, "Transfer-Encoding"),
        "a request has one framing");
    if (read.bodies[i].fault.empty()) check_forwarded_request(head, read.bodies[i]);
  }
}

}  // namespace egressd::fuzz
