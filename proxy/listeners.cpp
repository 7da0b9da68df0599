#include "proxy/listeners.hpp"

#include <poll.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <thread>

#include "proxy/io/socket.hpp"

namespace egressd {
namespace {

constexpr std::size_t accepts_per_turn = 64;
// Far less than a timer can wait.
constexpr std::chrono::microseconds pause_for_workers{100};
constexpr std::chrono::milliseconds pause_when_exhausted{100};

Task<> pause(EventLoop& loop, Clock::duration duration) {
  Signal over(loop);
  Timer timer(loop, over);
  timer.set(duration);
  co_await over.wait();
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

Arrival accept_one(int listener,
                   const std::function<void(FileDescriptor, const Endpoint&)>& on_accept) {
  SocketAddress peer;
  FileDescriptor accepted(accept4(listener, peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted) {
    return errno == EAGAIN || errno == ECONNABORTED ? Arrival::none : Arrival::no_descriptor;
  }
  if (const auto client = endpoint_of(peer.get())) on_accept(std::move(accepted), *client);
  return Arrival::taken;
}

bool has_caller(int listener) {
  pollfd watched{.fd = listener, .events = POLLIN};
  return poll(&watched, 1, 0) > 0;
}

Task<> empty_queue(EventLoop& loop, int listener, const Take& take) {
  std::size_t taken = 0;
  for (bool is_called = true; is_called; is_called = has_caller(listener)) {
    const Arrival arrival = take(listener);
    if (arrival == Arrival::must_wait) std::this_thread::sleep_for(pause_for_workers);
    if (arrival == Arrival::no_descriptor) {
      co_await pause(loop, pause_when_exhausted);
    } else if (arrival != Arrival::taken || ++taken % accepts_per_turn == 0) {
      co_await yield_turn(loop);
    }
  }
}

Task<> accept_connections(EventLoop& loop, FileDescriptor socket, Take take) {
  Descriptor listener(loop, std::move(socket));
  while (true) {
    listener.watch_readable();
    co_await listener.activity().wait();
    co_await empty_queue(loop, listener.get(), take);
  }
}

}  // namespace egressd
