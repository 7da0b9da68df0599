#include <algorithm>

#include "wire/ascii.hpp"
#include "wire/http1_parser.hpp"

namespace egressd {
namespace {

using ReplyStep = tl::expected<void, HeadError>;

tl::unexpected<HeadError> bad_head(std::string_view cause, std::string_view field = {}) {
  return tl::unexpected(HeadError{.cause = cause, .field = std::string(field)});
}

class ReplyReader {
 public:
  explicit ReplyReader(ResponseHead& head) : head_(head), rest_(head.storage.view()) {}

  ReplyStep read(bool answers_head_request) {
    if (rest_.starts_with(line_end)) rest_.remove_prefix(line_end.size());
    ReplyStep step = read_status(next_line());
    head_.fields.reserve(16);
    for (std::string_view line = next_line(); step && !line.empty(); line = next_line())
      step = read_field(line);
    for (auto field = head_.fields.begin(); step && field != head_.fields.end(); ++field)
      step = note_framing(*field);
    return step ? choose_framing(answers_head_request) : step;
  }

 private:
  std::string_view next_line() {
    std::string_view line = take_until(rest_, '\n');
    if (line.ends_with('\r')) {
      line.remove_suffix(1);
    } else {
      is_repaired_ = true;
    }
    return line;
  }

  ReplyStep read_status(std::string_view line) {
    const std::string_view version = take_until(line, ' ');
    is_http10_ = version == "HTTP/1.0";
    if (!is_http10_ && version != "HTTP/1.1" && version != "HTTP/2.0")
      return bad_head("the first line is not HTTP/1");
    is_repaired_ = is_repaired_ || version == "HTTP/2.0";
    const std::string_view code = take_until(line, ' ');
    const std::uint64_t status = parse_decimal(code).value_or(0);
    if (code.size() != 3 || status < 100) return bad_head("the status is not 100 to 999");
    head_.status = static_cast<unsigned>(status);
    if (line.find('\r') != npos) return bad_head("the status line has a CR without LF");
    if (is_field_value(line)) head_.reason = line;
    return {};
  }

  ReplyStep read_field(std::string_view line) {
    if (line.front() == ' ' || line.front() == '\t') return unfold(trim(line));
    const std::size_t colon = line.find(':');
    const std::string_view name = trim(line.substr(0, colon));
    if (colon == npos || !is_token(name)) return bad_head("a header's name is not valid");
    is_repaired_ = is_repaired_ || name.size() != colon;
    const std::string_view value = trim(line.substr(colon + 1));
    if (!is_field_value(value)) return bad_head("a header's value is not valid", name);
    head_.fields.emplace_back() = {name, value};
    return {};
  }

  // RFC 9112 section 5.2: the fold becomes spaces.
  ReplyStep unfold(std::string_view more) {
    if (head_.fields.empty()) return bad_head("the first header starts with a space");
    is_repaired_ = true;
    Field& field = head_.fields.back();
    if (!is_field_value(more)) return bad_head("a header's value is not valid", field.name);
    if (field.value.empty()) {
      field.value = more;
    } else if (!more.empty()) {
      const auto gap_start = field.value.end() - head_.storage.view().begin();
      std::fill_n(head_.storage.bytes().begin() + gap_start, more.begin() - field.value.end(), ' ');
      field.value = {field.value.begin(), more.end()};
    }
    return {};
  }

  ReplyStep note_framing(const Field& field) {
    const bool is_length = equals_ignoring_case(field.name, "Content-Length");
    if (!is_length && !equals_ignoring_case(field.name, "Transfer-Encoding")) return {};
    std::string_view rest = field.value;
    do {
      const std::string_view item = trim(take_until(rest, ','));
      if (!(is_length ? note_length(item) : note_coding(item)))
        return bad_head("the framing is unclear", field.name);
      is_repaired_ = is_repaired_ || std::exchange(has_framing_, true);
    } while (!rest.empty());
    return {};
  }

  bool note_length(std::string_view text) {
    const auto length = parse_decimal(text);
    return length && std::exchange(length_, length).value_or(*length) == *length;
  }

  // Clients take chunks apart once, and disagree about a coding that follows them.
  bool note_coding(std::string_view name) {
    if (equals_ignoring_case(name, "chunked")) {
      is_chunked_ = true;
      is_repaired_ = is_repaired_ || is_http10_;
      return true;
    }
    is_repaired_ = true;
    if (!name.empty() && !equals_ignoring_case(name, "identity")) head_.has_transfer_coding = true;
    return name.empty() || (is_token(name) && !is_chunked_);
  }

  // RFC 9112 section 6.3.
  ReplyStep choose_framing(bool answers_head_request) {
    if (length_ && (is_chunked_ || head_.has_transfer_coding))
      return bad_head("there are both Content-Length and Transfer-Encoding");
    head_.keep_alive = !is_repaired_ && !field_lists(head_.fields, "Connection", "close") &&
                       (!is_http10_ || field_lists(head_.fields, "Connection", "keep-alive"));
    if (head_.status < 200 || head_.status == 204) {
      // A server that declares a body here may go on to send it, in place of the next reply.
      head_.keep_alive = head_.keep_alive && !is_chunked_ && length_.value_or(0) == 0;
    } else if (answers_head_request || head_.status == 304) {
      head_.described_length = length_;
    } else if (length_) {
      head_.body = BodySize::of(*length_);
    } else {
      head_.body.kind = is_chunked_ ? BodySize::Kind::chunked : BodySize::Kind::until_close;
      head_.keep_alive = head_.keep_alive && is_chunked_;
    }
    return {};
  }

  ResponseHead& head_;
  std::string_view rest_;
  std::optional<std::uint64_t> length_;
  bool is_http10_ = false;
  bool has_framing_ = false;
  bool is_chunked_ = false;
  bool is_repaired_ = false;
};

}  // namespace

tl::expected<ResponseHead, HeadError> parse_response_head(std::string_view bytes,
                                                          bool answers_head_request) {
  ResponseHead head{.storage = HeadStorage(bytes)};
  if (ReplyStep read = ReplyReader(head).read(answers_head_request); !read)
    return tl::unexpected(std::move(read.error()));
  return head;
}

}  // namespace egressd
