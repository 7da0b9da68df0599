#include "daemon/proxy/server.hpp"

#include <malloc.h>
#include <openssl/x509.h>

#include "certs/der.hpp"
#include "daemon/machine.hpp"
#include "daemon/proxy/monitor.hpp"
#include "os/io/socket.hpp"
#include "os/notice.hpp"

namespace egressd {
namespace {

constexpr std::chrono::seconds housekeeping_interval{1};
constexpr std::size_t max_monitor_connections = 64;
// Busy clients leave with their next reply, and closing an idle connection would race with them.
constexpr std::chrono::seconds notice_of_retirement{2};

UpstreamSettings upstream_of(const message::Start& start) {
  UpstreamSettings upstream{.resolvers = start.resolvers};
  if (!start.parent) return upstream;
  const auto& [origin, exceptions, resolves_names, login] = *start.parent;
  ParentProxy parent{origin, std::nullopt, exceptions, resolves_names};
  if (login) parent.login = CredentialSettings{.name = login->name};
  upstream.proxy = std::make_shared<ParentProxy>(std::move(parent));
  return upstream;
}

X509ChainPtr chain_of(std::span<const std::string> certificates) {
  X509ChainPtr chain(sk_X509_new_null());
  for (const std::string& der : certificates)
    sk_X509_push(chain.get(), certificate_from_der(der).release());
  return chain;
}

message::AuditVerdict verdict_of(const VerdictReport& report) {
  return {static_cast<std::uint8_t>(report.verdict),
          static_cast<std::uint32_t>(std::chrono::system_clock::to_time_t(report.time))};
}

}  // namespace

Server::Server(EventLoop& loop, KeeperClient& keeper, message::Start start,
               ProxyDescriptors descriptors, RefusalReport* report)
    : loop_(loop),
      keeper_(keeper),
      limits_(start.limits),
      fd_budget_(fd_budget_for(limits_)),
      upstream_(upstream_of(start)),
      ca_pem_(start.ca_pem),
      listeners_(std::move(descriptors.listeners)),
      own_addresses_(find_own_addresses(start.run ? std::span<const Listener>() : listeners_)),
      echo_sockets_(std::move(descriptors.echo_v4), std::move(descriptors.echo_v6)),
      log_(descriptors.journal.get(), start.journal, start.drops_lines),
      guest_tls_(key_from_der(start.leaf_key), chain_of(start.intermediates),
                 std::bind_front(&KeeperClient::ask_for_leaf, &keeper)),
      origin_tls_([&keeper] { return keeper.roots(); }) {
  hosts_file_.set(start.hosts_file);
  if (start.parent && start.parent->login)
    proxy_login_ = std::make_shared<RemoteBroker>(keeper, std::span(&*start.parent->login, 1));
  for (const auto& [kind, socket] : listeners_) {
    if (kind == Listener::Kind::metrics)
      table_.surroundings().metrics_ports.insert(local_endpoint(socket.get()).port);
  }
  SharedContext shared{.limits = limits_,
                       .upstream = upstream_,
                       .sandbox_table = table_,
                       .host_addresses = host_addresses_,
                       .ca_pem = ca_pem_,
                       .guest_tls = guest_tls_,
                       .origin_tls = origin_tls_,
                       .log = log_,
                       .metrics = metrics_,
                       .hosts_file = hosts_file_,
                       .proxy_login = proxy_login_.get(),
                       .fd_budget = fd_budget_,
                       .body_memory = body_memory_,
                       .spare_memory = spare_memory_,
                       .echo_sockets = &echo_sockets_,
                       .approver = &keeper};
  if (start.run) {
    host_addresses_.insert(start.run->host_addresses.begin(), start.run->host_addresses.end());
    shared.list_refusals = [report] { return report->for_guest(); };
    table_.surroundings().observe = [report, is_quiet = start.run->is_quiet](const Record& record) {
      if (const auto line = report->note(record); line && !is_quiet) notice(*line);
    };
  } else {
    origin_tls_.load_roots();  // which a run leaves to its first request, for a quick start
  }
  own_addresses_.listeners.insert(own_addresses_.listeners.end(), start.keepers_listeners.begin(),
                                  start.keepers_listeners.end());
  for (const Endpoint& listener : start.keepers_listeners)
    table_.surroundings().metrics_ports.insert(listener.port);
  table_.surroundings().balancers = start.balancers;
  table_.surroundings().host_metrics = &metrics_.host();
  first_table_ = start.table.number;
  change_table(std::move(start.table));
  while (workers_.size() < limits_.workers)
    workers_.push_back(std::make_unique<Worker>(shared, own_addresses_));
}

Server::~Server() {
  acceptor_.close(false);
  scraper_.reset();
  builder_.reset();
  workers_.clear();
  const std::vector<SandboxPtr> all = table_.sandboxes();
  for (const SandboxPtr& sandbox : all) recorder_.write_merged(*sandbox);
  recorder_.write_merged(table_.nobody());
  report_usage(all, true);
}

void Server::run() {
  for (Listener& listener : std::exchange(listeners_, {})) listen(std::move(listener));
  housekeeping_.set(housekeeping_interval);
  acceptor_.open();
  keeper_.tell(message::Applied{first_table_});
  loop_.run();
}

std::vector<Server::SandboxPtr> Server::change_table(message::TableTerms terms) {
  SandboxTable::Change change{terms.identifies, std::move(terms.dns_answer),
                              std::move(terms.removed)};
  for (message::SandboxTerms& one : terms.sandboxes) {
    Sandbox& sandbox = *change.put.emplace_back(std::make_shared<Sandbox>());
    sandbox.name = std::move(one.name);
    sandbox.id = std::move(one.id);
    sandbox.sources = std::move(one.sources);
    sandbox.token = one.token;
    sandbox.budget = one.budget;
    sandbox.describe = one.describe;
    sandbox.digest = std::move(one.digest);
    sandbox.policy = message::decode_policy(std::exchange(one.policy, {}));
    sandbox.audit = terms.audit;
    sandbox.broker = std::make_shared<RemoteBroker>(keeper_, one.credentials);
    const SandboxPtr before = table_.find(sandbox.name);
    const SandboxId state = ++last_sandbox_id_;
    sandbox.state = before && before->id == sandbox.id
                        ? before->state
                        : std::make_shared<SandboxState>(
                              state, std::bind_front(&KeeperClient::ask_for_lease, &keeper_,
                                                     sandbox.name, sandbox.id, state));
  }
  return table_.apply(std::move(change));
}

// A failure ends the process, since some workers would go on allowing what was withdrawn.
void Server::obey(message::TableTerms terms) {
  acceptor_.accept_pending();  // those were made by the addresses' owners of until now
  builder_->post([this, terms = std::move(terms)]() mutable noexcept {
    const std::uint64_t number = terms.number;
    std::vector<SandboxPtr> old = change_table(std::move(terms));
    loop_.post([this, number, old = std::move(old)]() mutable noexcept {
      for (const auto& worker : workers_) worker->reauthorize();
      after_all_workers([this, number, old = std::move(old)]() mutable {
        finish_change(number, old);
        builder_->post([old = std::move(old)] {});  // many take a while to free
      });
    });
  });
}

void Server::finish_change(std::uint64_t number, const std::vector<SandboxPtr>& old) {
  std::vector<SandboxPtr> gone;
  for (const SandboxPtr& before : old) {
    recorder_.write_merged(*before);
    const SandboxPtr now = table_.find(before->name);
    if (now && now->state == before->state) {
      now->state->follow_change(before->budget, now->budget, *now->policy);
    } else {
      gone.push_back(before);
    }
  }
  if (!gone.empty()) report_usage(gone, true);
  keeper_.tell(message::Applied{number});
}

message::SandboxUsage Server::usage_of(const Sandbox& sandbox) {
  const SandboxMetrics::Totals& totals = sandbox.metrics->totals();
  const auto [requests, bytes] = sandbox.state->spending(Clock::now());
  return {.name = sandbox.name,
          .id = sandbox.id,
          .requests = totals.requests,
          .denied = totals.denied,
          .bytes_out = totals.bytes_out,
          .bytes_in = totals.bytes_in,
          .requests_spent = requests,
          .bytes_spent = bytes,
          .state = sandbox.state->id()};
}

void Server::report_usage(std::span<const SandboxPtr> sandboxes, bool are_ending) {
  message::UsageReport report;
  for (const SandboxPtr& sandbox : sandboxes) {
    if (sandbox->id.empty() && !sandbox->budget.requests && !sandbox->budget.bytes_out) continue;
    const auto [requests, bytes] = sandbox->state->spending(Clock::now());
    if (sandbox->state->is_news(sandbox->metrics->totals().requests + requests.used + bytes.used))
      report.sandboxes.push_back(usage_of(*sandbox));
    sandbox->state->give_back_idle_leases(Clock::now(), are_ending);
  }
  keeper_.tell(report);
}

std::string Server::scrape() {
  const std::vector<SandboxPtr> all = table_.sandboxes();
  std::vector<const SandboxMetrics*> each;
  each.reserve(all.size() + 1);
  for (const SandboxPtr& sandbox : all) each.push_back(sandbox->metrics.get());
  if (table_.identifies()) each.push_back(table_.nobody().metrics.get());
  return metrics_.text(each, all.size()) + keeper_.metrics();
}

// Each worker has by then done all that it was given before.
void Server::after_all_workers(std::function<void()> then) {
  const auto left = std::make_shared<std::atomic<std::size_t>>(workers_.size());
  const auto shared = std::make_shared<std::function<void()>>(std::move(then));
  for (const auto& worker : workers_) {
    worker->post([this, left, shared] {
      if (--*left == 0) loop_.post([shared] { std::exchange(*shared, nullptr)(); });
    });
  }
}

void Server::obey(const message::Ping& /*ping*/) {
  steps_at_ping_.clear();
  for (const auto& worker : workers_) {
    steps_at_ping_.push_back(worker->steps());
    worker->post([] {});  // so that an idle one takes a step too
  }
  ping_check_.set(2 * EventLoop::sweep_interval);
}

// The answer does not queue behind guests' work, or a proxy that is only busy would be replaced.
void Server::answer_ping() {
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    if (workers_[i]->steps() == steps_at_ping_[i]) return ping_check_.set({});
  }
  keeper_.tell(message::Pong{});
}

// A worker counts a request just after its reply has left, and the caller may have seen that reply.
void Server::obey(const message::UsageRequest& request) {
  const auto answer = [this, request] {
    message::UsageReport report{request.id};
    for (const SandboxPtr& sandbox :
         request.sandbox.empty() ? table_.sandboxes() : std::vector{table_.find(request.sandbox)}) {
      if (!sandbox) continue;
      message::SandboxUsage one = usage_of(*sandbox);
      one.connections = admission_.open_connections(*sandbox);
      if (const auto reports = sandbox->state->audit_ledger().reports()) {
        one.last_audit = verdict_of(reports->last);
        one.gravest_audit = verdict_of(reports->gravest);
      }
      report.sandboxes.push_back(std::move(one));
    }
    keeper_.tell(report);
  };
  after_all_workers([this, answer] { builder_->post(answer); });
}

void Server::listen(Listener listener) {
  switch (listener.kind) {
    case Listener::Kind::proxy:
    case Listener::Kind::transparent:
      return acceptor_.add(std::move(listener));
    case Listener::Kind::dns_udp:
      return listening_.add(dns_.serve_udp(loop_, std::move(listener.socket)));
    case Listener::Kind::dns_tcp:
      return listening_.add(acceptor_.accept_dns(
          std::move(listener.socket),
          [this](Accepted accepted) { dns_clients_.add(answer_dns(std::move(accepted))); }));
    case Listener::Kind::api:
      return;
    case Listener::Kind::metrics:
      if (!scraper_) scraper_.emplace();
      return listening_.add(
          accept_connections(loop_, std::move(listener.socket), [this](int socket) {
            return accept_one(socket, [this](FileDescriptor accepted, const Endpoint& /*client*/) {
              // Idle connections must not keep a health check out.
              if (monitors_.size() == max_monitor_connections) monitors_.cancel_oldest();
              monitors_.add(monitor(std::move(accepted)));
            });
          }));
  }
}

Task<> Server::monitor(FileDescriptor accepted) {
  ClientSocket socket(loop_, buffers_, std::move(accepted), limits_, drain_);
  const MonitorContext context{loop_, *scraper_, scrape_, log_, keeper_};
  co_await serve_monitor(socket, context);
}

Task<> Server::answer_dns(Accepted accepted) {
  ClientSocket socket(loop_, buffers_, std::move(accepted.socket), limits_, drain_);
  co_await dns_.serve_tcp(socket, accepted.client_info.client);
}

void Server::keep_house() {
  housekeeping_.set(housekeeping_interval);
  recorder_.write_merged(table_.nobody());
  builder_->post([this] {
    const std::vector<SandboxPtr> all = table_.sandboxes();
    for (const SandboxPtr& sandbox : all) {
      builders_recorder_.write_merged(*sandbox);
      sandbox->broker->forget_unused();
    }
    report_usage(all, false);
  });
  if (proxy_login_) proxy_login_->forget_unused();
  // The allocator keeps what a burst has freed.
  const std::size_t connections = admission_.size();
  connections_at_peak_ = std::max(connections_at_peak_, connections);
  if (connections < connections_at_peak_ / 4) {
    connections_at_peak_ = connections;
    builder_->post([] { malloc_trim(0); });
  }
  auto interfaces = interface_addresses();
  if (interfaces && *interfaces != own_addresses_.interfaces) {
    own_addresses_.interfaces = std::move(*interfaces);
    for (const auto& worker : workers_) worker->set_own_addresses(own_addresses_);
  }
}

void Server::obey(const message::End& end) {
  if (end.kind == message::End::Kind::retire) {
    is_retired_ = true;
    acceptor_.close(false);
    listening_.cancel();
    monitors_.cancel();
    enter(DrainStage::announced);
    drain_delay_.set(notice_of_retirement);
    check_drain();
  } else if (end.kind != message::End::Kind::drain) {
    loop_.stop();
  } else if (is_retired_) {
    drain_end_ = loop_.now() + limits_.drain_timeout;
  } else if (limits_.drain_delay.count() == 0) {
    close_for_drain();
  } else {
    enter(DrainStage::announced);
    drain_delay_.set(limits_.drain_delay);
  }
}

void Server::enter(DrainStage stage) {
  drain_.enter(stage);
  for (const auto& worker : workers_) worker->drain(stage);
}

void Server::close_for_drain() {
  acceptor_.accept_pending();
  acceptor_.close(true);
  enter(DrainStage::closing);
  if (!is_retired_) drain_end_ = loop_.now() + limits_.drain_timeout;
  check_drain();
}

void Server::check_drain() {
  if (admission_.size() == 0 || loop_.now() >= drain_end_) loop_.stop();
  drain_check_.set(EventLoop::sweep_interval);
}

}  // namespace egressd
