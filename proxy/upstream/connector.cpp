#include "proxy/upstream/connector.hpp"

#include <cerrno>

#include "proxy/io/notice.hpp"
#include "proxy/upstream/dialer.hpp"
#include "proxy/upstream/http1_upstream.hpp"
#include "proxy/upstream/http2_upstream.hpp"

namespace egressd {
namespace {

tl::unexpected<ConnectFailure> failure(Refusal refusal, std::optional<IpAddress> address) {
  return tl::unexpected(ConnectFailure{std::move(refusal), address});
}

Refusal dial_refusal(const Origin& origin, int error) {
  Reason reason = error == ETIMEDOUT ? Reason::upstream_timeout : Reason::upstream_connect;
  if (error == EMFILE || error == ENFILE) reason = Reason::overloaded;
  return {.reason = reason,
          .detail = "Connecting to " + origin.text() + " failed: " + error_text(error) + "."};
}

}  // namespace

Task<tl::expected<std::unique_ptr<Upstream>, ConnectFailure>> Connector::connect(
    AccountId account, const Permit& permit, const OwnAddresses& own, Dialect dialect) {
  const Origin& origin = permit.origin();
  const Clock::time_point deadline = loop_.now() + timeout_;

  const auto answers = co_await resolver_.resolve(account, permit, timeout_);
  if (!answers) co_return failure(answers.error(), std::nullopt);

  const auto vetted = vet_addresses(permit, *answers, own);
  if (!vetted) co_return failure(vetted.error(), answers->front());

  for (bool offers_http2 = dialect == Dialect::http2;; offers_http2 = true) {
    auto dialled = co_await dial(loop_, buffers_, *vetted, deadline - loop_.now());
    if (!dialled) {
      co_return failure(dial_refusal(origin, dialled.error()), vetted->front().endpoint().address);
    }
    Stream& stream = *dialled->stream;
    if (origin.scheme == Scheme::https) {
      const auto secured =
          co_await secure(stream, origin.host, offers_http2, deadline - loop_.now());
      const bool wants_http2 =
          stream.tls_failure().find("no application protocol") != std::string::npos;
      if (!secured && wants_http2 && !offers_http2 && dialect == Dialect::http1) continue;
      if (!secured) co_return failure(secured.error(), dialled->address);
    }
    // In cleartext there is only the guest's word that the origin knows HTTP/2.
    if (origin.scheme == Scheme::http ? offers_http2 : stream.has_chosen_http2()) {
      co_return make_http2_upstream(loop_, buffers_, std::move(dialled->stream), dialled->address);
    }
    co_return make_http1_upstream(std::move(dialled->stream), dialled->address, loop_.now());
  }
}

Task<tl::expected<void, Refusal>> Connector::secure(Stream& stream, const Host& host,
                                                    bool offers_http2, Clock::duration timeout) {
  SslPtr tls = tls_.client_for(host, offers_http2);
  if (!tls) co_return refuse(Reason::internal_error, "TLS could not start: " + openssl_error());
  stream.start_tls(std::move(tls));
  Timer deadline(loop_, stream.activity());
  deadline.set(timeout);
  Io state = stream.handshake();
  while (state == Io::wait && !deadline.expired()) {
    co_await stream.activity().wait();
    state = stream.handshake();
  }
  if (state == Io::done) co_return tl::expected<void, Refusal>();
  const std::string subject = "The TLS handshake with " + host.text();
  if (state == Io::wait) co_return refuse(Reason::upstream_timeout, subject + " took too long.");
  co_return refuse(Reason::upstream_tls,
                   subject + " failed: " + explain_handshake_failure(stream) + ".");
}

}  // namespace egressd
