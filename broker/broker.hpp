// Where the proxy gets tokens. Any thread may ask, and asking never blocks.
#pragma once

#include <memory>
#include <string_view>

#include "broker/token.hpp"

namespace egressd {

class Broker {
 public:
  Broker() = default;
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;
  Broker(Broker&&) = delete;
  Broker& operator=(Broker&&) = delete;
  virtual ~Broker() = default;

  // Null when there is no valid token. Keep the result until the reply has ended.
  virtual std::shared_ptr<const Token> token(std::string_view sandbox,
                                             std::string_view credential) = 0;
};

}  // namespace egressd
