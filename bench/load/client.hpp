// A client speaks one version of HTTP on one connection. A fetch succeeds only on 200 replies of
// exactly the expected length, so a proxy cannot look fast by refusing or by cutting replies short.
#pragma once

#include <memory>
#include <utility>

#include "bench/load/connection.hpp"

namespace egressd {

class LoadClient {
 public:
  explicit LoadClient(Connection connection) : connection_(std::move(connection)) {}
  LoadClient(const LoadClient&) = delete;
  LoadClient& operator=(const LoadClient&) = delete;
  virtual ~LoadClient() = default;

  // Sends the request once for each of the target's streams, and reads every reply.
  virtual LoadResult<> fetch() = 0;

  Connection& connection() { return connection_; }

 private:
  Connection connection_;
};

std::unique_ptr<LoadClient> make_http1_client(const LoadTarget& target, Connection connection);
std::unique_ptr<LoadClient> make_http2_client(const LoadTarget& target, Connection connection);

}  // namespace egressd
