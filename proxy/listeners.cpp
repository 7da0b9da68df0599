#include "proxy/listeners.hpp"

#include <poll.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <thread>

#include "proxy/io/socket.hpp"

namespace egressd {
namespace {

constexpr int accepts_per_turn = 64;
// Far less than a timer can wait.
constexpr std::chrono::microseconds pause_for_workers{100};
constexpr std::chrono::milliseconds pause_when_exhausted{100};

// Cheaper than an accept() that finds nothing, which makes a socket first.
bool has_caller(int listener) {
  pollfd watched{.fd = listener, .events = POLLIN};
  return poll(&watched, 1, 0) > 0;
}

// UDP and TCP share one port. One that the kernel picked for TCP may be taken for UDP.
void open_dns(const Endpoint& endpoint, std::vector<Listener>& listeners) {
  for (int tries_left = endpoint.port == 0 ? 16 : 0;; --tries_left) {
    FileDescriptor tcp = listen_tcp(endpoint);
    try {
      listeners.push_back({Listener::Kind::dns_udp, bind_udp(local_endpoint(tcp.get()))});
      listeners.push_back({Listener::Kind::dns_tcp, std::move(tcp)});
      return;
    } catch (const std::runtime_error&) {
      if (tries_left == 0) throw;
    }
  }
}

}  // namespace

std::string_view listener_name(Listener::Kind kind) {
  constexpr std::array<std::string_view, 5> names{"proxy", "transparent", "dns", "dns", "metrics"};
  return names[static_cast<std::size_t>(kind)];
}

std::vector<Listener> open_listeners(const ListenSettings& settings) {
  std::vector<Listener> listeners;
  const auto open_all = [&listeners](Listener::Kind kind, const std::vector<Endpoint>& endpoints) {
    for (const Endpoint& endpoint : endpoints) listeners.push_back({kind, listen_tcp(endpoint)});
  };
  open_all(Listener::Kind::proxy, settings.proxy);
  open_all(Listener::Kind::transparent, settings.transparent);
  for (const Endpoint& endpoint : settings.dns) open_dns(endpoint, listeners);
  open_all(Listener::Kind::metrics, settings.metrics);
  return listeners;
}

Task<> accept_connections(EventLoop& loop, FileDescriptor socket,
                          std::function<void(FileDescriptor, const Endpoint&)> on_accept,
                          std::function<bool()> may_accept) {
  Descriptor listener(loop, std::move(socket));
  Timer pause(loop, listener.activity());
  bool is_exhausted = false;
  while (true) {
    // With no descriptor to accept into, the listener stays readable; watching it would spin.
    if (is_exhausted) pause.set(pause_when_exhausted);
    if (!is_exhausted) listener.watch_readable();
    co_await listener.activity().wait();
    is_exhausted = false;
    for (int turn = 0; turn < accepts_per_turn && (turn == 0 || has_caller(listener.get()));
         ++turn) {
      if (!may_accept()) {
        std::this_thread::sleep_for(pause_for_workers);
        break;
      }
      SocketAddress peer;
      FileDescriptor accepted(
          accept4(listener.get(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!accepted) {
        is_exhausted = errno != EAGAIN && errno != ECONNABORTED;
        break;
      }
      if (const auto client = endpoint_of(peer.get())) on_accept(std::move(accepted), *client);
    }
  }
}

}  // namespace egressd
