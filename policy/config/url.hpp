// A URL that an operator typed, cut into its parts. Nothing here is checked or decoded: that is the
// gate's job.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "policy/request/host.hpp"

namespace egressd {

// Views of the text.
struct TypedUrl {
  Scheme scheme = Scheme::https;  // also when the text names none
  std::string_view authority;
  std::string_view host;  // an IPv6 address keeps its brackets
  std::optional<std::string_view> port;
  std::string_view rest;  // from the first '/', '?' or '#'
};

enum class TcpUrls : std::uint8_t { refused, accepted };

// The error names the fix. A tcp:// URL has a port and no path.
tl::expected<TypedUrl, std::string> split_typed_url(std::string_view text,
                                                    TcpUrls tcp = TcpUrls::refused);

}  // namespace egressd
