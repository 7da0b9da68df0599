// A small HTTP/1 and TLS client for probes. It sends the bytes that it is given, and reads a
// bounded reply by its deadline, whatever the peer does.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "audit/net/socket.hpp"

namespace egressd {

struct ProbeReply {
  unsigned status = 0;
  std::map<std::string, std::string, std::less<>> fields;  // by lower-case name
  std::string body;                                        // never to be printed
  bool refuses_tunnel = false;  // it answers a CONNECT, and not the request inside
  bool is_complete = false;     // the body had a length, and all came

  std::string field(std::string_view name) const;
  std::string shown() const;  // "HTTP 403 host_not_allowed", or "HTTP 200, 12 bytes"
};

struct TlsResult {
  bool is_established = false;
  bool got_alert = false;
  // The rest is set when it is established. Validity is left out of trust, and given apart.
  std::optional<std::string> distrust;  // why the roots do not vouch for the server
  std::chrono::sys_seconds valid_from;
  std::chrono::sys_seconds valid_until;
};

class HttpConnection {
 public:
  explicit HttpConnection(ProbeSocket socket);
  HttpConnection(HttpConnection&&) noexcept;
  HttpConnection& operator=(HttpConnection&&) noexcept;
  ~HttpConnection();

  static Networked<HttpConnection> open(const Endpoint& peer, Deadline deadline);

  // Goes on whether or not the server is trusted. `roots` is PEM text.
  Networked<TlsResult> start_tls(const std::string& name, Deadline deadline,
                                 std::string_view roots = {});

  // At most `body_limit` bytes of the body are read.
  Networked<ProbeReply> exchange(std::string_view request, Deadline deadline,
                                 std::size_t body_limit = std::size_t{64} * 1024);

 private:
  class Tls;
  Networked<std::string> receive(Deadline deadline);

  ProbeSocket socket_;
  std::unique_ptr<Tls> tls_;
};

// `fields` is whole lines, each with its CRLF.
std::string http_request(std::string_view method, std::string_view target, std::string_view host,
                         std::string_view fields = {});

// The status line and fields of a whole head. Nothing if it is not HTTP.
std::optional<ProbeReply> parse_reply_head(std::string_view head);

}  // namespace egressd
