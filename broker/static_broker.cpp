#include "broker/static_broker.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

tl::expected<Secret, std::string> load(const CredentialSettings& credential) {
  auto secret = load_secret(credential.source);
  if (secret && secret == Secret::parse(credential.stand_in())) {
    return tl::unexpected(
        describe_source(credential.source) +
        " holds the guest's stand-in. Start egressd where it holds the real token");
  }
  return secret;
}

}  // namespace

StaticBroker::StaticBroker(std::span<const CredentialSettings> credentials) {
  std::string errors;
  for (const CredentialSettings& credential : credentials) {
    const auto secret = load(credential);
    if (secret) {
      tokens_.emplace(credential.name, std::make_shared<const Token>(credential, *secret));
      continue;
    }
    errors += fmt::format("{}credential {}: {}", errors.empty() ? "" : "\n",
                          printable(credential.name), secret.error());
  }
  if (!errors.empty()) throw std::runtime_error(errors);
}

std::shared_ptr<const Token> StaticBroker::token(std::string_view /*sandbox*/,
                                                 std::string_view credential) {
  const auto found = tokens_.find(credential);
  return found == tokens_.end() ? nullptr : found->second;
}

void StaticBroker::report_fetches(FetchObserver observe) {
  for (const auto& [credential, token] : tokens_) observe(credential, true);
}

}  // namespace egressd
