// Where the proxy gets tokens. Any thread may ask, and asking never blocks.
#pragma once

#include <functional>
#include <memory>
#include <string>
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

  // Tells `observe` of each time that a credential's source was read, earlier times included.
  using FetchObserver = std::function<void(const std::string& credential, bool succeeded)>;
  virtual void report_fetches(FetchObserver observe) = 0;
};

}  // namespace egressd
