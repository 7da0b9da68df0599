#include "broker/sigv4/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "policy/request/guest_credentials.hpp"
#include "policy/request/query.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Body = SigningPlan::Body;

constexpr std::string_view payload_field = "x-amz-content-sha256";

// With these in its query, a signature for one request would be a link that works for a week.
constexpr auto presigning_keys = std::to_array<std::string_view>(
    {"x-amz-algorithm", "x-amz-credential", "x-amz-expires", "x-amz-security-token",
     "x-amz-signature", "x-amz-signedheaders", "awsaccesskeyid"});

constexpr auto payload_forms = std::to_array<std::pair<std::string_view, Body>>(
    {{"UNSIGNED-PAYLOAD", Body::unchanged},
     {"STREAMING-UNSIGNED-PAYLOAD-TRAILER", Body::unchanged},
     {"STREAMING-AWS4-HMAC-SHA256-PAYLOAD", Body::signed_chunks},
     {"STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER", Body::signed_chunks_and_trailer}});

tl::unexpected<Refusal> unsignable(std::string detail) {
  return refuse(Reason::unsignable_request, std::move(detail));
}

bool is_presigned(std::string_view query) {
  return !read_query(query, [](std::string_view key) {
            return std::ranges::any_of(
                presigning_keys, [key](std::string_view name) { return key_resembles(key, name); });
          }).empty();
}

bool is_repeated(const Fields& fields, std::string_view name) {
  return std::ranges::count_if(fields, [name](const Field& field) {
           return equals_ignoring_case(field.name, name);
         }) > 1;
}

std::optional<std::string_view> unsupported_form(const Fields& fields, std::string_view query) {
  if (is_presigned(query)) return "A presigned URL cannot be signed; sign in the headers instead.";
  if (is_repeated(fields, "authorization") || is_repeated(fields, payload_field)) {
    return "The request repeats Authorization or x-amz-content-sha256.";
  }
  if (starts_with_ignoring_case(find_field(fields, "content-type").value_or(""),
                                "application/vnd.amazon.eventstream") ||
      find_field(fields, payload_field) == "STREAMING-AWS4-HMAC-SHA256-EVENTS") {
    return "A request whose body is an event stream cannot be signed.";
  }
  if (find_field(fields, "x-amz-s3session-token")) {
    return "An S3 Express session cannot be signed; turn off session authentication in the client.";
  }
  return std::nullopt;
}

struct Scope {
  std::string_view region;
  std::string_view service;
};

// Empty for a request that has no signature of AWS's.
tl::expected<Scope, Refusal> scope_of(std::string_view authorization) {
  if (!starts_with_ignoring_case(authorization, "AWS")) return Scope();
  if (authorization.starts_with("AWS4-ECDSA-")) {
    return unsignable("SigV4a cannot be signed; use a regional endpoint.");
  }
  if (!authorization.starts_with("AWS4-HMAC-SHA256 ")) {
    return unsignable(
        "Only AWS4-HMAC-SHA256 can be signed; set the client to Signature Version 4.");
  }
  std::string_view rest = aws_credential_of(authorization);
  take_until(rest, '/');  // the key's ID
  take_until(rest, '/');  // the guest's date
  const Scope scope{take_until(rest, '/'), take_until(rest, '/')};
  if (!is_scope_name(scope.region) || !is_scope_name(scope.service) || rest != "aws4_request") {
    return unsignable("The Authorization has no Credential=KEY/DATE/REGION/SERVICE/aws4_request.");
  }
  return scope;
}

tl::expected<std::string, Refusal> agree_on(std::string_view what, const std::string& configured,
                                            std::string_view sent) {
  if (configured.empty() && sent.empty()) {
    return unsignable(fmt::format(
        "The request has no signature to take the {0} from, and as.sigv4.{0} is not set.", what));
  }
  if (configured.empty()) return std::string(sent);
  if (sent.empty() || sent == configured) return configured;
  return unsignable(fmt::format("The credential signs only for the {} {}.", what, configured));
}

}  // namespace

bool is_hex_digest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

tl::expected<SigningPlan, Refusal> plan_signing(const SigV4Settings& settings, const Fields& fields,
                                                std::string_view query) {
  if (const auto fault = unsupported_form(fields, query)) return unsignable(std::string(*fault));
  const auto scope = scope_of(find_field(fields, "authorization").value_or(""));
  if (!scope) return tl::unexpected(scope.error());
  auto region = agree_on("region", settings.region, scope->region);
  if (!region) return tl::unexpected(region.error());
  auto service = agree_on("service", settings.service, scope->service);
  if (!service) return tl::unexpected(service.error());

  SigningPlan plan{std::move(*region), std::move(*service), Body::to_hash, ""};
  const auto payload = find_field(fields, payload_field);
  if (!payload) return plan;
  const auto* form = std::ranges::find_if(
      payload_forms, [&payload](const auto& known) { return known.first == *payload; });
  if (form == payload_forms.end() && !is_hex_digest(*payload)) {
    return unsignable("x-amz-content-sha256 is no lower-case SHA-256, nor a form that is known.");
  }
  plan.body = form == payload_forms.end() ? Body::unchanged : form->second;
  plan.payload = *payload;
  return plan;
}

}  // namespace egressd
