// What a configuration's text must pass before the TOML parser sees it. The parser recurses on
// nesting and is quadratic in tables, so both are bounded here, in one pass.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "policy/config/diagnostic.hpp"

namespace egressd {

// Without a UTF-8 BOM, and with LF for each CRLF.
std::string normalize_config_text(std::string_view text);

// Why the bytes as a whole are no configuration: their size or their encoding.
std::optional<std::string> screen_config_bytes(std::string_view bytes);

// The first place in normalized text that is past a limit, or that a word processor has changed.
std::optional<Diagnostic> screen_config_text(std::string_view text);

}  // namespace egressd
