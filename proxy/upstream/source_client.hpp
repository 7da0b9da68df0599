// The broker's way to its services. Each call has an event loop of its own, and goes the way of a
// guest's request: the same resolver, the same roots, and an address gate that lets everything
// through but a metadata service.
#pragma once

#include "broker/sources/http_client.hpp"
#include "proxy/settings.hpp"
#include "proxy/upstream/origin_tls.hpp"

namespace egressd {

class SourceClient final : public HttpClient {
 public:
  SourceClient(const OriginTls& tls, UpstreamSettings settings)
      : tls_(tls), settings_(std::move(settings)) {}

  tl::expected<HttpReply, std::string> send(const HttpCall& call,
                                            const Patience& patience) const override;

 private:
  const OriginTls& tls_;
  UpstreamSettings settings_;
};

}  // namespace egressd
