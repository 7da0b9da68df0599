// The sockets that a server listens on. They are opened apart from the server, so that they can
// come from another network namespace than the one that it dials from.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "proxy/io/event_loop.hpp"
#include "proxy/io/task.hpp"
#include "proxy/settings.hpp"

namespace egressd {

struct Listener {
  enum class Kind : std::uint8_t { proxy, transparent, dns_tcp, dns_udp, metrics };
  Kind kind;
  FileDescriptor socket;
};

std::string_view listener_name(Listener::Kind kind);

// Throws std::runtime_error with the cause and the fix.
std::vector<Listener> open_listeners(const ListenSettings& settings);

// Calls `on_accept` for each connection, until it is cancelled. While `may_accept` says no, which
// must be brief, connections wait in the kernel.
Task<> accept_connections(EventLoop& loop, FileDescriptor socket,
                          std::function<void(FileDescriptor, const Endpoint&)> on_accept,
                          std::function<bool()> may_accept);

}  // namespace egressd
