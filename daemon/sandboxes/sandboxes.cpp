#include "daemon/sandboxes/sandboxes.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include "os/notice.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::chrono::milliseconds lifetime_poll_interval{50};

bool has_same_link(const Entry& one, const Entry& other) {
  return one.settings.sources == other.settings.sources &&
         one.settings.interface == other.settings.interface;
}

EntryPtr with_sources_of_both(Entry entry, const Entry& other) {
  std::erase_if(entry.settings.sources, [&other](const IpRange& range) {
    return std::ranges::count(other.settings.sources, range) == 0;
  });
  return std::make_shared<Entry>(std::move(entry));
}

// All that a definition is read against.
bool reads_alike(const Configuration& one, const Configuration& other) {
  return one.identifies == other.identifies && one.credentials == other.credentials &&
         one.shared_deny == other.shared_deny && one.mode == other.mode &&
         one.describes == other.describes;
}

}  // namespace

std::string version_of(const Entry& entry) {
  return fmt::format("{}-{}", entry.birth.id, entry.revision);
}

Sandboxes::Sandboxes(EventLoop& loop, Store& store, BackgroundThread& store_thread, Links& links,
                     ChangeListener& listener, std::shared_ptr<const Loaded> first)
    : loop_(loop),
      store_(store),
      store_thread_(store_thread),
      links_(links),
      listener_(listener),
      loaded_(first) {
  if (utsname names{}; store.is_shared() && uname(&names) == 0)
    host_ = static_cast<const char*>(names.nodename);
  if (store.is_lasting()) {
    const StoredChanges stored = store.changes_since(0);
    revision_ = stored.revision;
    for (const StoredSandbox& sandbox : stored.sandboxes) {
      if (!sandbox.definition.empty()) admit(entry_of(sandbox, nullptr));
    }
    if (store.is_shared()) store.announce(replica_, revision_);
    tasks_.add(follow_store());
  }
  take_files(std::move(first));
  const auto refusals = links_.claim_only(served_with_links());
  if (!refusals) throw std::runtime_error(refusals.error());
  close_refused(*refusals);
  // Another replica may still have the file of before.
  if (store.is_lasting() && !store.has_replica_behind(replica_, revision_ + 1)) {
    for (const auto& [name, id] : store.birth_ids()) {
      if (!loaded_->entries().contains(name)) gone_births_.push_back(id);
    }
    store.forget_births(std::exchange(gone_births_, {}));
  }
  if (loaded_->configuration().request.isolates_faults) {
    firewall_thread_.emplace();
    tasks_.add(end_lifetimes());
    tasks_.add(remove_expired());
  }
}

Sandboxes::~Sandboxes() {
  if (!store_.is_shared()) return;
  store_thread_.post([&store = store_, replica = replica_] {
    if (store.is_available()) store.withdraw(replica);
  });
}

bool Sandboxes::is_in_force(const Entry& entry) const {
  return entry.is_served && !(is_cut_off_ && entry.is_from_api()) &&
         !suspended_.contains(entry.birth.id);
}

std::optional<std::string> Sandboxes::conflict_of(const Entry& entry) const {
  if (auto conflict = registry_.conflict_of(entry)) return conflict;
  return pending_.conflict_of(entry);
}

TableChange Sandboxes::everything() const {
  TableChange change{loaded_};
  for (const auto& [name, entry] : registry_.all()) {
    if (is_in_force(*entry)) change.put.push_back(entry);
  }
  return change;
}

Entry Sandboxes::entry_of(StoredSandbox stored, Definition read, const Entry* before) const {
  for (const DefinitionError& error : read.errors)
    add_line(read.sandbox.fault,
             fmt::format("{}{}: {}", error.pointer,
                         error.line == 0 ? "" : fmt::format(":{}", error.line), error.message));
  Entry entry = Entry::from(std::move(read.sandbox), loaded_->configuration(), before);
  entry.token = read.token;
  entry.birth = std::move(stored.birth);
  entry.revision = stored.revision;
  entry.host = std::move(stored.host);
  entry.definition = std::move(stored.definition);
  return entry;
}

// Only the rules of the same definition can be kept, since a later one may have withdrawn some.
Entry Sandboxes::entry_of(const StoredSandbox& stored, const Entry* before) const {
  const bool is_same = before != nullptr && before->revision == stored.revision;
  return entry_of(stored,
                  read_definition(stored.name, nlohmann::json::parse(stored.definition),
                                  loaded_->configuration()),
                  is_same ? before : nullptr);
}

EntryPtr Sandboxes::admit(Entry entry) {
  if (entry.is_from_api() && !loaded_->configuration().identifies) {
    entry = closed(std::move(entry), "the main file has no [sandbox] table");
  } else if (entry.expiry().value_or(WallTime::max()) <= wall_time() ||
             (!entry.host.empty() && entry.host != host_)) {
    entry.is_served = false;  // only on its own host does a firewall tie its addresses to it
  } else if (const auto conflict = conflict_of(entry)) {
    entry = closed(std::move(entry), *conflict);
  }
  auto admitted = std::make_shared<const Entry>(std::move(entry));
  registry_.put(admitted);
  return admitted;
}

std::vector<EntryPtr> Sandboxes::served_with_links() const {
  std::vector<EntryPtr> entries;
  for (const auto& [name, entry] : registry_.all()) {
    if (has_link(entry)) entries.push_back(entry);
  }
  return entries;
}

void Sandboxes::close_refused(const std::map<std::string, std::string>& refusals) {
  for (const auto& [name, why] : refusals) {
    add_line(faults_, fmt::format("sandbox {} is not served: {}", name, why));
    if (const EntryPtr entry = registry_.find(name))
      registry_.put(std::make_shared<Entry>(closed(*entry, why)));
  }
}

// What the API gave stays with its owner, so a name or an address never moves by a mistake here.
void Sandboxes::take_files(std::shared_ptr<const Loaded> next) {
  const bool is_read_again = !reads_alike(loaded_->configuration(), next->configuration());
  loaded_ = std::move(next);
  faults_ = loaded_->faults();
  const std::map<std::string, EntryPtr> before = registry_.all();
  for (const auto& [name, entry] : before) {
    if (!entry->is_from_api()) registry_.remove(name);
  }
  for (const auto& [name, entry] : before) {
    if (!entry->is_from_api()) continue;
    const EntryPtr now = is_read_again || !entry->is_served
                             ? admit(entry_of(entry->stored_form(), entry.get()))
                             : entry;
    if (!now->settings.fault.empty())
      add_line(faults_, fmt::format("sandbox {}, of the API: {}", name, now->settings.fault));
  }
  for (const auto& [name, entry] : loaded_->entries()) {
    const bool is_taken = registry_.find(name) || pending_.find(name);
    const auto conflict =
        is_taken ? "the API has added a sandbox of that name" : conflict_of(*entry);
    if (conflict)
      add_line(faults_, fmt::format("sandbox {} of the file is not served: {}", name, *conflict));
    if (!conflict && !entry->expiry()) {
      registry_.put(entry);
    } else if (!is_taken || !loaded_->configuration().identifies) {
      admit(*entry);
    }
  }
}

TableChange Sandboxes::changes_since(const TableChange& old) const {
  TableChange change{loaded_};
  std::map<std::string, EntryPtr> left;
  for (const EntryPtr& entry : old.put) left.emplace(entry->name(), entry);
  for (const EntryPtr& entry : everything().put) {
    const auto was = left.extract(entry->name());
    if (!was || !has_same_link(*was.mapped(), *entry) ||
        was.mapped()->terms(old.loaded->configuration(), old.loaded->broker()) !=
            entry->terms(loaded_->configuration(), loaded_->broker()) ||
        old.loaded->configuration().audit != loaded_->configuration().audit) {
      change.put.push_back(entry);
    }
  }
  for (const auto& [name, entry] : left) change.removed.push_back(name);
  return change;
}

// Withdrawals come first, then the links, and only then does an address get a new owner.
Task<> Sandboxes::apply_around_firewall(const TableChange& before, const TableChange& change) {
  std::map<std::string, EntryPtr> old;
  for (const EntryPtr& entry : before.put) old.emplace(entry->name(), entry);
  const std::vector<EntryPtr> linked = served_with_links();
  const bool has_links = firewall_thread_ && (!linked.empty() || !pending_.all().empty() ||
                                              std::ranges::any_of(before.put, has_link));
  TableChange first{loaded_, {}, change.removed};
  std::vector<EntryPtr> later;
  for (const EntryPtr& entry : change.put) {
    const EntryPtr& was = old[entry->name()];
    const bool is_same = was && was->birth.id == entry->birth.id;
    if (!has_links || (is_same && has_same_link(*was, *entry))) {
      first.put.push_back(entry);
      continue;
    }
    later.push_back(entry);
    if (is_same) first.put.push_back(with_sources_of_both(*entry, *was));
    if (was && !is_same) first.removed.push_back(entry->name());
  }
  co_await listener_.tell_proxy(first);
  if (!firewall_thread_) co_return;
  const std::function claim = [this, linked] { return links_.claim_only(linked); };
  const auto claimed = co_await firewall_thread_->run(loop_, claim);
  Links::Refusals refusals = claimed.value_or(Links::Refusals());
  if (!claimed) add_line(faults_, claimed.error());
  TableChange last{loaded_};
  for (const EntryPtr& entry : later) {
    if (!claimed && has_link(entry)) refusals[entry->name()] = "its link is not confined";
    if (!refusals.contains(entry->name())) last.put.push_back(entry);
  }
  close_refused(refusals);
  for (const auto& [name, why] : refusals) last.removed.push_back(name);
  if (!last.put.empty() || !last.removed.empty()) co_await listener_.tell_proxy(last);
}

Task<> Sandboxes::load(std::shared_ptr<const Loaded> next) {
  const Lock table = co_await table_mutex_.lock();
  const TableChange before = everything();
  next->broker().start(firewall_thread_.has_value());  // a run asks only when a request needs it
  take_files(std::move(next));
  const TableChange change = changes_since(before);
  co_await apply_around_firewall(before, change);
  for (const EntryPtr& entry : before.put) {
    const EntryPtr now = registry_.find(entry->name());
    if (!now || now->birth.id != entry->birth.id) loaded_->broker().forget(entry->name());
  }
  for (const auto& [name, entry] : before.loaded->entries()) {
    if (!entry->birth.id.empty() && !loaded_->entries().contains(name))
      gone_births_.push_back(entry->birth.id);
  }
  if (store_.is_available()) tasks_.add(forget_births());
}

// The registry has it already, and the link of `after` is claimed.
Task<> Sandboxes::enforce(EntryPtr before, EntryPtr after, std::string cause) {
  const Entry& either = after ? *after : *before;
  TableChange change{loaded_};
  if (after && is_in_force(*after)) {
    change.put.push_back(after);
  } else {
    change.removed.push_back(either.name());
  }
  const bool is_same_sandbox = before && after && before->birth.id == after->birth.id;
  if (!is_same_sandbox) loaded_->broker().forget(either.name());
  co_await listener_.tell_proxy(change);
  // It may have fetched a token until now.
  if (before && !is_same_sandbox) loaded_->broker().forget(either.name());
  if (has_link(before) && !has_link(after)) {
    const std::function release = [this, name = before->name()] {
      links_.release(name);
      return true;
    };
    co_await firewall_thread_->run(loop_, release);
  }
  const char* event = is_same_sandbox ? "sandbox_updated" : "sandbox_added";
  if (!after) event = "sandbox_removed";
  if (cause == "ttl") event = "sandbox_expired";
  if (cause == "ttl" && !(before && before->is_served)) co_return;
  listener_.note(
      {event, fmt::format(R"(,"sandbox":"{}","sandbox_id":"{}","policy":"{}","by":"{}")",
                          either.name(), either.birth.id, either.settings.digest, cause)});
}

Task<> Sandboxes::pause_for(Clock::duration time) {
  Event over(loop_);
  Timer timer(loop_, over);
  timer.set(time);
  co_await over.wait();
}

Task<> Sandboxes::set_suspended(EntryPtr entry, bool is_suspended) {
  const Lock table = co_await table_mutex_.lock();
  const std::string& id = entry->birth.id;
  if (is_suspended) {
    suspended_.insert(id);
  } else {
    suspended_.erase(suspended_.find(id));
  }
  const EntryPtr now = registry_.find(entry->name());
  if (!now || now->birth.id != id) co_return;
  TableChange change{loaded_};
  if (is_in_force(*now)) {
    change.put.push_back(now);
  } else {
    change.removed.push_back(now->name());
  }
  co_await listener_.tell_proxy(change);
}

// With the table's lock.
Task<> Sandboxes::set_cut_off(bool is_cut_off) {
  const TableChange before = everything();
  is_cut_off_ = is_cut_off;
  notice(is_cut_off ? "the store has been out of reach for state.max_outage, so the API's "
                      "sandboxes are not served"
                    : "the API's sandboxes are served again");
  const TableChange change = changes_since(before);
  co_await listener_.tell_proxy(change);
}

// A sandbox is cut off here whether or not the store can be told.
Task<> Sandboxes::end_lifetimes() {
  const auto is_outage_too_long = [this] {
    return store_.is_shared() && !is_cut_off_ &&
           Clock::now() - last_look_ > loaded_->configuration().state.max_outage;
  };
  while (true) {
    co_await pause_for(lifetime_poll_interval);
    try {
      // Other replicas may have given their addresses away since.
      if (is_outage_too_long()) {
        const Lock table = co_await table_mutex_.lock();
        if (is_outage_too_long()) co_await set_cut_off(true);
      }
      while (registry_.first_expired(wall_time(), true)) {
        const Lock table = co_await table_mutex_.lock();
        const EntryPtr entry = registry_.first_expired(wall_time(), true);
        if (entry) co_await enforce(entry, admit(*entry), "ttl");
      }
    } catch (const std::exception& error) {
      notice_internal_error(error);
    }
  }
}

}  // namespace egressd
