#include "broker/cache/caching_broker.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "wire/ascii.hpp"

namespace egressd {

CachingBroker::CachingBroker(std::span<const CredentialSettings> credentials,
                             const BrokerServices& services, const CachingBroker* previous)
    : services_(services) {
  std::string errors;
  for (const CredentialSettings& credential : credentials) {
    std::shared_ptr<Supply> supply =
        previous != nullptr ? previous->find(credential.name) : nullptr;
    try {
      if (!supply || supply->settings() != credential || as_local(credential.source)) {
        supply = std::make_shared<Supply>(credential, services);
        new_supplies_.push_back(supply.get());
      }
      supplies_.emplace(credential.name, std::move(supply));
    } catch (const std::runtime_error& error) {
      errors += fmt::format("{}credential {}: {}", errors.empty() ? "" : "\n",
                            printable(credential.name), error.what());
    }
  }
  if (!errors.empty()) throw std::runtime_error(errors);
}

void CachingBroker::start(bool fetches_ahead) {
  for (Supply* supply : new_supplies_) supply->start(fetches_ahead);
}

std::shared_ptr<Supply> CachingBroker::find(std::string_view credential) const {
  const auto found = supplies_.find(credential);
  return found == supplies_.end() ? nullptr : found->second;
}

Offer CachingBroker::ask(std::string_view sandbox, std::string_view credential,
                         OnFetched on_fetched) {
  const auto found = supplies_.find(credential);
  return found == supplies_.end() ? Offer() : found->second->ask(sandbox, std::move(on_fetched));
}

void CachingBroker::report_rejected(std::string_view sandbox, std::string_view credential,
                                    const Token& token) {
  if (const auto supply = find(credential)) supply->report_rejected(sandbox, token);
}

void CachingBroker::forget(std::string_view sandbox) {
  for (const auto& [name, supply] : supplies_) supply->forget(sandbox);
}

const CredentialSettings* CachingBroker::settings_of(std::string_view credential) const {
  const auto supply = find(credential);
  return supply ? &supply->settings() : nullptr;
}

CredentialState CachingBroker::state_of(std::string_view credential) {
  const auto supply = find(credential);
  return supply ? supply->state() : CredentialState();
}

}  // namespace egressd
