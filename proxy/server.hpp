// The running proxy. The thread that calls run() accepts connections, answers DNS and serves the
// metrics; each guest's HTTP connection goes to the least busy worker.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "broker/broker.hpp"
#include "certs/authority.hpp"
#include "proxy/configuration.hpp"
#include "proxy/listeners.hpp"
#include "proxy/record/record.hpp"

namespace egressd {

struct ServerOptions {
  std::string sandbox_name = "default";
  RecordObserver observe;
  bool defers_system_roots = false;  // until the first request needs them, for a quick start
};

class Server {
 public:
  // The first three must outlive it. Starts threads, so block signals first. Throws
  // std::runtime_error with the cause and the fix.
  Server(const Configuration& configuration, const Authority& authority, Broker& broker,
         std::vector<Listener> listeners, const ServerOptions& options = {});
  // Cuts what is still open, and writes the rest of the log.
  ~Server();

  EventLoop& loop();
  const Limits& limits() const;

  // Until the drain ends or the loop is stopped.
  void run();

  // Accepts no more guests, and ends run() when their requests have finished or the time is up.
  void begin_drain();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace egressd
