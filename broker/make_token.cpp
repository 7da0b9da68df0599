#include "broker/make_token.hpp"

#include <fmt/core.h>

#include "broker/sources/json.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Error = tl::unexpected<std::string>;

// An error completes "the source ...".
tl::expected<Secret, std::string> pick_secret(const CredentialSettings& settings,
                                              const Fetched& fetched) {
  const std::string& named = settings.fetching.field;
  if (named.empty() && fetched.usual_field.empty()) return Secret::parse(fetched.text);
  const SecretJson object = parse_object(fetched.text);
  if (object.is_null()) return Error("gave no JSON object to take a field from");
  const SecretText* value = find_text(object, named.empty() ? fetched.usual_field : named);
  if (value == nullptr && named.empty())
    return Error("gave JSON with no token in it. Name its field with `from.field`");
  if (value == nullptr)
    return Error(
        fmt::format("gave JSON with no string `{}`. Correct `from.field`", printable(named)));
  auto secret = Secret::parse(*value);
  if (!secret) return Error("gave a field that " + secret.error());
  return secret;
}

constexpr std::string_view stand_in_fault =
    "holds the guest's stand-in. Start egressd where it holds the real token";

tl::expected<Secret, std::string> take_secret(const CredentialSettings& settings,
                                              const Fetched& fetched) {
  auto secret = pick_secret(settings, fetched);
  if (secret && secret == Secret::parse(settings.stand_in()))
    secret = Error(std::string(stand_in_fault));
  if (secret) return secret;
  const bool is_bare_output = std::holds_alternative<ExecSource>(settings.source) &&
                              settings.fetching.field.empty() && fetched.usual_field.empty();
  return Error(fmt::format("{}{} {}", is_bare_output ? "the output of " : "",
                           describe_credential_source(settings.source), secret.error()));
}

tl::expected<AwsKey, std::string> take_aws_key(const CredentialSettings& settings,
                                               const Fetched& fetched) {
  if (settings.place.sigv4.access_key_id) {
    auto secret = take_secret(settings, fetched);
    if (!secret) return Error(secret.error());
    return assemble_aws_key(settings.place.sigv4, std::move(*secret));
  }
  auto key = parse_aws_key(fetched.text, settings.fetching.field);
  if (key && key->id != settings.stand_in()) return key;
  return Error(fmt::format("{} {}", describe_credential_source(settings.source),
                           key ? stand_in_fault : key.error()));
}

}  // namespace

tl::expected<std::shared_ptr<const Token>, std::string> make_token(
    const CredentialSettings& settings, const Fetched& fetched) {
  if (settings.place.kind == CredentialPlace::Kind::sigv4) {
    auto key = take_aws_key(settings, fetched);
    if (!key) return Error(key.error());
    return std::make_shared<const Token>(settings, std::move(*key));
  }
  const auto secret = take_secret(settings, fetched);
  if (!secret) return Error(secret.error());
  return std::make_shared<const Token>(settings, *secret);
}

std::shared_ptr<const Token> read_local_token(const CredentialSettings& settings) {
  const auto source = as_local(settings.source);
  if (!source) return nullptr;
  auto text = load_text(*source);
  return text ? make_token(settings, {std::move(*text)}).value_or(nullptr) : nullptr;
}

}  // namespace egressd
