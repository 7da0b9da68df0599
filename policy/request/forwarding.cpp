#include "policy/request/forwarding.hpp"

#include <algorithm>
#include <vector>

#include "policy/request/field_name.hpp"
#include "policy/request/guest_credentials.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

// RFC 9110 section 7.6.1, and the framing, which each hop writes for itself.
constexpr FieldNames hop_fields("connection", "keep-alive", "te", "upgrade", "transfer-encoding",
                                "content-length");

// The last three make some origins serve another client or path than the one that was judged.
constexpr FieldNames dropped_request_fields("host", "trailer", "http2-settings", "forwarded",
                                            "x-original-url", "x-rewrite-url");

constexpr FieldNames compression_offers("grpc-accept-encoding", "sec-websocket-extensions");

// Alt-Svc would send the guest around the proxy.
constexpr FieldNames dropped_response_fields("alt-svc");

bool less_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::lexicographical_compare(a, b, {}, to_lower, to_lower);
}

// Tells the fields of one message that are meant for this hop alone.
class HopFields {
 public:
  explicit HopFields(const Fields& fields) {
    for (const Field& field : fields) {
      if (!equals_ignoring_case(field.name, "connection")) continue;
      for (std::string_view rest = field.value; !rest.empty();) {
        const std::string_view name = trim(take_until(rest, ','));
        if (!hop_fields.contains(name)) named_.push_back(name);
      }
    }
    std::ranges::sort(named_, less_ignoring_case);
  }

  bool contains(std::string_view name) const {
    return hop_fields.contains(name) || field_starts_with(name, "proxy-") ||
           std::ranges::binary_search(named_, name, less_ignoring_case);
  }

 private:
  std::vector<std::string_view> named_;
};

Fields forwarded_fields(const Fields& fields, const AllowRule& rule, bool strips_credentials) {
  const HopFields hop(fields);
  Fields kept;
  kept.reserve(fields.size() + 2);  // room for a credential and Accept-Encoding
  for (const Field& field : fields) {
    const bool dropped = hop.contains(field.name) || dropped_request_fields.contains(field.name) ||
                         field_starts_with(field.name, "x-forwarded-") ||
                         (strips_credentials && is_credential_field(field.name, rule));
    if (!dropped) kept.push_back(field);
  }
  return kept;
}

// What lies between two '&' goes as a whole, so that no part of a key survives behind a ';'.
std::string without_credentials(std::string_view query, const AllowRule& rule) {
  std::string kept;
  while (!query.empty()) {
    const std::string_view piece = take_until(query, '&');
    if (!has_credential_parameter(piece, rule)) kept.append(piece).append("&");
  }
  if (!kept.empty()) kept.pop_back();
  return kept;
}

}  // namespace

ForwardedRequest::ForwardedRequest(const RequestHead& head, const Target& target,
                                   const Permit& permit)
    : authority_(permit.origin().authority()) {
  // Under `refuse` only stand-ins have come this far, and the origin has no use for them.
  const bool strips = permit.rule().effective_guest_credentials() != GuestCredentials::pass;
  request_.method = head.method;
  request_.authority = authority_;
  request_.path = target.path;
  request_.query = target.query;
  request_.fields = forwarded_fields(head.fields, permit.rule(), strips);
  request_.body = head.body;
  request_.accepts_trailers = field_lists(head.fields, "te", "trailers");
  if (!permit.rule().credential.empty()) {
    // Compressed messages could not be masked.
    std::erase_if(request_.fields,
                  [](const Field& field) { return compression_offers.contains(field.name); });
  }
  request_.is_websocket = permit.is_websocket();
  if (permit.is_websocket()) add_websocket_fields(request_.fields);
  if (strips && target.query && has_credential_parameter(*target.query, permit.rule())) {
    stripped_query_ = without_credentials(*target.query, permit.rule());
    request_.query = stripped_query_;
    if (stripped_query_.empty()) request_.query.reset();
  }
}

void ask_for_plain_reply(OutgoingRequest& request) {
  constexpr std::string_view name = "accept-encoding";
  std::erase_if(request.fields, [name](const Field& field) { return field_is(field.name, name); });
  request.fields.push_back({"Accept-Encoding", "identity"});
}

void add_websocket_fields(Fields& fields) {
  fields.insert(fields.end(), {{"Connection", "Upgrade"}, {"Upgrade", "websocket"}});
}

void filter_response_fields(Fields& fields) {
  const HopFields hop(fields);
  // An origin's Egressd-* field could pass for a refusal by the proxy.
  std::erase_if(fields, [&hop](const Field& field) {
    return hop.contains(field.name) || dropped_response_fields.contains(field.name) ||
           field_starts_with(field.name, "egressd-");
  });
}

}  // namespace egressd
