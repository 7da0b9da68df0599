#include "daemon/keeper/keeper.hpp"

#include <fmt/core.h>
#include <openssl/x509.h>

#include <csignal>

#include "certs/der.hpp"
#include "daemon/confine/file_needs.hpp"
#include "daemon/machine.hpp"
#include "daemon/proxy/refusal_report.hpp"
#include "os/io/socket.hpp"
#include "proxy/internal/echo_sockets.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using namespace std::chrono_literals;

constexpr const char* hosts_path = "/etc/hosts";
constexpr std::uint64_t mebibyte = std::uint64_t{1024} * 1024;
constexpr std::uint64_t spare_slots = 1024;
// A proxy that ends sooner than this is replaced after a pause, which grows.
constexpr Clock::duration healthy_life = 5s;
constexpr Clock::duration longest_pause = 1s;
constexpr Clock::duration time_for_usage = 15s;

Configuration without_sandboxes(Configuration& configuration) {
  std::vector<SandboxSettings> sandboxes = std::exchange(configuration.sandboxes, {});
  Configuration rest = configuration;
  configuration.sandboxes = std::move(sandboxes);
  return rest;
}

}  // namespace

std::unique_ptr<Keeper> Keeper::start(Configuration configuration, const Authority& authority,
                                      std::vector<Listener> listeners, KeeperOptions options) {
  EchoPair echo_sockets;
  if (!configuration.audit.witnesses.empty())
    echo_sockets = {EchoSockets::open(true), EchoSockets::open(false)};
  std::unique_ptr<Firewall> firewall;
  if (configuration.identifies && !options.run) {
    firewall = Firewall::start(configuration.firewall, bound_addresses(listeners),
                               options.privilege_drop.user, std::move(options.inherited_firewall));
  }
  options.inherited_firewall = {};
  apply_privilege_drop(options.privilege_drop);
  static_cast<void>(
      std::signal(SIGCHLD, SIG_DFL));  // were it ignored, no child would leave a status
  const std::optional<SystemUser> user = options.privilege_drop.user;
  try {
    if (const auto file = user ? file_out_of_reach(configuration) : std::nullopt)
      notice(fmt::format("the user {} cannot read {}, so a reload will fail", printable(user->name),
                         shown(*file)));
    return std::unique_ptr<Keeper>(new Keeper(std::move(configuration), authority,
                                              std::move(listeners), std::move(echo_sockets),
                                              std::move(firewall), std::move(options)));
  } catch (const std::runtime_error& error) {
    if (!user) throw;
    throw std::runtime_error(
        fmt::format("{} (as the user {})", error.what(), printable(user->name)));
  }
}

Keeper::Keeper(Configuration configuration, const Authority& authority,
               std::vector<Listener> listeners, EchoPair echo_sockets,
               std::unique_ptr<Firewall> firewall, KeeperOptions options)
    : options_(std::move(options)),
      authority_(authority),
      listeners_(std::move(listeners)),
      echo_sockets_(std::move(echo_sockets)),
      firewall_(std::move(firewall)),
      started_(without_sandboxes(configuration)),
      limits_(fit_to_machine(started_.limits)),
      log_(log_terms(), options_.log_signer != nullptr ? *options_.log_signer : authority),
      store_(started_, options_.run.has_value()),
      sources_(
          started_.upstream,
          find_own_addresses(options_.run ? std::span<const Listener>() : listeners_),
          [this](const FetchReport& fetch) { note_fetch(fetch); },
          [this] { send_to_proxy(message::Renewal{}); }),
      sandboxes_(loop_, store_, store_thread_, links_, *this,
                 std::make_shared<Loaded>(std::move(configuration), sources_.services(), store_,
                                          store_thread_, nullptr)) {
  metrics_.change([this](KeeperMetrics::Values& values) {
    values.ca_expiry = authority_.expiry();
    for (const CredentialSettings& login : with_proxy_login({}, started_.upstream))
      values.fetches[login.name];
  });
  note_loaded();
  if (!sandboxes_.faults().empty()) notice(sandboxes_.faults());
  sandboxes_.loaded()->broker().start(!options_.run);
  if (store_.is_lasting()) follow_store_state();
  sources_.proxy_login().start(!options_.run);
  watch_hosts_file({});
  if (options_.reloads != KeeperOptions::Reloads::never) {
    loader_.emplace(sandboxes_.loaded(), store_, store_thread_,
                    options_.reloads == KeeperOptions::Reloads::on_change,
                    [this](Loader::Attempt attempt) {
                      loop_.post([this, attempt = std::move(attempt)] {
                        attempts_.push_back(attempt);
                        changed_.raise();
                      });
                    });
    tasks_.add(apply_attempts());
  }
  try {
    start_proxy();
  } catch (const std::exception&) {
    set_proxy(nullptr);
    throw;
  }
  tasks_.add(keep_proxy_running());
}

// The proxy's requests use the sources, and the sources' threads use `proxy_`.
Keeper::~Keeper() { set_proxy(nullptr); }

LogTerms Keeper::log_terms() {
  const Path name = started_.log.file.value_or(started_.request.file.value_or(""));
  return {started_.log,
          options_.journal_folders.empty() ? journal_folders_for(name) : options_.journal_folders,
          {limits_.max_connections + spare_slots, (options_.run ? 2 : 8) * mebibyte},
          started_.digest,
          [this, has_readers = started_.listen.control || !started_.listen.api.empty() ||
                               options_.run](std::string_view lines) {
            if (options_.observe_log) options_.observe_log(lines);
            if (has_readers) events_.add(lines);
          }};
}

void Keeper::note_fetch(const FetchReport& fetch) {
  metrics_.change([&fetch](KeeperMetrics::Values& values) {
    values.fetches[fetch.credential].count(fetch.error.empty());
  });
  if (fetch.is_news)
    notice("credential " + fetch.credential + ": " +
           (fetch.error.empty() ? "its source works again" : fetch.error));
}

void Keeper::watch_hosts_file(const FileStamps& seen) {
  FileStamps now;
  now.note(hosts_path);
  if (now != seen) {
    const std::string text = read_text(hosts_path).value_or("");
    const std::lock_guard lock(mutex_);
    hosts_file_ = text;
    if (proxy_) proxy_->send(message::HostsFile{text});
  }
  sources_.services().fetchers.run_after(250ms, [this, now] { watch_hosts_file(now); });
}

void Keeper::set_proxy(std::unique_ptr<ProxyProcess> next) {
  const std::lock_guard lock(mutex_);
  proxy_.swap(next);
  if (proxy_) ++proxies_started_;
}

void Keeper::send_to_proxy(const message::FromKeeper& message) {
  const std::lock_guard lock(mutex_);
  if (proxy_) proxy_->send(message);
}

void Keeper::start_proxy() {
  std::vector<ProxyProcess::Descriptor> descriptors{
      {message::journal_byte, log_.journal().shared_file()}};
  if (echo_sockets_[0]) descriptors.push_back({message::echo_v4_byte, echo_sockets_[0].get()});
  if (echo_sockets_[1]) descriptors.push_back({message::echo_v6_byte, echo_sockets_[1].get()});

  message::Start start{.limits = limits_,
                       .resolvers = started_.upstream.resolvers,
                       .journal = log_.journal().sizes(),
                       .drops_lines = started_.log.on_failure == LogSettings::OnFailure::drop,
                       .ca_pem = authority_.certificate_pem(),
                       .run = options_.run,
                       .balancers = started_.listen.proxy_protocol};
  for (const auto& [kind, socket] : listeners_) {
    if (kind == Listener::Kind::api) {
      start.keepers_listeners.push_back(local_endpoint(socket.get()));
      continue;
    }
    // The last proxy could have shut it down.
    if (kind != Listener::Kind::dns_udp) listen(socket.get(), SOMAXCONN);
    descriptors.push_back({static_cast<char>(kind), socket.get()});
  }
  if (const auto& parent = started_.upstream.proxy) {
    start.parent = {parent->origin, parent->exceptions, parent->resolves_names};
    if (parent->login)
      start.parent->login = {parent->login->name, 1, parent->login->fetching.timeout};
  }
  for (int i = 0; i < sk_X509_num(authority_.intermediates()); ++i)
    start.intermediates.push_back(to_der(sk_X509_value(authority_.intermediates(), i)));
  std::unique_lock lock(mutex_);
  const std::string hosts_file = start.hosts_file = hosts_file_;
  lock.unlock();
  const ProxyProcess::Context context{
      loop_,
      authority_,
      sources_.proxy_login(),
      store_,
      store_thread_,
      [this] { return metrics_.text(log_.failures(), firewall_.get()); },
      changed_,
      [this](message::ApprovalRequest request) { approvals_.take(std::move(request)); }};

  set_proxy(std::make_unique<ProxyProcess>(context, descriptors, std::move(start),
                                           sandboxes_.everything()));
  proxy_->send(message::StoreState{is_store_available_});
  // Reading them takes a while, and only a request to an origin needs them.
  sources_.services().fetchers.run_after({}, [this, number = proxies_started_] {
    const std::string& roots = sources_.roots();
    const std::lock_guard held(mutex_);
    if (proxy_ && proxies_started_ == number) proxy_->send(message::Roots{roots});
  });
  lock.lock();
  if (hosts_file_ != hosts_file) proxy_->send(message::HostsFile{hosts_file_});
}

void Keeper::await_ready() {
  if (proxy_->await_ready()) return;
  proxy_->await_end();
  throw std::runtime_error("the proxy process did not start: it " + *proxy_->ending());
}

// New connections wait in the listeners' queues meanwhile.
Task<> Keeper::keep_proxy_running() {
  Timer pause(loop_, changed_);
  for (Clock::duration delay{};;) {
    const Clock::time_point started = Clock::now();
    while (proxy_ && !proxy_->ending()) co_await changed_.wait();
    has_served_ = has_served_ || (proxy_ && proxy_->applied() != 0);
    if (is_ending_ || !has_served_) break;
    if (proxy_)
      notice(fmt::format("the proxy process {}, so another is started", *proxy_->ending()));
    set_proxy(nullptr);
    approvals_.refuse_all(false);
    log_.journal().orphan_open_requests();
    log_.add_event({"restart"});
    metrics_.change([](KeeperMetrics::Values& values) { ++values.proxy_restarts; });
    if (Clock::now() - started > healthy_life) delay = {};
    if (delay != Clock::duration()) pause.set(delay);
    while (delay != Clock::duration() && !pause.expired()) co_await changed_.wait();
    delay = std::min<Clock::duration>((2 * delay) + 10ms, longest_pause);
    if (is_ending_) break;
    try {
      start_proxy();
    } catch (const std::exception& error) {
      notice(error.what());
    }
    changed_.raise();
  }
  loop_.stop();
}

void Keeper::end(message::End::Kind kind) {
  is_ending_ = true;
  approvals_.refuse_all(true);
  send_to_proxy(message::End{kind});
  if (kind != message::End::Kind::retire) return;
  listeners_.clear();
  links_.retire();
}

bool Keeper::finish(message::End::Kind kind) {
  tasks_.cancel();
  end(kind);
  // One that is still starting has served nobody, and is not worth waiting for.
  if (proxy_ && !proxy_->ending() && proxy_->applied() == 0) {
    set_proxy(nullptr);
    if (kind == message::End::Kind::stop_with_summary) notice(RefusalReport().summary());
  }
  if (proxy_) proxy_->await_end();
  const bool is_clean = !proxy_ || proxy_->is_clean();
  if (!is_clean) notice("the proxy process " + *proxy_->ending());
  set_proxy(nullptr);
  return log_.finish() && is_clean;
}

void Keeper::note_loaded() {
  metrics_.change([this](KeeperMetrics::Values& values) {
    for (const CredentialSettings& credential : sandboxes_.loaded()->configuration().credentials)
      values.fetches[credential.name];
    values.is_last_reload_good = sandboxes_.faults().empty();
  });
}

Approvals::Outlets Keeper::approval_outlets() {
  return {[this](const message::ApprovalReply& reply) { send_to_proxy(reply); },
          [this](LogEvent event) { note(std::move(event)); },
          [this](const Approval& approval) {
            announcer_.announce(approval, sandboxes_.loaded()->configuration().approvals);
          }};
}

void Keeper::follow_store_state() {
  store_check_.set(100ms);
  const bool is_available = store_.is_available();
  if (std::exchange(is_store_available_, is_available) == is_available) return;
  metrics_.change(
      [this](KeeperMetrics::Values& values) { values.is_store_available = is_store_available_; });
  send_to_proxy(message::StoreState{is_store_available_});
}

// The next proxy starts from the registry. It is waited for, since a connection that is queued
// meanwhile must not be taken for one of its address's next owner.
Task<> Keeper::tell_proxy(TableChange change) {
  const std::uint64_t told = proxies_started_;
  const std::uint64_t number = proxy_ ? proxy_->apply(change) : 0;
  // A reload has read the files of secrets again.
  if (std::exchange(last_told_, change.loaded.get()) != change.loaded.get())
    send_to_proxy(message::Renewal{});
  const auto is_done = [this, told, number] {
    if (!proxy_ || proxy_->ending()) return is_ending_;
    return proxy_->applied() >= (proxies_started_ == told ? number : 1);
  };
  while (!is_done()) co_await changed_.wait();
}

Task<ReloadResult> Keeper::reload() {
  ReloadResult result{.error = "it has no policy file; start it again with -c FILE",
                      .digest = sandboxes_.loaded()->configuration().digest};
  if (!loader_) co_return result;
  const std::uint64_t request = loader_->request();
  while (served_ < request) co_await changed_.wait();
  co_return last_reload_.value_or(result);
}

Task<> Keeper::apply_attempts() {
  while (true) {
    while (attempts_.empty()) co_await changed_.wait();
    Loader::Attempt attempt = std::move(attempts_.front());
    attempts_.pop_front();
    ReloadResult result;
    try {
      if (attempt.loaded && on_reload) on_reload();
      if (attempt.loaded) co_await sandboxes_.load(*attempt.loaded);
    } catch (const std::exception& error) {
      attempt.loaded = tl::unexpected<std::string>(error.what());
    }
    if (attempt.loaded) {
      note_loaded();
      result.faults = sandboxes_.faults();
      result.warnings = sandboxes_.loaded()->configuration().warnings;
    } else {
      result.error = attempt.loaded.error();
    }
    result.digest = sandboxes_.loaded()->configuration().digest;
    result.needs_restart = tables_needing_restart(started_, sandboxes_.loaded()->configuration());
    metrics_.change([&result](KeeperMetrics::Values& values) {
      values.reloads.count(result.is_whole());
      values.is_last_reload_good = result.is_whole();
      values.needs_restart = !result.needs_restart.empty();
    });
    log_.add_event({"reload", fmt::format(R"(,"policy":"{}"{})", result.digest,
                                          result.is_whole() ? "" : R"(,"failed":true)")});
    notice(result.text());
    last_reload_ = std::move(result);
    served_ = attempt.serves;
    changed_.raise();
  }
}

Task<std::optional<message::UsageReport>> Keeper::usage(std::string sandbox) {
  Timer deadline(loop_, changed_);
  deadline.set(time_for_usage);
  for (std::uint64_t asked_proxy = 0, id = 0; !deadline.expired();) {
    if (proxy_ && std::exchange(asked_proxy, proxies_started_) != proxies_started_)
      id = proxy_->ask_for_usage(sandbox);
    if (auto report = proxy_ ? proxy_->take_usage(id) : std::nullopt) co_return report;
    co_await changed_.wait();
  }
  co_return std::nullopt;
}

std::optional<message::Ready> Keeper::self_check() const {
  return proxy_ ? std::optional(proxy_->self_check()) : std::nullopt;
}

}  // namespace egressd
