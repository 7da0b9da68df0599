// One thread, its event loop, and the guests' connections that live on it from first byte to last.
// Workers share only what Services holds, and the sandboxes.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "proxy/downstream/guest_tls.hpp"
#include "proxy/downstream/session.hpp"
#include "proxy/exchange/passage.hpp"
#include "proxy/host_addresses.hpp"
#include "proxy/io/task_group.hpp"
#include "proxy/record/recorder.hpp"
#include "proxy/tenancy/admission.hpp"
#include "proxy/upstream/connector.hpp"
#include "proxy/upstream/pool.hpp"

namespace egressd {

class EchoSockets;

// Each is immutable or thread-safe, and outlives the workers.
struct Services {
  const Limits& limits;
  const UpstreamSettings& upstream;
  const HostAddresses& host_addresses;
  const std::string& ca_pem;
  GuestTls& guest_tls;
  const OriginTls& origin_tls;
  DecisionLog& log;
  Metrics& metrics;
  Broker* proxy_login = nullptr;
  Reserves reserves;
  const EchoSockets* echo_sockets = nullptr;
};

// What a worker's connections use. Only its own thread touches it.
struct WorkerState {
  WorkerState(const Services& shared, std::shared_ptr<const Tenancy> current, OwnAddresses own)
      : services(shared), tenancy(std::move(current)), own_addresses(std::move(own)) {}

  Services services;
  std::shared_ptr<const Tenancy> tenancy;
  LinkedList<Passage> passages;  // of the requests that are under way
  OwnAddresses own_addresses;
  EventLoop loop;
  BufferPool buffers;
  Drain drain{loop};
  Recorder recorder{services.log, services.metrics};
  UpstreamPool pool{loop, services.limits.pool_timeout, services.reserves.idle_origins};
  Connector connector{loop,
                      buffers,
                      services.origin_tls,
                      services.upstream,
                      services.limits.connect_timeout,
                      services.proxy_login};
};

// Its methods are thread-safe.
class Worker {
 public:
  Worker(const Services& services, std::shared_ptr<const Tenancy> tenancy, OwnAddresses own);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  // Cuts the connections that are still open, and records their exchanges.
  ~Worker();

  // Runs on the worker's thread what `accept` makes there, until stop_listening().
  void listen(std::function<Task<>(WorkerState&)> accept);
  void stop_listening();
  void adopt(Accepted accepted, Entrance::Kind kind);
  void set_own_addresses(OwnAddresses own);
  // Calls `on_applied`, on the worker's thread, once its requests have been judged again.
  void set_tenancy(std::shared_ptr<const Tenancy> tenancy, std::function<void()> on_applied);
  void drain(DrainStage stage);
  std::size_t load() const { return load_.load(std::memory_order_relaxed); }

 private:
  Task<> serve(std::shared_ptr<Accepted> accepted, Entrance::Kind kind);

  std::atomic<std::size_t> load_ = 0;
  WorkerState state_;
  TaskGroup connections_;
  TaskGroup listeners_;
  std::thread thread_;
};

using Workers = std::vector<std::unique_ptr<Worker>>;

}  // namespace egressd
