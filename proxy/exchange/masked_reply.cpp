#include "proxy/exchange/masked_reply.hpp"

namespace egressd {

MaskedReply::MaskedReply(Downstream& inner, const Secret& secret)
    : WrappedDownstream(inner),
      token_(std::make_shared<const Token>(CredentialSettings(), secret)),
      masker_(token_) {}

void MaskedReply::send_head(const ResponseHead& head) {
  if (is_grpc(head.fields)) masker_ = Masker(token_, MessageEnds(MessageEnds::Framing::grpc));
  inner().send_head(masked(head));
}

void MaskedReply::write_body(std::string_view data) {
  piece_ = data;
  const Masked passed = masker_.feed(piece_);
  if (!passed.earlier.empty()) inner().write_body(passed.earlier);
  inner().write_body(passed.current);
}

void MaskedReply::end_body(const Fields& trailers) {
  inner().write_body(masker_.finish());
  inner().end_body(masked(ResponseHead{.fields = trailers}).fields);
}

ResponseHead MaskedReply::masked(const ResponseHead& head) const {
  std::string text(head.reason);
  for (const Field& field : head.fields) text.append(field.name).append(field.value);
  token_->mask(text);
  ResponseHead copy{.status = head.status,
                    .body = head.body,
                    .described_length = head.described_length,
                    .keep_alive = head.keep_alive,
                    .storage = HeadStorage(text)};
  std::string_view rest = copy.storage.view();
  const auto copy_of = [&rest](std::string_view original) {
    const std::string_view part = rest.substr(0, original.size());
    rest.remove_prefix(part.size());
    return part;
  };
  copy.reason = copy_of(head.reason);
  for (const Field& field : head.fields) {
    copy.fields.push_back({copy_of(field.name), copy_of(field.value)});
  }
  return copy;
}

}  // namespace egressd
