// The changes of Sandboxes that go through the store: those of the API and of other replicas.
#include <fmt/core.h>

#include "daemon/sandboxes/sandboxes.hpp"
#include "os/notice.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Kind = ChangeFailure::Kind;

constexpr std::chrono::milliseconds store_poll_interval{50};
constexpr std::chrono::seconds announce_interval{1};
constexpr std::chrono::seconds time_for_replicas{4};
constexpr std::chrono::milliseconds time_to_store_removal{200};

tl::unexpected<ChangeFailure> failure(Kind kind, std::string detail) {
  return tl::unexpected(ChangeFailure{kind, std::move(detail)});
}

bool is_as_expected(const EntryPtr& there, const Precondition& expected) {
  if (!there) return !expected.version;
  return !expected.is_absent &&
         (expected.version.value_or("*") == "*" || expected.version == version_of(*there));
}

}  // namespace

// Ends with the table's lock. Throws StoreError.
Task<Sandboxes::Lock> Sandboxes::catch_up() {
  const std::function read = [&store = store_, revision = revision_] {
    return store.changes_since(revision);
  };
  const StoredChanges changes = co_await store_thread_.run(loop_, read);
  Lock table = co_await table_mutex_.lock();
  co_await take_stored(changes, "replica");
  last_look_ = Clock::now();
  if (is_cut_off_) co_await set_cut_off(false);
  co_return table;
}

// With the table's lock.
Task<> Sandboxes::take_stored(const StoredChanges& changes, std::string cause) {
  std::map<std::string, const StoredSandbox*> latest;  // by id
  for (const StoredSandbox& stored : changes.sandboxes) latest[stored.birth.id] = &stored;
  // Whatever changes gives up its addresses first, since the store keeps only the last versions.
  std::vector<EntryPtr> outdated;
  for (const StoredSandbox& stored : changes.sandboxes) {
    const EntryPtr entry = registry_.find(stored.name);
    if (entry && entry->birth.id == stored.birth.id && entry->revision != stored.revision)
      outdated.push_back(entry);
  }
  if (changes.is_everything) {
    for (const auto& [name, entry] : registry_.all()) {
      if (entry->is_from_api() && !latest.contains(entry->birth.id)) outdated.push_back(entry);
    }
  }
  std::map<std::string, EntryPtr> replaced;
  for (const EntryPtr& entry : outdated) {
    registry_.remove(entry->name());
    const auto stored = latest.find(entry->birth.id);
    if (stored != latest.end() && !stored->second->definition.empty()) {
      replaced.emplace(entry->name(), entry);
    } else {
      co_await enforce(entry, nullptr, cause);
    }
  }
  std::vector<EntryPtr> admitted;
  for (const StoredSandbox& stored : changes.sandboxes) {
    const EntryPtr there = registry_.find(stored.name);
    if (stored.definition.empty() || (there && there->revision == stored.revision)) continue;
    if (there) replaced.emplace(stored.name, there);
    admitted.push_back(admit(entry_of(stored, nullptr)));
  }
  TableChange together{loaded_};
  for (EntryPtr& entry : admitted) {
    if (has_link(entry)) {
      const std::function claim = [this, entry] { return links_.claim(*entry); };
      const auto claimed = co_await firewall_thread_->run(loop_, claim);
      if (!claimed) registry_.put(entry = std::make_shared<Entry>(closed(*entry, claimed.error())));
    }
    if (is_in_force(*entry)) together.put.push_back(entry);
    if (!is_in_force(*entry)) together.removed.push_back(entry->name());
  }
  // Two may have swapped addresses, which the proxy can take only in one step.
  if (admitted.size() > 1) co_await listener_.tell_proxy(together);
  for (const EntryPtr& entry : admitted) co_await enforce(replaced[entry->name()], entry, cause);
  revision_ = changes.revision;
}

// Ends with the table's lock.
Task<tl::expected<Sandboxes::Lock, ChangeFailure>> Sandboxes::check(const std::string& name,
                                                                    const Precondition& expected) {
  if (!loaded_->configuration().identifies || !firewall_thread_)
    co_return failure(
        Kind::conflict,
        "This proxy serves one sandbox. A `serve` whose file has a [sandbox] table takes more.");
  if (!store_.is_lasting())
    co_return failure(Kind::unavailable,
                      "There is no folder for the state. Set state.dir, and start egressd again.");
  std::optional<Lock> table;
  try {
    Lock taken = co_await catch_up();
    table.emplace(std::move(taken));
  } catch (const StoreError& error) {
    co_return failure(Kind::unavailable, error.what());
  }
  const EntryPtr there = registry_.find(name);
  if (there && !there->is_from_api())
    co_return failure(Kind::conflict,
                      "The main file defines that sandbox, so it changes by a reload.");
  if (there && expected.is_absent)
    co_return failure(Kind::outdated, "There is a sandbox of that name already.");
  if (!is_as_expected(there, expected))
    co_return failure(Kind::outdated, "The sandbox is not at that version. Read it again.");
  co_return std::move(*table);
}

// False if another replica was first. After a failure it may be stored, and is then caught up with.
Task<tl::expected<bool, ChangeFailure>> Sandboxes::commit(StoredSandbox stored) try {
  const std::function write = [&store = store_, stored] { return store.commit(stored); };
  const bool is_stored = co_await store_thread_.run(loop_, write);
  co_return is_stored;
} catch (const StoreError& error) {
  co_return failure(Kind::unavailable, error.what());
}

// Links of two hosts may have the same addresses. A sandbox with no link is on every host.
std::optional<std::string> Sandboxes::conflict_elsewhere(const Entry& entry) const {
  if (!store_.is_shared()) return std::nullopt;
  for (const auto& [name, other] : registry_.all()) {
    if (other->host.empty() || other->host == host_) continue;
    const auto place = [&other] {
      return fmt::format("sandbox {} on the host {}", other->name(), printable(other->host));
    };
    if (name == entry.name()) return "Only a replica there can change " + place();
    if (entry.token && entry.token == other->token) return place() + " has the same token";
    if (!entry.host.empty()) continue;
    for (const IpRange& range : entry.settings.sources) {
      if (std::ranges::any_of(other->settings.sources, [&range](const IpRange& taken) {
            return taken.contains(range.first()) || range.contains(taken.first());
          }))
        return fmt::format("{} overlaps the sources of {}", range.text(), place());
    }
  }
  return std::nullopt;
}

// With the table's lock. It claims the sandbox's link.
Task<tl::expected<Sandboxes::Put, ChangeFailure>> Sandboxes::prepare_put(
    const std::string& name, const nlohmann::json& definition) {
  const EntryPtr before = registry_.find(name);
  if (!before && registry_.all().size() >= max_sandboxes)
    co_return failure(Kind::conflict,
                      fmt::format("One proxy serves up to {} sandboxes.", max_sandboxes));
  nlohmann::json whole = definition;
  if (before) keep_secrets(whole, nlohmann::json::parse(before->definition));
  Definition read = read_definition(name, whole, loaded_->configuration());
  if (!read.errors.empty())
    co_return Failure(
        {Kind::invalid, "The sandbox's definition has errors.", std::move(read.errors)});
  Put put{.is_new = !before, .warnings = std::move(read.warnings)};
  const StoredSandbox stored{name, before ? before->birth : Birth{random_digits(16), wall_time()},
                             revision_ + 1, read.sandbox.interface.empty() ? "" : host_,
                             SecretText(whole.dump())};
  put.entry = std::make_shared<Entry>(entry_of(stored, std::move(read), nullptr));
  if (const auto conflict = registry_.conflict_of(*put.entry))
    co_return failure(Kind::conflict, *conflict + ".");
  if (const auto conflict = conflict_elsewhere(*put.entry))
    co_return failure(Kind::conflict, *conflict + ".");
  if (!has_link(put.entry)) co_return put;
  const std::function claim = [this, entry = put.entry] { return links_.claim(*entry); };
  const auto claimed = co_await firewall_thread_->run(loop_, claim);
  if (claimed) co_return put;
  co_return Failure({Kind::invalid,
                     "The firewall cannot confine the sandbox.",
                     {{"/interface", 0, claimed.error()}}});
}

Task<tl::expected<Sandboxes::Put, ChangeFailure>> Sandboxes::store_put(
    const std::string& name, const nlohmann::json& definition, const Precondition& expected) {
  while (true) {
    auto checked = co_await check(name, expected);
    if (!checked) co_return Failure(std::move(checked.error()));
    const EntryPtr before = registry_.find(name);
    if (before && before->expiry().value_or(WallTime::max()) <= wall_time()) {
      checked->unlock();
      const Precondition any;
      auto removed = co_await store_removal(name, any, "ttl");
      if (!removed && removed.error().kind != Kind::absent)
        co_return Failure(std::move(removed.error()));
      continue;
    }
    auto put = co_await prepare_put(name, definition);
    if (!put) co_return put;
    const std::shared_ptr<const Loaded> read_against = loaded_;
    pending_.put(put->entry);
    checked->unlock();
    const StoredSandbox stored = put->entry->stored_form();
    auto is_stored = co_await commit(stored);
    const Lock table = co_await table_mutex_.lock();
    pending_ = Registry();
    const EntryPtr there = registry_.find(name);
    if (is_stored.value_or(false) && loaded_ == read_against && there == before) {
      revision_ = stored.revision;
      registry_.put(put->entry);
      co_await enforce(before, put->entry, "api");
      co_return put;
    }
    if (has_link(put->entry)) {
      const std::function undo = [this, there, name] {
        if (!has_link(there) || !links_.claim(*there)) links_.release(name);
        return true;
      };
      co_await firewall_thread_->run(loop_, undo);
    }
    if (!is_stored) co_return Failure(std::move(is_stored.error()));
    if (!*is_stored) continue;
    // A reload or a ttl has come between, so it is read again, as another replica's would be.
    const StoredChanges own{.revision = stored.revision, .sandboxes = {stored}};
    co_await take_stored(own, "api");
    put->entry = registry_.find(name);
    const std::string& fault = put->entry->settings.fault;
    if (fault.empty()) co_return put;
    co_return failure(Kind::conflict,
                      "The sandbox is stored, but a reload has since spoiled it: " + fault);
  }
}

Task<tl::expected<EntryPtr, ChangeFailure>> Sandboxes::store_removal(const std::string& name,
                                                                     const Precondition& expected,
                                                                     std::string cause) {
  while (true) {
    auto checked = co_await check(name, expected);
    if (!checked) co_return Failure(std::move(checked.error()));
    EntryPtr entry = registry_.find(name);
    if (!entry) co_return failure(Kind::absent, "There is no sandbox of that name.");
    checked->unlock();
    const StoredSandbox removal{name, entry->birth, revision_ + 1};
    auto is_stored = co_await commit(removal);
    if (!is_stored) co_return Failure(std::move(is_stored.error()));
    if (!*is_stored) continue;
    const Lock table = co_await table_mutex_.lock();
    revision_ = removal.revision;
    entry = registry_.find(name);  // which a reload may have read again
    registry_.remove(name);
    co_await enforce(entry, nullptr, cause);
    co_return entry;
  }
}

Task<tl::expected<Sandboxes::Put, ChangeFailure>> Sandboxes::put(std::string name,
                                                                 const nlohmann::json& definition,
                                                                 Precondition expected) {
  Lock store = co_await store_mutex_.lock();
  auto put = co_await store_put(name, definition, expected);
  store.unlock();
  if (put) co_await await_replicas(put->entry->revision);
  co_return put;
}

Task<tl::expected<EntryPtr, ChangeFailure>> Sandboxes::remove(std::string name,
                                                              Precondition expected) {
  EntryPtr suspended;
  Timer patience(loop_, [this, &name, &expected, &suspended, &patience] {
    const EntryPtr entry = registry_.find(name);
    if (!entry || !entry->is_from_api() || !is_as_expected(entry, expected))
      return patience.set({});  // a change that is ahead of this one may bring it
    suspended = entry;
    tasks_.add(set_suspended(entry, true));
  });
  patience.set(time_to_store_removal);
  Lock store = co_await store_mutex_.lock();
  auto removed = co_await store_removal(name, expected, "api");
  store.unlock();
  patience.cancel();
  if (suspended) co_await set_suspended(suspended, false);
  if (removed) co_await await_replicas(revision_);
  co_return removed;
}

// One that does not answer is soon taken to be gone.
Task<> Sandboxes::await_replicas(std::uint64_t revision) try {
  const std::function is_one_behind = [&store = store_, own = replica_, revision] {
    return store.has_replica_behind(own, revision);
  };
  for (const auto deadline = Clock::now() + time_for_replicas;
       store_.is_shared() && Clock::now() < deadline;) {
    const bool is_behind = co_await store_thread_.run(loop_, is_one_behind);
    if (!is_behind) break;
    co_await pause_for({});
  }
} catch (const StoreError&) {
  co_return;  // The change is stored, and each replica takes it when it can.
}

Task<> Sandboxes::follow_store() {
  std::uint64_t announced = revision_;
  const Clock::duration pause = store_.is_shared() ? Clock::duration() : store_poll_interval;
  for (Clock::time_point next_announcement;;) {
    co_await pause_for(pause);
    try {
      const std::function look = [&store = store_] { return store.revision(); };
      const std::uint64_t stored = co_await store_thread_.run(loop_, look);
      std::uint64_t in_force = stored;
      if (stored != revision_ || is_cut_off_ || store_mutex_.is_locked()) {
        const Lock store = co_await store_mutex_.lock();
        co_await catch_up();
        in_force = revision_;
      }
      last_look_ = Clock::now();
      co_await forget_births();
      if (!store_.is_shared() || (announced == in_force && Clock::now() < next_announcement))
        continue;
      const std::function announce = [&store = store_, own = replica_, in_force] {
        store.announce(own, in_force);
        return in_force;
      };
      announced = co_await store_thread_.run(loop_, announce);
      next_announcement = Clock::now() + announce_interval;
    } catch (const StoreError&) {
      continue;  // The store has said so itself.
    } catch (const std::exception& error) {
      notice_internal_error(error);
    }
  }
}

Task<> Sandboxes::forget_births() try {
  if (gone_births_.empty()) co_return;
  const std::function forget = [&store = store_, ids = gone_births_] {
    store.forget_births(ids);
    return ids;
  };
  const std::vector<std::string> forgotten = co_await store_thread_.run(loop_, forget);
  const std::set<std::string> ids(forgotten.begin(), forgotten.end());
  std::erase_if(gone_births_, [&ids](const std::string& id) { return ids.contains(id); });
} catch (const StoreError&) {
  co_return;  // follow_store() tries again.
}

Task<> Sandboxes::remove_expired() {
  for (bool is_removed = false;;) {
    if (!std::exchange(is_removed, false)) co_await pause_for(store_poll_interval);
    if (!store_.is_available() || !registry_.first_expired(wall_time(), false)) continue;
    try {
      const Lock store = co_await store_mutex_.lock();
      const EntryPtr entry = registry_.first_expired(wall_time(), false);
      if (!entry) continue;
      const Precondition unchanged{version_of(*entry)};
      const auto removed = co_await store_removal(entry->name(), unchanged, "ttl");
      is_removed = removed.has_value();
    } catch (const std::exception& error) {
      notice_internal_error(error);
    }
  }
}

}  // namespace egressd
