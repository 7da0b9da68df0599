#include "broker/sigv4/key.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "broker/sources/json.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Error = tl::unexpected<std::string>;

constexpr std::size_t max_key_id_size = 128;

bool is_key_id(std::string_view text) {
  return !text.empty() && text.size() <= max_key_id_size && std::ranges::all_of(text, [](char c) {
    return c > ' ' && c <= '~' && c != '/' && c != ',';
  });
}

// Vault writes null or "" for a part that a key lacks.
std::string_view first_text(const SecretJson& object, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const SecretText* text = find_text(object, name);
    if (text != nullptr && !text->empty()) return *text;
  }
  return {};
}

bool has_expired(const SecretJson& object) {
  const SecretJson* value = find_value(object, "Expiration");
  if (value == nullptr || value->is_null()) return false;
  const auto time = find_time(object, "Expiration");
  return !time || *time <= floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

}  // namespace

tl::expected<AwsKey, std::string> parse_aws_key(std::string_view json, std::string_view field) {
  const SecretJson whole = parse_object(json);
  if (whole.is_null()) {
    return Error(
        "gave no JSON object. If it holds the secret key alone, add as.sigv4.access_key_id");
  }
  const SecretJson* object = field.empty() ? &whole : find_value(whole, field);
  if (object == nullptr || !object->is_object()) {
    return Error(
        fmt::format("gave JSON with no object `{}`. Correct `from.field`", printable(field)));
  }
  const std::string_view id = first_text(*object, {"AccessKeyId", "access_key"});
  if (!is_key_id(id)) return Error("gave JSON with no valid `AccessKeyId` or `access_key`");
  auto secret = Secret::parse(first_text(*object, {"SecretAccessKey", "secret_key"}));
  if (!secret) return Error("gave JSON with no valid `SecretAccessKey` or `secret_key`");
  if (has_expired(*object)) return Error("gave a key whose `Expiration` is past or unreadable");

  AwsKey key{std::string(id), std::move(*secret), std::nullopt};
  const std::string_view session =
      first_text(*object, {"SessionToken", "session_token", "security_token"});
  if (session.empty()) return key;
  auto token = Secret::parse(session);
  if (!token) return Error("gave a session token that " + token.error());
  key.session_token = std::move(*token);
  return key;
}

tl::expected<AwsKey, std::string> assemble_aws_key(const SigV4Settings& settings, Secret secret) {
  if (!settings.access_key_id) return Error("as.sigv4.access_key_id is not set");
  const auto id = load_secret(*settings.access_key_id);
  if (!id) return Error(id.error());
  if (!is_key_id(id->text())) {
    return Error(describe_source(*settings.access_key_id) + " holds no access key ID");
  }
  AwsKey key{std::string(id->text()), std::move(secret), std::nullopt};
  if (!settings.session_token) return key;
  auto token = load_secret(*settings.session_token);
  if (!token) return Error(token.error());
  key.session_token = std::move(*token);
  return key;
}

}  // namespace egressd
