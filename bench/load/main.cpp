#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <string_view>

#include "bench/load/workload.hpp"

namespace egressd {
namespace {

void declare_options(CLI::App& app, Workload& workload) {
  LoadTarget& target = workload.target;
  app.add_option("--address", target.address, "The IP address to dial");
  app.add_option("--port", target.port, "The port to dial")->required();
  app.add_flag("--tunnel", target.tunnel, "Send CONNECT before the handshake");
  app.add_option("--host", target.host, "The name in CONNECT, SNI and Host")->required();
  app.add_option("--path", target.path, "What to GET");
  app.add_option("--ca", target.ca_file, "The only CA to trust")->required();
  app.add_option("--body-bytes", target.body_bytes, "The length of every reply")->required();
  app.add_option("--read-rate", target.read_rate,
                 "Stall for a second, then read this many bytes a second; 0 for no limit");
  app.add_option("--connections", workload.connections, "Connections at once")
      ->check(CLI::Range(1, 1000));
  app.add_option("--requests", workload.requests, "Measured requests on each connection")
      ->check(CLI::Range(1, 10'000'000));
  app.add_option("--warm-up", workload.warm_up, "Requests on each connection before those");
  app.add_flag("--reconnect", workload.reconnect, "Open a new connection for every request");
  app.add_option("--cpu-of", workload.watched, "Report the CPU time of these processes");
}

void give_up(int /*signal*/) {
  constexpr std::string_view message = "egressd-load: not finished within --timeout\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

}  // namespace
}  // namespace egressd

int main(int argc, char** argv) {
  egressd::Workload workload;
  unsigned timeout = 60;
  CLI::App app("Send a fixed number of HTTPS requests, check each reply, and print the cost.");
  app.option_defaults()->always_capture_default();
  egressd::declare_options(app, workload);
  app.add_option("--timeout", timeout, "Fail after this many seconds")->check(CLI::Range(1, 3600));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 64;
  }

  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGALRM, egressd::give_up);
  alarm(timeout);
  const auto usage = egressd::run_workload(workload);
  if (!usage) {
    fmt::print(stderr, "egressd-load: {}\n", usage.error());
    return 1;
  }
  const auto requests = std::uint64_t{workload.connections} * workload.requests;
  fmt::print("{{\"requests\": {}, \"bytes\": {}, \"seconds\": {:.6f}, \"cpu_seconds\": {:.6f}}}\n",
             requests, requests * workload.target.body_bytes, usage->seconds, usage->cpu_seconds);
}
