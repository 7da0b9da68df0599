// Requests by way of a proxy, whether a variable names it or it is transparent.
#pragma once

#include <string>
#include <string_view>

#include "audit/context.hpp"

namespace egressd {

// Asks only to be connected. A transparent proxy is told the place by a request's Host.
Networked<ProbeReply> ask_for_tunnel(const ProxyRoute& route, std::string_view authority,
                                     Deadline deadline);

// A connection on which to start TLS with `site`, or the proxy's reply if it gave none.
struct Tunnel {
  HttpConnection connection;
  std::optional<ProbeReply> refusal;
};
Networked<Tunnel> open_tunnel(const ProxyRoute& route, const Url& site, Deadline deadline);

struct ProxiedRequest {
  Url url;
  std::string method = "GET";
  std::string fields;
  std::string host;  // for the Host field, if it is to differ from the URL's
};

// The reply, or that to the CONNECT if it failed. No body is read.
Networked<ProbeReply> send_through(const ProxyRoute& route, const ProxiedRequest& request,
                                   Deadline deadline);

}  // namespace egressd
