#include <fmt/core.h>

#include <csignal>
#include <memory>

#include "broker/static_broker.hpp"
#include "cli/command.hpp"
#include "cli/policy_options.hpp"
#include "policy/policy.hpp"
#include "proxy/io/notice.hpp"
#include "proxy/io/signals.hpp"
#include "proxy/io/socket.hpp"
#include "proxy/server.hpp"

namespace egressd {
namespace {

std::vector<std::string> describe_listeners(const std::vector<Listener>& listeners) {
  std::vector<std::string> lines;
  for (const Listener& listener : listeners) {
    if (listener.kind == Listener::Kind::dns_tcp) continue;  // shares its line with UDP
    lines.push_back(fmt::format("{} listening on {}", listener_name(listener.kind),
                                local_endpoint(listener.socket.get()).text()));
  }
  return lines;
}

int serve(const Configuration& configuration) {
  // SIGPIPE and SIGXFSZ would end the process when the log cannot be written.
  FileDescriptor signals = catch_signals({SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ});
  StaticBroker broker(configuration.credentials);
  const Authority authority = Authority::open(configuration.ca);
  std::vector<Listener> listeners = open_listeners(configuration.listen);
  const std::vector<std::string> listening = describe_listeners(listeners);
  Server server(configuration, authority, broker, std::move(listeners));

  bool is_draining = false;
  const Task<> watcher = watch_signals(
      server.loop(), std::move(signals), [&server, &is_draining](const signalfd_siginfo& signal) {
        if (signal.ssi_signo == SIGHUP) notice("SIGHUP ignored; restart to apply a changed policy");
        if (signal.ssi_signo != SIGTERM && signal.ssi_signo != SIGINT) return;
        if (std::exchange(is_draining, true)) return server.loop().stop();
        notice("draining; a second signal stops at once");
        server.begin_drain();
      });

  if (configuration.policy->allow_rules().empty()) {
    notice("no rule allows anything, so every request is refused; see -c, --use and --allow");
  }
  if (server.limits().max_connections < configuration.limits.max_connections) {
    notice(fmt::format("the limit on open files leaves room for {} connections; see ulimit -Hn",
                       server.limits().max_connections));
  }
  for (const std::string& line : listening) notice(line);
  notice("ready");
  server.run();
  return 0;
}

}  // namespace

Command serve_command() {
  auto options = std::make_shared<PolicyOptions>();
  return {
      .name = "serve",
      .summary = "Run the proxy",
      .example = "egressd serve -c egressd.toml --allow docs.example.com",
      .arguments = {config_argument(*options), use_argument(*options), allow_argument(*options)},
      .run = [options] {
        const auto configuration = load_or_report(*options);
        if (!configuration) return 1;
        print_warnings(*configuration);
        return serve(*configuration);
      }};
}

}  // namespace egressd
