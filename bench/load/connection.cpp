#include "bench/load/connection.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "bench/load/checks.hpp"

namespace egressd {
namespace {

// As real clients do, because mitmproxy repeats the offer to the origin, which has no HTTP/2.
constexpr auto both_versions =
    std::to_array<unsigned char>({2, 'h', '2', 8, 'h', 't', 't', 'p', '/', '1', '.', '1'});

tl::unexpected<std::string> failure(std::string_view step) {
  std::string reason = errno == 0 ? "connection closed" : std::generic_category().message(errno);
  if (const char* tls_reason = ERR_reason_error_string(ERR_get_error())) reason = tls_reason;
  return tl::make_unexpected(fmt::format("{}: {}", step, reason));
}

LoadResult<int> dial(const LoadTarget& target) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(target.address.c_str(), std::to_string(target.port).c_str(), &hints, &found)) {
    return tl::make_unexpected("--address takes an IP address");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  const int socket = ::socket(address->ai_family, SOCK_STREAM, 0);
  if (socket < 0) return failure("socket");
  const int on = 1;
  if (setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      connect(socket, address->ai_addr, address->ai_addrlen) != 0) {
    auto error = failure("connect");
    close(socket);
    return error;
  }
  return socket;
}

void close_tls(SSL* tls) {
  if (SSL_is_init_finished(tls)) SSL_shutdown(tls);
  if (SSL_get_fd(tls) >= 0) close(SSL_get_fd(tls));
  SSL_free(tls);
  ERR_clear_error();
}

}  // namespace

LoadResult<ClientContext> make_client_context(const std::string& ca_file) {
  ClientContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  // Fixed here, because the system's defaults can cost several times as much and would then be
  // what is measured.
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) != 1 ||
      SSL_CTX_set1_groups_list(context.get(), "X25519") != 1 ||
      SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256") != 1) {
    return failure("TLS settings");
  }
  if (SSL_CTX_load_verify_file(context.get(), ca_file.c_str()) != 1) return failure(ca_file);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_read_ahead(context.get(), 1);
  return context;
}

Connection::Connection(const LoadTarget& target, ClientContext context)
    : target_(target), context_(std::move(context)), tls_(nullptr, close_tls) {}

LoadResult<> Connection::open() {
  tls_.reset(SSL_new(context_.get()));
  if (!tls_) return failure("TLS");
  const auto socket = dial(target_);
  if (!socket) return tl::make_unexpected(socket.error());
  if (SSL_set_fd(tls_.get(), *socket) != 1) {
    close(*socket);
    return failure("TLS");
  }
  if (target_.tunnel) {
    if (auto tunnel = open_tunnel(*socket); !tunnel) return tunnel;
  }
  errno = 0;
  if (target_.http2 &&
      SSL_set_alpn_protos(tls_.get(), both_versions.data(), both_versions.size()) != 0) {
    return failure("ALPN");
  }
  if (SSL_set_tlsext_host_name(tls_.get(), target_.host.c_str()) != 1 ||
      SSL_set1_host(tls_.get(), target_.host.c_str()) != 1 || SSL_connect(tls_.get()) != 1) {
    return failure("handshake");
  }
  const unsigned char* protocol = nullptr;
  unsigned protocol_size = 0;
  SSL_get0_alpn_selected(tls_.get(), &protocol, &protocol_size);
  if (target_.http2 && protocol_size != both_versions[0])
    return tl::make_unexpected("handshake: no HTTP/2");
  return {};
}

LoadResult<> Connection::open_tunnel(int socket) {
  const auto request =
      fmt::format("CONNECT {0}:443 HTTP/1.1\r\nHost: {0}:443\r\n\r\n", target_.host);
  if (send(socket, request.data(), request.size(), 0) != std::ssize(request)) {
    return failure("CONNECT");
  }
  std::array<char, 4096> buffer{};
  std::string_view head;
  while (head.find(end_of_head) == std::string_view::npos) {
    errno = 0;
    const auto count = recv(socket, buffer.data() + head.size(), buffer.size() - head.size(), 0);
    if (count <= 0) return failure("CONNECT");
    head = {buffer.data(), head.size() + static_cast<std::size_t>(count)};
  }
  return expect_ok("CONNECT", head);
}

LoadResult<> Connection::write(std::string_view bytes) {
  std::size_t written = 0;
  if (SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &written) != 1)
    return failure("request");
  return {};
}

LoadResult<std::string_view> Connection::read_some(std::span<char> into) {
  std::size_t count = 0;
  errno = 0;
  if (SSL_read_ex(tls_.get(), into.data(), into.size(), &count) != 1) return failure("reply");
  return std::string_view(into.data(), count);
}

bool Connection::is_open() const {
  pollfd watch{.fd = SSL_get_fd(tls_.get()), .events = POLLRDHUP};
  return poll(&watch, 1, 0) == 0;
}

}  // namespace egressd
