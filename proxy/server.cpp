#include "proxy/server.hpp"

#include <algorithm>

#include "proxy/capacity.hpp"
#include "proxy/downstream/dns_server.hpp"
#include "proxy/downstream/monitor.hpp"
#include "proxy/io/notice.hpp"
#include "proxy/io/socket.hpp"
#include "proxy/worker.hpp"

namespace egressd {
namespace {

constexpr std::chrono::seconds housekeeping_interval{1};
constexpr std::size_t max_monitor_connections = 64;

std::set<std::uint16_t> metrics_ports_of(const std::vector<Listener>& listeners) {
  std::set<std::uint16_t> ports;
  for (const auto& [kind, socket] : listeners) {
    if (kind == Listener::Kind::metrics) ports.insert(local_endpoint(socket.get()).port);
  }
  return ports;
}

std::shared_ptr<const Sandbox> make_sandbox(const Configuration& configuration,
                                            const std::vector<Listener>& listeners,
                                            const ServerOptions& options, Metrics& metrics) {
  const std::string& name = options.sandbox_name;
  return std::make_shared<const Sandbox>(
      Sandbox{.name = name,
              .policy = configuration.policy,
              .digest = configuration.digest,
              .describe = configuration.describe,
              .audit = configuration.audit,
              .metrics_ports = metrics_ports_of(listeners),
              .metrics = std::make_unique<SandboxMetrics>(metrics, name, *configuration.policy),
              .flood_guard = std::make_shared<FloodGuard>(),
              .audit_ledger = std::make_shared<AuditLedger>(),
              .observe = options.observe});
}

OwnAddresses find_own_addresses(const std::vector<Listener>& listeners) {
  auto interfaces = interface_addresses();
  if (!interfaces) throw_errno("cannot read this machine's addresses");
  OwnAddresses own{.interfaces = std::move(*interfaces)};
  for (const Listener& listener : listeners) {
    own.listeners.push_back(local_endpoint(listener.socket.get()));
  }
  return own;
}

}  // namespace

class Server::Parts {
 public:
  Parts(const Configuration& configuration, const Authority& authority, Broker& broker,
        std::vector<Listener> listeners, const ServerOptions& options)
      : limits_(fit_to_machine(configuration.limits)),
        own_addresses_(find_own_addresses(listeners)),
        log_(configuration.log, [this](std::uint64_t n) { metrics_.count_log_failures(n); }),
        guest_tls_(authority),
        origin_tls_(configuration.upstream.ca_file),
        sandbox_(make_sandbox(configuration, listeners, options, metrics_)),
        dns_(sandbox_, configuration.dns_answer, recorder_) {
    if (!options.defers_system_roots) origin_tls_.load_system_roots();
    metrics_.set_ca_expiry(authority.expiry());
    broker.report_fetches([this](const std::string& credential, bool succeeded) {
      metrics_.count_fetch(credential, succeeded);
    });
    const Services services{.limits = limits_,
                            .upstream = configuration.upstream,
                            .ca_pem = authority.certificate_pem(),
                            .guest_tls = guest_tls_,
                            .origin_tls = origin_tls_,
                            .broker = broker,
                            .log = log_};
    while (workers_.size() < limits_.workers) {
      workers_.push_back(std::make_unique<Worker>(services, sandbox_, own_addresses_));
    }
    for (Listener& listener : listeners) start(std::move(listener));
    housekeeping_.set(housekeeping_interval);
  }
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  ~Parts() {
    workers_.clear();
    recorder_.write_merged(*sandbox_);
  }

  EventLoop& loop() { return loop_; }
  const Limits& limits() const { return limits_; }

  void begin_drain() {
    guest_listeners_.cancel();
    drain_.begin();
    for (const auto& worker : workers_) worker->begin_drain();
    drain_end_ = loop_.now() + limits_.drain_timeout;
    check_drain();
  }

 private:
  void start(Listener listener) {
    using Kind = Listener::Kind;
    const Kind kind = listener.kind;
    TaskGroup& group = kind == Kind::proxy || kind == Kind::transparent ? guest_listeners_ : tasks_;
    if (kind == Kind::dns_udp) {
      group.add(dns_.serve_udp(loop_, std::move(listener.socket)));
      return;
    }
    group.add(accept_connections(loop_, std::move(listener.socket),
                                 [this, kind](FileDescriptor socket, const Endpoint& client) {
                                   take(kind, {std::move(socket), client});
                                 }));
  }

  void take(Listener::Kind kind, Accepted accepted) {
    if (kind == Listener::Kind::metrics) {
      // Idle connections must not keep a health check out.
      if (monitors_.size() == max_monitor_connections) monitors_.cancel_oldest();
      monitors_.add(monitor(std::move(accepted)));
      return;
    }
    const bool is_dns = kind == Listener::Kind::dns_tcp;
    accepted.ticket = admission_.admit(accepted.client.address);
    if (!accepted.ticket || (is_dns && accepted.ticket->is_over_cap())) {
      recorder_.record(*sandbox_, {.kind = is_dns ? Record::Kind::dns : Record::Kind::connect,
                                   .id = recorder_.new_id(),
                                   .client = accepted.client,
                                   .reason = Reason::overloaded});
    } else if (is_dns) {
      tasks_.add(answer_dns(std::move(accepted)));
    } else {
      const auto& worker = *std::ranges::min_element(workers_, {}, &Worker::load);
      worker->adopt(std::move(accepted), kind == Listener::Kind::proxy
                                             ? Entrance::Kind::proxy
                                             : Entrance::Kind::transparent);
    }
  }

  Task<> monitor(Accepted accepted) {
    Session session(loop_, buffers_, std::move(accepted.socket), limits_, drain_);
    co_await serve_monitor(session, metrics_, log_);
  }

  Task<> answer_dns(Accepted accepted) {
    Session session(loop_, buffers_, std::move(accepted.socket), limits_, drain_);
    co_await dns_.serve_tcp(session, accepted.client);
  }

  void keep_house() {
    recorder_.write_merged(*sandbox_);
    auto interfaces = interface_addresses();
    if (interfaces && *interfaces != own_addresses_.interfaces) {
      own_addresses_.interfaces = std::move(*interfaces);
      for (const auto& worker : workers_) worker->set_own_addresses(own_addresses_);
    }
    housekeeping_.set(housekeeping_interval);
  }

  void check_drain() {
    if (admission_.is_empty() || loop_.now() >= drain_end_) loop_.stop();
    drain_check_.set(EventLoop::sweep_interval);
  }

  // In the order of their dependencies: each is destroyed before what it uses.
  Limits limits_;
  OwnAddresses own_addresses_;
  Metrics metrics_;
  DecisionLog log_;
  GuestTls guest_tls_;
  OriginTls origin_tls_;
  std::shared_ptr<const Sandbox> sandbox_;
  Admission admission_{limits_.max_connections, limits_.max_connections_per_client, metrics_};
  std::vector<std::unique_ptr<Worker>> workers_;

  EventLoop loop_;
  BufferPool buffers_;
  Drain drain_{loop_};
  Recorder recorder_{log_};
  DnsServer dns_;
  Clock::time_point drain_end_;
  Timer drain_check_{loop_, [this] { check_drain(); }};
  Timer housekeeping_{loop_, [this] { keep_house(); }};
  TaskGroup monitors_{loop_};
  TaskGroup tasks_{loop_};
  TaskGroup guest_listeners_{loop_};
};

Server::Server(const Configuration& configuration, const Authority& authority, Broker& broker,
               std::vector<Listener> listeners, const ServerOptions& options)
    : parts_(std::make_unique<Parts>(configuration, authority, broker, std::move(listeners),
                                     options)) {}

Server::~Server() = default;

EventLoop& Server::loop() { return parts_->loop(); }
const Limits& Server::limits() const { return parts_->limits(); }
void Server::run() { parts_->loop().run(); }
void Server::begin_drain() { parts_->begin_drain(); }

}  // namespace egressd
