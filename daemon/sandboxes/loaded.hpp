// One version of the files, with their secrets read. It never changes, so threads share it.
#pragma once

#include <map>
#include <memory>

#include "daemon/sandboxes/entry.hpp"
#include "os/io/background_thread.hpp"

namespace egressd {

class Loaded {
 public:
  // With [sandbox] tables, a secret or a policy file that cannot be used is only one of the
  // faults(). Without them, this throws std::runtime_error naming each.
  Loaded(Configuration configuration, const BrokerServices& services, Store& store,
         BackgroundThread& store_thread, const Loaded* previous);

  // Its sandboxes are in entries().
  const Configuration& configuration() const { return configuration_; }
  CachingBroker& broker() const { return *broker_; }
  const std::map<std::string, EntryPtr>& entries() const { return entries_; }
  // Lines, ready to print.
  const std::string& faults() const { return faults_; }

 private:
  std::map<std::string, Birth> births_in(Store& store, BackgroundThread& store_thread,
                                         const Loaded* previous) const;
  void read_tokens(std::vector<Entry>& entries);

  Configuration configuration_;
  std::unique_ptr<CachingBroker> broker_;
  std::map<std::string, EntryPtr> entries_;
  std::string faults_;
};

// What the proxy must be told, and what its requests are then checked against.
struct TableChange {
  std::shared_ptr<const Loaded> loaded;
  std::vector<EntryPtr> put;
  std::vector<std::string> removed;
};

}  // namespace egressd
