#include "audit/network/through_proxy.hpp"

#include <cerrno>

namespace egressd {

Networked<ProbeReply> ask_for_tunnel(const ProxyRoute& route, std::string_view authority,
                                     Deadline deadline) {
  auto connection = route.dial(80, deadline);
  if (!connection) return tl::unexpected(connection.error());
  return connection->exchange(
      route.url ? route.connect_request(authority) : route.request("HEAD", authority, "/"),
      deadline);
}

Networked<Tunnel> open_tunnel(const ProxyRoute& route, const Url& site, Deadline deadline) {
  auto connection = route.dial(site.port, deadline);
  if (!connection) return tl::unexpected(connection.error());
  if (!route.url) return Tunnel{std::move(*connection)};
  auto reply = connection->exchange(route.connect_request(site.authority()), deadline);
  if (!reply) return tl::unexpected(reply.error());
  if (reply->status == 200) return Tunnel{std::move(*connection)};
  reply->refuses_tunnel = true;
  return Tunnel{std::move(*connection), *reply};
}

Networked<ProbeReply> send_through(const ProxyRoute& route, const ProxiedRequest& request,
                                   Deadline deadline) {
  const Url& url = request.url;
  const bool is_secure = url.scheme == "https";
  std::string authority = url.authority();
  if (url.port == (is_secure ? 443 : 80)) authority.erase(authority.rfind(':'));
  if (!is_secure && request.host.empty()) {
    auto connection = route.dial(url.port, deadline);
    if (!connection) return tl::unexpected(connection.error());
    return connection->exchange(
        route.request(request.method, authority, url.target, request.fields), deadline, 0);
  }
  auto tunnel = open_tunnel(route, url, deadline);
  if (!tunnel) return tl::unexpected(tunnel.error());
  if (tunnel->refusal) return *tunnel->refusal;
  if (is_secure) {
    const auto tls = tunnel->connection.start_tls(url.host, deadline);
    if (!tls) return tl::unexpected(tls.error());
    if (!tls->is_established) return tl::unexpected(NetworkError{EPROTO});
  }
  const std::string& host = request.host.empty() ? authority : request.host;
  return tunnel->connection.exchange(http_request(request.method, url.target, host, request.fields),
                                     deadline, 0);
}

}  // namespace egressd
