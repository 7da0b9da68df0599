#include "policy/presets/catalog.hpp"

#include <fmt/core.h>

#include <string>

#include "wire/ascii.hpp"

namespace egressd {

std::string_view Preset::summary() const {
  std::string_view rest = text;
  return trim(take_until(rest, '\n').substr(1));
}

std::string_view Preset::directive(std::string_view key) const {
  const std::string start = fmt::format("\n#: {} ", key);
  const std::size_t at = text.find(start);
  if (at == std::string_view::npos) return {};
  std::string_view rest = text.substr(at + start.size());
  return take_until(rest, '\n');
}

}  // namespace egressd
