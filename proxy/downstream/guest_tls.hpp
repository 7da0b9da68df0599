// TLS towards guests. A certificate is made and shown only for a host that the connection's owner
// approved; any other hello gets an alert. Any thread may use it.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "certs/leaf_cache.hpp"
#include "policy/request/host.hpp"

namespace egressd {

// From the hello's server name, if it has one, to the host to stand in for; nothing to refuse.
using HostChooser = std::function<std::optional<Host>(std::optional<std::string_view>)>;

class GuestTls {
 public:
  // `authority` must outlive it. Throws std::runtime_error.
  explicit GuestTls(const Authority& authority);
  GuestTls(const GuestTls&) = delete;
  GuestTls& operator=(const GuestTls&) = delete;
  ~GuestTls() = default;

  // `choose` must outlive the connection.
  SslPtr accept(HostChooser& choose);

 private:
  static int on_server_name(SSL* tls, int* alert, void* self);

  LeafCache leaves_;
  SslContextPtr context_;
};

}  // namespace egressd
