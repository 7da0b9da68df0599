// A guest from whose reply one more secret is masked: in heads, the body and trailers.
#pragma once

#include <memory>
#include <string>

#include "broker/masker.hpp"
#include "proxy/exchange/wrapped_downstream.hpp"

namespace egressd {

class MaskedReply final : public WrappedDownstream {
 public:
  MaskedReply(Downstream& inner, const Secret& secret);

  void send_interim(const ResponseHead& head) override { inner().send_interim(masked(head)); }
  void send_head(const ResponseHead& head) override;
  void write_body(std::string_view data) override;
  void end_body(const Fields& trailers) override;

 private:
  ResponseHead masked(const ResponseHead& head) const;

  std::shared_ptr<const Token> token_;  // for no host, so it only masks
  Masker masker_;
  std::string piece_;
};

}  // namespace egressd
