// One version of one sandbox, from the file or the API, as the keeper holds it. It never changes,
// so threads share it. Its rules are kept encoded, which takes a fraction of the memory.
#pragma once

#include <memory>

#include "broker/cache/caching_broker.hpp"
#include "daemon/link/table_terms.hpp"
#include "daemon/store/store.hpp"

namespace egressd {

struct Entry;
using EntryPtr = std::shared_ptr<const Entry>;

struct Entry {
  // `read` is without a policy if it has a fault. It then keeps the rules of `before`, as far as it
  // is still granted what they name, or else has none.
  static Entry from(SandboxSettings read, const Configuration& main, const Entry* before);

  const std::string& name() const { return settings.name; }
  bool is_from_api() const { return revision != 0; }
  std::optional<WallTime> expiry() const;
  // Whether a leaf may be issued for it.
  bool lists(const Host& wanted, const Configuration& main) const;
  const OwnSecret* own_secret(std::string_view credential) const;
  SandboxSettings with_policy() const;
  StoredSandbox stored_form() const { return {name(), birth, revision, host, definition}; }
  message::SandboxTerms terms(const Configuration& main, const CachingBroker& broker) const;

  SandboxSettings settings;  // without its policy and tests
  std::string policy;
  std::size_t shared_rules = 0;  // its first deny rules
  Mode mode = Mode::enforce;
  std::vector<HostPattern> hosts;
  std::vector<HostPattern> closed_hosts;  // by its own deny rules
  bool closes_every_host = false;
  std::vector<std::string> used_credentials;
  std::optional<Fingerprint> token;
  Birth birth;
  std::uint64_t revision = 0;
  std::string host;
  SecretText definition;
  bool is_served = true;  // else only its name is taken
};

bool has_link(const EntryPtr& entry);
// The same, but not served, and with one more fault.
Entry closed(Entry entry, std::string_view why);

void add_line(std::string& lines, std::string_view line);

}  // namespace egressd
