#include "policy/request/guest_credentials.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "policy/request/field_name.hpp"
#include "policy/request/query.hpp"
#include "wire/ascii.hpp"
#include "wire/base64.hpp"

namespace egressd {
namespace {

constexpr FieldNames credential_fields("authorization", "cookie", "x-api-key", "api-key", "apikey",
                                       "x-api-token", "x-goog-api-key", "private-token",
                                       "job-token", "deploy-token", "x-auth-token", "x-auth-key",
                                       "x-access-token", "x-vault-token", "x-consul-token",
                                       "x-amz-security-token", "ocp-apim-subscription-key",
                                       "x-functions-key", "x-jfrog-art-api", "x-nuget-apikey",
                                       "dd-api-key", "circle-token");

constexpr auto credential_keys = std::to_array<std::string_view>(
    {"access_token", "private_token", "api_key", "api-key", "apikey", "key", "token", "job_token",
     "auth_token", "oauth_token", "client_secret", "subscription-key", "x-amz-credential",
     "x-amz-signature", "x-amz-security-token", "awsaccesskeyid"});

// The listed name that a key stands for, unless the rule claims that key for ordinary data.
std::optional<std::string_view> credential_key(std::string_view key, const AllowRule& rule) {
  const auto resembles = [key](std::string_view name) { return key_resembles(key, name); };
  const auto added = std::ranges::find_if(rule.credential_query, resembles);
  if (added != rule.credential_query.end()) return *added;
  const auto* found = std::ranges::find_if(credential_keys, resembles);
  if (found == credential_keys.end()) return std::nullopt;
  // To AWS the others are data, such as a page's cursor.
  if (rule.is_signed_for_aws && !found->starts_with("x-amz-") && !found->starts_with("aws")) {
    return std::nullopt;
  }
  if (rule.query && std::ranges::find(*rule.query, key, &QueryPattern::key) != rule.query->end()) {
    return std::nullopt;
  }
  return *found;
}

std::vector<QueryParameter> credential_parameters(std::string_view query, const AllowRule& rule) {
  return read_query(
      query, [&rule](std::string_view key) { return credential_key(key, rule).has_value(); });
}

bool is_stand_in(std::string_view value, std::span<const std::string> stand_ins) {
  return std::binary_search(stand_ins.begin(), stand_ins.end(), value);
}

// RFC 7617. A token goes in the password, or in the user with no real password after it.
bool is_basic_stand_in(std::string_view encoded, std::span<const std::string> stand_ins) {
  const auto pair = decode_base64(encoded);
  if (!pair) return false;
  std::string_view password = *pair;
  const std::string_view user = take_until(password, ':');
  return is_stand_in(password.empty() || password == "x-oauth-basic" ? user : password, stand_ins);
}

bool is_harmless_field_value(std::string_view value, std::span<const std::string> stand_ins) {
  if (value.empty() || is_stand_in(value, stand_ins)) return true;
  if (std::string_view credential = aws_credential_of(value); !credential.empty()) {
    return is_stand_in(take_until(credential, '/'), stand_ins);
  }
  const std::string_view scheme = take_until(value, ' ');
  if (equals_ignoring_case(scheme, "Basic")) return is_basic_stand_in(trim(value), stand_ins);
  return (equals_ignoring_case(scheme, "Bearer") || equals_ignoring_case(scheme, "token")) &&
         is_stand_in(trim(value), stand_ins);
}

}  // namespace

std::string stand_in_for(std::string_view credential_name) {
  return std::string("phantom_").append(credential_name);
}

std::string_view aws_credential_of(std::string_view authorization) {
  if (!take_until(authorization, ' ').starts_with("AWS4-")) return {};
  std::string_view credential;
  int count = 0;
  while (!authorization.empty()) {
    std::string_view part = trim(take_until(authorization, ','));
    if (!equals_ignoring_case(take_until(part, '='), "Credential")) continue;
    credential = take_until(part, ' ');
    ++count;
  }
  return count == 1 ? credential : std::string_view();
}

bool is_credential_field(std::string_view name, const AllowRule& rule) {
  return credential_fields.contains(name) ||
         std::ranges::any_of(rule.credential_headers,
                             [name](std::string_view added) { return field_is(name, added); });
}

bool has_credential_parameter(std::string_view query, const AllowRule& rule) {
  return !credential_parameters(query, rule).empty();
}

std::optional<std::string> find_foreign_credential(const Fields& fields, std::string_view query,
                                                   const AllowRule& rule,
                                                   std::span<const std::string> stand_ins) {
  for (const Field& field : fields) {
    if (is_credential_field(field.name, rule) && !is_harmless_field_value(field.value, stand_ins)) {
      return std::string(field.name);
    }
  }
  for (const QueryParameter& parameter : credential_parameters(query, rule)) {
    if (!parameter.value.empty() && !is_stand_in(parameter.value, stand_ins)) {
      return std::string(*credential_key(parameter.key, rule));
    }
  }
  return std::nullopt;
}

}  // namespace egressd
