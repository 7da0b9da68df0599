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
  app.add_option("--body-start", target.body_start, "What every reply's body starts with");
  app.add_option("--authorization", target.authorization, "The value of a header to send");
  auto* http2 = app.add_flag("--http2", target.http2, "Speak HTTP/2");
  app.add_option("--streams", target.streams, "Send each request this many times at once")
      ->check(CLI::Range(1, 100))
      ->needs(http2);
  app.add_option("--read-rate", target.read_rate,
                 "Stall for a second, then read this many bytes a second; 0 for no limit")
      ->excludes(http2);
  app.add_option("--connections", workload.connections, "Connections at once")
      ->check(CLI::Range(1, 1000));
  app.add_option("--requests", workload.requests, "Measured requests on each connection")
      ->check(CLI::Range(1, 10'000'000));
  app.add_option("--warm-up", workload.warm_up, "Requests on each connection before those");
  app.add_flag("--reconnect", workload.reconnect, "Open a new connection for every request");
  app.add_flag("--hold", workload.hold, "Like --reconnect, but leave every connection open");
  app.add_option("--watch", workload.watched, "Report the CPU time and memory of these processes");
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
  const auto cost = egressd::run_workload(workload);
  if (!cost) {
    fmt::print(stderr, "egressd-load: {}\n", cost.error());
    return 1;
  }
  fmt::print(R"({{"requests":{},"bytes":{},"cpu_seconds":{},"resident_growth":{},)"
             R"("p50_seconds":{},"p99_seconds":{}}})"
             "\n",
             cost->requests, cost->requests * workload.target.body_bytes, cost->cpu_seconds,
             cost->resident_growth, cost->p50_seconds, cost->p99_seconds);
}
