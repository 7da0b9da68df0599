#include <fmt/core.h>

#include <memory>
#include <stdexcept>

#include "audit/net/http.hpp"
#include "cli/command.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::chrono::seconds health_timeout{2};

int ask_health(const std::string& address) {
  const auto endpoint = Endpoint::parse(address);
  if (!endpoint) throw UsageError("write the metrics listener as IP:PORT, such as 127.0.0.1:9464");
  const Deadline deadline = deadline_in(health_timeout);
  auto connection = HttpConnection::open(*endpoint, deadline);
  const auto reply =
      connection ? connection->exchange(http_request("GET", "/readyz", endpoint->text()), deadline)
                 : tl::unexpected(connection.error());
  if (!reply) {
    throw std::runtime_error(fmt::format("no answer from {}: {}; is that listen.metrics?",
                                         endpoint->text(), reply.error().text()));
  }
  std::string_view body = reply->body;
  const std::string_view state = take_until(body, '\n');
  if (reply->status != 200 || state != "ready") {
    throw std::runtime_error(
        fmt::format("not ready: HTTP {} {}", reply->status, printable(state, 40)));
  }
  fmt::print("ready\n");
  return 0;
}

}  // namespace

Command health_command() {
  auto address = std::make_shared<std::optional<std::string>>();
  return {.name = "health",
          .summary = "Ask a running proxy whether it is ready, for a container's health check",
          .example = "egressd health 127.0.0.1:9464",
          .arguments = {{"[ADDRESS]", "", "Its metrics listener; 127.0.0.1:9464 by default",
                         address.get()}},
          .run = [address] { return ask_health(address->value_or("127.0.0.1:9464")); }};
}

}  // namespace egressd
