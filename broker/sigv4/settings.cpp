#include "broker/sigv4/settings.hpp"

#include <algorithm>

#include "policy/config/reader.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_scope_name_size = 64;

std::string read_scope_name(const ConfigValue& value) {
  const auto name = value.string();
  if (name && !is_scope_name(*name)) {
    value.error(R"(this is one name, such as "us-east-1" or "s3"; leave it out to allow any)");
  }
  return name.value_or("");
}

std::optional<LocalSource> read_part(const ConfigTable& table, std::string_view key) {
  if (!table[key]) return std::nullopt;
  return read_local_source(table[key], key);
}

}  // namespace

bool is_scope_name(std::string_view text) {
  return !text.empty() && text.size() <= max_scope_name_size &&
         std::ranges::all_of(
             text, [](char c) { return is_alphanumeric(c) || c == '-' || c == '_' || c == '.'; });
}

SigV4Settings read_sigv4_settings(const ConfigTable& table) {
  SigV4Settings settings{.region = read_scope_name(table["region"]),
                         .service = read_scope_name(table["service"]),
                         .access_key_id = read_part(table, "access_key_id"),
                         .session_token = read_part(table, "session_token")};
  if (settings.session_token && !settings.access_key_id) {
    table["session_token"].error("give access_key_id too, or let the source's JSON hold both");
  }
  return settings;
}

}  // namespace egressd
