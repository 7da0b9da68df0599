#include "policy/request/path.hpp"

#include <algorithm>
#include <bit>

#include "policy/request/percent.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

bool is_forbidden_raw(char c) { return c <= ' ' || c > '~' || c == '#' || c == '\\'; }

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == '\x7f'; }

// Whether there is nothing to refuse, decode, cut or drop, apart from one trailing slash.
bool reads_as_written(std::string_view raw) {
  for (std::size_t i = 1; i < raw.size(); ++i) {
    const char c = raw[i];
    if (is_forbidden_raw(c) || c == '%' || c == ';') return false;
    if (raw[i - 1] == '/' && (c == '/' || c == '.')) return false;
  }
  return true;
}

// A lenient decoder reads C0 AE as '.', and C0 AF as '/'.
bool has_overlong_utf8(std::string_view decoded) {
  for (std::size_t i = 0; i < decoded.size(); ++i) {
    const auto lead = static_cast<unsigned char>(decoded[i]);
    if (lead == 0xc0 || lead == 0xc1) return true;
    const auto next = static_cast<unsigned char>(i + 1 < decoded.size() ? decoded[i + 1] : '\0');
    if (next < 0x80) continue;
    if ((lead == 0xe0 && next < 0xa0) || (lead == 0xf0 && next < 0x90) ||
        (lead == 0xf8 && next < 0x88) || (lead == 0xfc && next < 0x84)) {
      return true;
    }
  }
  return false;
}

bool has_parent_segment(std::string_view decoded) {
  for (std::size_t i = decoded.find("..", 1); i != std::string_view::npos;
       i = decoded.find("..", i + 1)) {
    const char before = decoded[i - 1];
    const char after = i + 2 < decoded.size() ? decoded[i + 2] : '/';
    if ((before == '/' || before == '\\') && (after == '/' || after == '\\' || after == ';')) {
      return true;
    }
  }
  return false;
}

tl::expected<void, Refusal> check_spelling(std::string_view raw) {
  if (std::ranges::any_of(raw, is_forbidden_raw)) {
    return refuse(Reason::malformed_request,
                  "The path has a '#', a backslash, a space or a byte outside ASCII that is not "
                  "percent-encoded.");
  }
  if (has_bad_escape(raw)) {
    return refuse(Reason::malformed_request,
                  "The path has a '%' without two hexadecimal digits after it.");
  }
  const std::string decoded = percent_decode(raw);
  if (std::ranges::any_of(decoded, is_control)) {
    return refuse(Reason::malformed_request, "The path has an encoded control byte.");
  }
  if (has_overlong_utf8(decoded)) {
    return refuse(Reason::malformed_request, "The path has overlong UTF-8.");
  }
  // A second decoding keeps every `..` segment of the first, and shows those encoded twice.
  if (has_parent_segment(percent_decode(decoded))) {
    return refuse(Reason::ambiguous_path, "The path has a '..' segment.");
  }
  return {};
}

std::string read_literally(std::string_view raw, unsigned& steps) {
  std::string out;
  out.reserve(raw.size());
  while (!raw.empty()) {
    const bool is_escape = raw.front() == '%';
    const char c = is_escape ? escaped_byte(raw) : raw.front();
    raw.remove_prefix(is_escape ? 3 : 1);
    if (c == '\\') steps |= splits_on_backslash;
    if (c == ';') steps |= is_escape ? cuts_at_encoded_semicolon : cuts_at_semicolon;
    if (c == '/' && is_escape) steps |= splits_on_slash;
    out += c == '/' && is_escape ? slash_in_segment : c;
  }
  return out;
}

std::string read_loosely(std::string_view literal, Reading reading, unsigned& steps) {
  const auto splits = [reading](char c) {
    return c == '/' || c == '\\' || (c == slash_in_segment && reading == Reading::loose);
  };
  std::string out;
  out.reserve(literal.size());
  while (!literal.empty()) {
    literal.remove_prefix(1);
    const std::string_view whole(literal.begin(), std::ranges::find_if(literal, splits));
    literal.remove_prefix(whole.size());
    const std::string_view segment = whole.substr(0, whole.find(';'));
    if (segment == ".") {
      steps |= drops_dot_segment;
    } else if (!segment.empty()) {
      out.append("/").append(segment);
    } else if (!literal.empty()) {
      steps |= drops_empty_segment;
    }
  }
  return out;
}

}  // namespace

tl::expected<CanonicalPath, Refusal> CanonicalPath::parse(std::string_view raw) {
  if (!raw.starts_with('/')) {
    return refuse(Reason::malformed_request, "The path does not start with '/'.");
  }
  CanonicalPath path(raw);
  if (reads_as_written(raw)) return path;
  if (auto checked = check_spelling(raw); !checked) {
    return tl::unexpected(std::move(checked.error()));
  }
  unsigned steps = 0;
  path.literal_ = read_literally(raw, steps);
  path.loose_ = read_loosely(path.literal_, Reading::loose, steps);
  path.loose_keeping_slash_ = read_loosely(path.literal_, Reading::loose_keeping_slash, steps);
  // A URL parser takes what follows a leading "//" for a host.
  path.has_further_readings_ = raw.starts_with("//") || std::popcount(steps) > 1;
  return path;
}

std::string_view CanonicalPath::read(Reading reading) const {
  if (literal_.empty()) {
    const bool drops_slash = reading != Reading::literal && raw_.ends_with('/');
    return drops_slash ? raw_.substr(0, raw_.size() - 1) : raw_;
  }
  if (reading == Reading::literal) return literal_;
  return reading == Reading::loose ? loose_ : loose_keeping_slash_;
}

}  // namespace egressd
