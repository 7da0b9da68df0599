// The broker for secrets in variables and files. Each is read once, when the broker is made, and is
// the same for every sandbox.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "broker/broker.hpp"
#include "broker/settings.hpp"

namespace egressd {

class StaticBroker final : public Broker {
 public:
  // Throws std::runtime_error naming each credential that cannot be read, never its value.
  explicit StaticBroker(std::span<const CredentialSettings> credentials);

  std::shared_ptr<const Token> token(std::string_view sandbox,
                                     std::string_view credential) override;
  void report_fetches(FetchObserver observe) override;

 private:
  std::map<std::string, std::shared_ptr<const Token>, std::less<>> tokens_;
};

}  // namespace egressd
