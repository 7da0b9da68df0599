#include "broker/sigv4/signature.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
#include <ctime>
#include <new>

#include "broker/sigv4/canonical.hpp"
#include "broker/sigv4/sha256.hpp"
#include "policy/request/field_name.hpp"
#include "wire/base64.hpp"

namespace egressd {
namespace {

constexpr std::size_t digest_size = 32;
constexpr std::string_view hash_of_nothing =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

constexpr FieldNames replaced_fields("authorization", "date", "x-amz-content-sha256", "x-amz-date",
                                     "x-amz-security-token");

SecretText hmac(std::string_view key, std::string_view text) {
  SecretText digest(digest_size, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw std::bad_alloc();
  }
  return digest;
}

std::string format_time(std::chrono::sys_seconds now) {
  const std::time_t seconds = now.time_since_epoch().count();
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

SecretText signing_key_of(const AwsKey& key, std::string_view whole_scope) {
  if (!key.scope.empty()) return SecretText(decode_base64(key.secret.text()).value_or(""));
  SecretText derived = key.secret.with_prefix("AWS4").text();
  while (!whole_scope.empty()) derived = hmac(derived, take_until(whole_scope, '/'));
  return derived;
}

}  // namespace

std::string scope_of(const SigningPlan& plan, std::chrono::sys_seconds time) {
  return fmt::format("{:.8}/{}/{}", format_time(time), plan.region, plan.service);
}

SecretText narrow_to_scope(const AwsKey& key, std::string_view scope) {
  return encode_base64<SecretText>(signing_key_of(key, fmt::format("{}/aws4_request", scope)));
}

AwsSignature::AwsSignature(const AwsKey& key, const SigningPlan& plan, std::chrono::sys_seconds now,
                           OutgoingRequest& request)
    : time_(format_time(now)),
      scope_(scope_of(plan, now) + "/aws4_request"),
      payload_(plan.payload),
      signing_key_(signing_key_of(key, scope_)) {
  // Stores differ on whether a raw + is a space, so it goes as it is signed, as the SDKs send it.
  if (is_s3_service(plan.service))
    request.path = path_ = canonical_path(request.path, plan.service);
  Fields& fields = request.fields;
  std::erase_if(fields, [](const Field& field) { return replaced_fields.contains(field.name); });
  fields.push_back({"X-Amz-Date", time_});
  fields.push_back({"X-Amz-Content-Sha256", payload_});
  if (key.session_token) fields.push_back({"X-Amz-Security-Token", key.session_token->reveal()});

  const CanonicalRequest canonical = canonical_request(request, plan.service, payload_);
  sign("AWS4-HMAC-SHA256", Sha256::of(canonical.text));
  authorization_ = fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                               key.id, scope_, canonical.signed_fields, latest_);
  fields.push_back({"Authorization", authorization_});
}

const std::string& AwsSignature::sign_chunk(std::string_view hash) {
  return sign("AWS4-HMAC-SHA256-PAYLOAD",
              fmt::format("{}\n{}\n{}", latest_, hash_of_nothing, hash));
}

const std::string& AwsSignature::sign_trailer(std::string_view hash) {
  return sign("AWS4-HMAC-SHA256-TRAILER", fmt::format("{}\n{}", latest_, hash));
}

const std::string& AwsSignature::sign(std::string_view algorithm, std::string_view subject) {
  const SecretText digest =
      hmac(signing_key_, fmt::format("{}\n{}\n{}\n{}", algorithm, time_, scope_, subject));
  latest_ = to_hex({reinterpret_cast<const std::uint8_t*>(digest.data()), digest.size()});
  return latest_;
}

}  // namespace egressd
