// What outlasts egressd and is shared by its replicas: sandboxes, budgets and usage. Every change
// of a sandbox has the next revision. Thread-safe. Each call may block for seconds, and throws
// StoreError.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "daemon/store/cipher.hpp"
#include "daemon/store/database.hpp"
#include "daemon/store/ledger.hpp"
#include "settings/configuration.hpp"

namespace egressd {

struct Birth {
  std::string id;
  WallTime time;
};

struct StoredSandbox {
  std::string name;
  Birth birth;
  std::uint64_t revision = 0;
  std::string host;       // whose link it is on, if that is not every replica's
  SecretText definition;  // JSON; empty if it has been removed
};

struct StoredChanges {
  std::uint64_t revision = 0;
  bool is_everything = false;  // so whatever it lacks has been removed
  std::vector<StoredSandbox> sandboxes;
};

struct Usage {
  std::uint64_t requests = 0;
  std::uint64_t denied = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
};

class Store {
 public:
  // Without [sandbox] or [state] tables, or with `is_for_run`, it is in memory, and opened when it
  // is first used. Throws std::runtime_error.
  Store(const Configuration& configuration, bool is_for_run);

  bool is_lasting() const { return is_lasting_; }
  bool is_shared() const { return postgres_.has_value(); }
  // Whether the last call worked. It never blocks.
  bool is_available() const { return is_available_; }
  // Whether one statement has been running for longer than any should. It never blocks.
  bool is_stalled() const;

  std::uint64_t revision();
  StoredChanges changes_since(std::uint64_t revision);
  // False, with nothing changed, unless the store was at the revision before the sandbox's.
  bool commit(const StoredSandbox& sandbox);

  // Of the file's sandboxes, by name. One that has none yet gets the one that is offered.
  std::map<std::string, Birth> births_of(const std::map<std::string, Birth>& offered);
  std::map<std::string, std::string> birth_ids();
  void forget_births(std::span<const std::string> ids);

  // In one transaction, in which change_ledger() and set_usage() may be called.
  void together(const std::function<void()>& work);
  void change_ledger(const std::string& sandbox_id, BudgetKind kind, const Rate& rate,
                     const std::function<void(Ledger&)>& change);
  void set_usage(const std::string& sandbox_id, const std::string& holder, const Usage& usage);
  Usage usage_of(const std::string& sandbox_id);
  std::uint64_t budget_used(const std::string& sandbox_id, BudgetKind kind, const Rate& rate);

  // A replica that has not called it for a few seconds is taken to be gone.
  void announce(const std::string& replica, std::uint64_t revision);
  void withdraw(const std::string& replica);
  bool has_replica_behind(const std::string& own, std::uint64_t revision);

 private:
  std::vector<Row> run(const char* statement, const Row& parameters = {});
  void connect();
  void set_up();
  void forget(const std::string& sandbox_id);

  std::optional<std::string> postgres_;
  std::filesystem::path file_;
  bool is_lasting_ = false;
  std::optional<Cipher> cipher_;
  std::recursive_mutex mutex_;
  std::unique_ptr<Database> database_;
  bool is_in_transaction_ = false;
  std::string last_error_;
  std::chrono::steady_clock::time_point next_try_;
  std::atomic<bool> is_available_ = true;
  std::atomic<std::chrono::steady_clock::time_point> stalled_from_{
      std::chrono::steady_clock::time_point::max()};
};

}  // namespace egressd
