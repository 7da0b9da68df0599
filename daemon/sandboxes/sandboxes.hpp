// Changes the sandboxes, one change at a time: by a reload, by the API, by another replica or by a
// ttl. A change has ended only when the store, the firewall and the proxy have it. It belongs to
// the keeper's loop, and none of its tasks may be cancelled while that runs.
//
// A change of the store holds `store_mutex_` throughout. `table_mutex_` guards the registry, the
// firewall and the proxy's table. It is taken second, and is never held while the store is awaited,
// so a store that hangs holds up no reload, ttl or removal.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>

#include "daemon/record/journal_reader.hpp"
#include "daemon/sandboxes/links.hpp"
#include "daemon/sandboxes/loaded.hpp"
#include "daemon/sandboxes/registry.hpp"
#include "os/io/async_mutex.hpp"
#include "os/io/background_thread.hpp"
#include "os/io/task_group.hpp"
#include "settings/sandbox_definition.hpp"

namespace egressd {

struct ChangeFailure {
  enum class Kind : std::uint8_t { absent, conflict, outdated, invalid, unavailable };
  Kind kind = Kind::unavailable;
  std::string detail;
  std::vector<DefinitionError> errors;
};

// What a caller expects to be there, as HTTP's If-Match and If-None-Match say it.
struct Precondition {
  std::optional<std::string> version;  // or "*" for any
  bool is_absent = false;
};

std::string version_of(const Entry& entry);

class ChangeListener {
 public:
  ChangeListener() = default;
  ChangeListener(const ChangeListener&) = delete;
  ChangeListener& operator=(const ChangeListener&) = delete;
  virtual ~ChangeListener() = default;

  // Ends when no proxy serves under what was before.
  virtual Task<> tell_proxy(TableChange change) = 0;
  virtual void note(LogEvent event) = 0;
};

class Sandboxes {
 public:
  struct Put {
    EntryPtr entry;
    bool is_new = false;
    std::vector<std::string> warnings;
  };

  // Reads the store. All that touches it goes through `store_thread`, in order. Throws
  // std::runtime_error.
  Sandboxes(EventLoop& loop, Store& store, BackgroundThread& store_thread, Links& links,
            ChangeListener& listener, std::shared_ptr<const Loaded> first);
  Sandboxes(const Sandboxes&) = delete;
  Sandboxes& operator=(const Sandboxes&) = delete;
  ~Sandboxes();

  const Registry& registry() const { return registry_; }
  const std::shared_ptr<const Loaded>& loaded() const { return loaded_; }
  // Whether the proxy is to serve it now.
  bool is_in_force(const Entry& entry) const;
  // For a new proxy.
  TableChange everything() const;
  // Lines on what the last load could not put in force.
  const std::string& faults() const { return faults_; }

  Task<> load(std::shared_ptr<const Loaded> next);
  Task<tl::expected<Put, ChangeFailure>> put(std::string name, const nlohmann::json& definition,
                                             Precondition expected);
  // Gives what was removed. While the store is slow to take that, the sandbox is not served.
  Task<tl::expected<EntryPtr, ChangeFailure>> remove(std::string name, Precondition expected);

 private:
  using Lock = AsyncMutex::Lock;
  using Failure = tl::unexpected<ChangeFailure>;

  // What is in force, in sandboxes.cpp.
  std::optional<std::string> conflict_of(const Entry& entry) const;
  Entry entry_of(StoredSandbox stored, Definition read, const Entry* before) const;
  Entry entry_of(const StoredSandbox& stored, const Entry* before) const;
  EntryPtr admit(Entry entry);
  std::vector<EntryPtr> served_with_links() const;
  void close_refused(const std::map<std::string, std::string>& refusals);
  void take_files(std::shared_ptr<const Loaded> next);
  TableChange changes_since(const TableChange& old) const;
  Task<> apply_around_firewall(const TableChange& before, const TableChange& change);
  Task<> enforce(EntryPtr before, EntryPtr after, std::string cause);
  Task<> set_suspended(EntryPtr entry, bool is_suspended);
  Task<> set_cut_off(bool is_cut_off);
  Task<> end_lifetimes();
  Task<> pause_for(Clock::duration time);

  // What goes through the store, in stored_changes.cpp.
  Task<Lock> catch_up();
  Task<> take_stored(const StoredChanges& changes, std::string cause);
  Task<tl::expected<Lock, ChangeFailure>> check(const std::string& name,
                                                const Precondition& expected);
  Task<tl::expected<bool, ChangeFailure>> commit(StoredSandbox stored);
  std::optional<std::string> conflict_elsewhere(const Entry& entry) const;
  Task<tl::expected<Put, ChangeFailure>> prepare_put(const std::string& name,
                                                     const nlohmann::json& definition);
  Task<tl::expected<Put, ChangeFailure>> store_put(const std::string& name,
                                                   const nlohmann::json& definition,
                                                   const Precondition& expected);
  Task<tl::expected<EntryPtr, ChangeFailure>> store_removal(const std::string& name,
                                                            const Precondition& expected,
                                                            std::string cause);
  Task<> await_replicas(std::uint64_t revision);
  Task<> follow_store();
  Task<> forget_births();
  Task<> remove_expired();

  EventLoop& loop_;
  Store& store_;
  BackgroundThread& store_thread_;
  Links& links_;
  ChangeListener& listener_;
  std::string replica_ = random_digits(16);
  std::string host_;
  std::shared_ptr<const Loaded> loaded_;
  Registry registry_;
  Registry pending_;  // one that is being stored, whose name and addresses no reload may take
  std::uint64_t revision_ = 0;
  std::string faults_;
  std::vector<std::string> gone_births_;  // ids that the file has lost and the store still has
  Clock::time_point last_look_ = Clock::now();
  bool is_cut_off_ = false;  // from the store for so long that the API's sandboxes are not served
  std::multiset<std::string> suspended_;  // ids whose removal waits for the store
  AsyncMutex store_mutex_{loop_};
  AsyncMutex table_mutex_{loop_};
  std::optional<BackgroundThread> firewall_thread_;
  TaskGroup tasks_{loop_};
};

}  // namespace egressd
