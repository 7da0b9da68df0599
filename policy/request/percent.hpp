// Percent-encoding (RFC 3986 section 2.1). Decoding never fails: a bad escape stays as it is, and
// a caller that cares asks first.
#pragma once

#include <string>
#include <string_view>

#include "wire/ascii.hpp"

namespace egressd {

constexpr bool starts_with_escape(std::string_view text) {
  return text.size() >= 3 && text[0] == '%' && hex_value(text[1]) >= 0 && hex_value(text[2]) >= 0;
}

// The byte of the escape that `text` starts with.
constexpr char escaped_byte(std::string_view text) {
  return static_cast<char>(hex_value(text[1]) * 16 + hex_value(text[2]));
}

constexpr bool has_bad_escape(std::string_view text) {
  for (std::size_t i = text.find('%'); i != std::string_view::npos; i = text.find('%', i + 1)) {
    if (!starts_with_escape(text.substr(i))) return true;
  }
  return false;
}

// A raw '+' becomes `plus`.
inline std::string percent_decode(std::string_view text, char plus = '+') {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const bool is_escape = starts_with_escape(text);
    const char raw = text.front() == '+' ? plus : text.front();
    out += is_escape ? escaped_byte(text) : raw;
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return out;
}

// Letters, digits, "-._~" and the bytes of `kept` stay as they are.
inline std::string percent_encode(std::string_view text, std::string_view kept = {}) {
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (is_alphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
        kept.find(c) != std::string_view::npos) {
      out += c;
    } else {
      out += {'%', "0123456789ABCDEF"[byte / 16], "0123456789ABCDEF"[byte % 16]};
    }
  }
  return out;
}

}  // namespace egressd
