#include "daemon/sandboxes/loaded.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace egressd {

Loaded::Loaded(Configuration configuration, const BrokerServices& services, Store& store,
               BackgroundThread& store_thread, const Loaded* previous)
    : configuration_(std::move(configuration)),
      broker_(
          std::make_unique<CachingBroker>(configuration_.credentials, services,
                                          previous != nullptr ? previous->broker_.get() : nullptr)),
      faults_(broker_->faults()) {
  if (!faults_.empty() && !configuration_.identifies) throw std::runtime_error(faults_);
  std::map<std::string, Birth> births = births_in(store, store_thread, previous);
  std::vector<Entry> entries;
  for (SandboxSettings& sandbox : std::exchange(configuration_.sandboxes, {})) {
    const Entry* before = previous != nullptr && previous->entries_.contains(sandbox.name)
                              ? previous->entries_.at(sandbox.name).get()
                              : nullptr;
    // A sandbox that had all of the main file's rights has no rules to keep.
    if (before != nullptr && !(before->settings.policy_file && sandbox.policy_file))
      before = nullptr;
    Entry& entry = entries.emplace_back(Entry::from(std::move(sandbox), configuration_, before));
    entry.birth = births[entry.name()];
    if (entry.settings.fault.empty()) continue;
    constexpr std::size_t longest_report = 20'000;
    if (faults_.size() < longest_report)
      add_line(faults_,
               fmt::format("{}\nsandbox {} {}", entry.settings.fault, entry.name(),
                           before != nullptr ? "keeps its last good rules" : "has no rules"));
  }
  if (configuration_.identifies) read_tokens(entries);
  for (Entry& entry : entries) {
    const std::string name = entry.name();
    entries_.emplace(name, std::make_shared<Entry>(std::move(entry)));
  }
}

// The files do not wait for a store that is down or stalled, and a new sandbox then has an id of
// its own here.
std::map<std::string, Birth> Loaded::births_in(Store& store, BackgroundThread& store_thread,
                                               const Loaded* previous) const {
  if (!configuration_.identifies) return {};
  std::map<std::string, Birth> births;
  std::map<std::string, Birth> born;
  for (const SandboxSettings& sandbox : configuration_.sandboxes) {
    const bool is_known = previous != nullptr && previous->configuration_.identifies &&
                          previous->entries_.contains(sandbox.name);
    births[sandbox.name] = is_known ? previous->entries_.at(sandbox.name)->birth
                                    : Birth{random_digits(16), wall_time()};
    if (!is_known) born[sandbox.name] = births[sandbox.name];
  }
  if (born.empty()) return births;
  const auto lookup = std::make_shared<std::packaged_task<std::map<std::string, Birth>()>>(
      [&store, born] { return store.births_of(born); });
  auto stored = lookup->get_future();
  store_thread.post([lookup] { (*lookup)(); });
  while (stored.wait_for(EventLoop::sweep_interval) != std::future_status::ready) {
    if (previous != nullptr && store.is_stalled()) return births;
  }
  try {
    for (const auto& [name, birth] : stored.get()) births[name] = birth;
  } catch (const StoreError&) {
    if (previous == nullptr) throw;
  }
  return births;
}

void Loaded::read_tokens(std::vector<Entry>& entries) {
  std::map<Fingerprint, Entry*> owners;
  for (Entry& entry : entries) {
    if (!entry.settings.token) continue;
    const auto fail = [this, &entry](std::string_view why) {
      const std::string fault = fmt::format("token of sandbox {}: {}", entry.name(), why);
      add_line(entry.settings.fault, fault);
      add_line(faults_, fault);
    };
    const auto secret = load_secret(*entry.settings.token);
    if (!secret) {
      fail(secret.error());
    } else if (const auto [owner, is_new] = owners.emplace(*secret, &entry); is_new) {
      entry.token = owner->first;
    } else {
      // Names are no secret, so each could pass for the other.
      owner->second->token.reset();
      fail(fmt::format("sandbox {} has the same one, so it works for neither. Give each its own",
                       owner->second->name()));
    }
  }
}

}  // namespace egressd
