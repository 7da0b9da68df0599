#include "daemon/store/store.hpp"

#include <fmt/core.h>

#include "daemon/store/state_folder.hpp"
#include "os/notice.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using std::to_string;

constexpr std::string_view schema_version = "1";
// A replica that is further behind than this reads everything.
constexpr std::uint64_t kept_removals = 2000;
constexpr std::chrono::seconds replica_life{3};
constexpr std::chrono::milliseconds pause_after_failure{250};
constexpr std::chrono::seconds longest_statement{2};

constexpr std::array schema{
    "CREATE TABLE IF NOT EXISTS egressd_store (one INTEGER PRIMARY KEY, version INTEGER NOT NULL, "
    "revision BIGINT NOT NULL, key_check TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS egressd_sandboxes (id TEXT PRIMARY KEY, name TEXT NOT NULL, "
    "created BIGINT NOT NULL, revision BIGINT NOT NULL UNIQUE, host TEXT NOT NULL, definition TEXT "
    "NOT NULL)",
    "CREATE TABLE IF NOT EXISTS egressd_file_sandboxes (name TEXT PRIMARY KEY, id TEXT NOT NULL, "
    "created BIGINT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS egressd_ledgers (id TEXT, kind TEXT, ledger TEXT NOT NULL, PRIMARY "
    "KEY (id, kind))",
    "CREATE TABLE IF NOT EXISTS egressd_usage (id TEXT, holder TEXT, requests BIGINT NOT NULL, "
    "denied BIGINT NOT NULL, bytes_out BIGINT NOT NULL, bytes_in BIGINT NOT NULL, PRIMARY KEY (id, "
    "holder))",
    "CREATE TABLE IF NOT EXISTS egressd_replicas (id TEXT PRIMARY KEY, revision BIGINT NOT NULL, "
    "seen BIGINT NOT NULL)"};

std::uint64_t number_in(const std::string& text) { return parse_decimal(text).value_or(0); }
std::string text_of(WallTime time) { return to_string(time.time_since_epoch().count()); }
WallTime time_in(const std::string& text) {
  return WallTime(std::chrono::milliseconds(number_in(text)));
}
std::string text_of(BudgetKind kind) {
  return kind == BudgetKind::requests ? "requests" : "bytes_out";
}

// No proxy can make a sum overflow.
std::string bounded_text(std::uint64_t count) {
  return to_string(std::min(count, std::uint64_t{1} << 52U));
}

}  // namespace

Store::Store(const Configuration& configuration, bool is_for_run) {
  const StateSettings& state = configuration.state;
  const auto folder = is_for_run ? std::nullopt : open_state_folder(configuration);
  is_lasting_ = folder || (state.postgres && !is_for_run);
  if (!is_lasting_) return;
  postgres_ = state.postgres;
  if (!postgres_) file_ = *folder / "state.db";
  cipher_.emplace(state_key(state, folder));
  // Replicas that start together may trip over each other's new tables.
  for (int tries_left = 3; !database_; --tries_left) {
    try {
      connect();
    } catch (const StoreError& error) {
      if (tries_left == 0)
        throw std::runtime_error(std::string("cannot open the state: ") + error.what());
    }
  }
}

void Store::connect() {
  database_ = postgres_ ? open_postgres(*postgres_) : open_sqlite(file_);
  try {
    set_up();
  } catch (const std::exception&) {
    database_.reset();
    throw;
  }
}

void Store::set_up() {
  database_->run(schema.front(), {});
  database_->run("INSERT INTO egressd_store VALUES (1, $1, 0, $2) ON CONFLICT DO NOTHING",
                 {std::string(schema_version), cipher_ ? cipher_->seal("", "key") : ""});
  const Row row = database_->run("SELECT version, key_check FROM egressd_store", {}).at(0);
  if (row[0] != schema_version)
    throw StoreError(
        fmt::format("its schema has version {}, and this egressd reads {}; use a newer one",
                    printable(row[0]), schema_version));
  if (cipher_ && !cipher_->unseal(row[1], "key"))
    throw StoreError(
        "it was written with another key; give every replica the same state.key, or restore the "
        "file of that name");
  for (const char* statement : schema) database_->run(statement, {});
}

bool Store::is_stalled() const { return std::chrono::steady_clock::now() > stalled_from_.load(); }

// After a failure, a new connection is the one sure way to end its transaction.
std::vector<Row> Store::run(const char* statement, const Row& parameters) {
  const std::lock_guard lock(mutex_);
  if (!database_ && std::chrono::steady_clock::now() < next_try_) throw StoreError(last_error_);
  stalled_from_ = std::chrono::steady_clock::now() + longest_statement;
  try {
    if (!database_) connect();
    std::vector<Row> rows = database_->run(statement, parameters);
    stalled_from_ = std::chrono::steady_clock::time_point::max();
    if (!is_available_.exchange(true)) notice("the state's store works again");
    return rows;
  } catch (const StoreError& error) {
    if (is_lasting_) database_.reset();
    stalled_from_ = std::chrono::steady_clock::time_point::max();
    last_error_ = error.what();
    next_try_ = std::chrono::steady_clock::now() + pause_after_failure;
    if (is_available_.exchange(false)) notice("the state's store fails: " + last_error_);
    throw;
  }
}

void Store::together(const std::function<void()>& work) {
  const std::lock_guard lock(mutex_);
  if (is_in_transaction_) return work();
  run("BEGIN");
  is_in_transaction_ = true;
  try {
    work();
  } catch (const std::exception& error) {
    is_in_transaction_ = false;
    if (database_) run("ROLLBACK");
    throw StoreError(error.what());
  }
  is_in_transaction_ = false;
  run("COMMIT");
}

std::uint64_t Store::revision() {
  return number_in(run("SELECT revision FROM egressd_store").at(0)[0]);
}

// Revisions are committed in their order, so rows up to the one that was read first are whole.
StoredChanges Store::changes_since(std::uint64_t revision) {
  StoredChanges changes{this->revision()};
  if (changes.revision == revision) return changes;
  changes.is_everything = revision == 0 || changes.revision < revision ||
                          changes.revision - revision > kept_removals / 2;
  for (Row& row : run("SELECT name, id, created, revision, host, definition FROM egressd_sandboxes "
                      "WHERE revision > $1 ORDER BY revision",
                      {to_string(changes.is_everything ? 0 : revision)})) {
    StoredSandbox sandbox{row[0], {row[1], time_in(row[2])}, number_in(row[3]), row[4]};
    // One that was tampered with is closed, and can be removed.
    if (!row[5].empty())
      sandbox.definition = cipher_.value().unseal(row[5], row[0] + ' ' + row[1]).value_or("{}");
    changes.revision = std::max(changes.revision, sandbox.revision);
    changes.sandboxes.push_back(std::move(sandbox));
  }
  return changes;
}

bool Store::commit(const StoredSandbox& sandbox) {
  const auto& [name, birth, revision, host, definition] = sandbox;
  const Row row{birth.id,
                name,
                text_of(birth.time),
                to_string(revision),
                host,
                definition.empty() ? "" : cipher_.value().seal(definition, name + ' ' + birth.id)};
  const std::string outdated = to_string(revision - std::min(revision, kept_removals));
  bool is_next = false;
  const std::lock_guard lock(mutex_);
  run("SELECT 1");  // so that there is a connection
  database_->set_durable(true);
  together([&] {
    is_next = !run("UPDATE egressd_store SET revision = $1 WHERE revision = $2 RETURNING one",
                   {row[3], to_string(revision - 1)})
                   .empty();
    if (!is_next) return;
    run("INSERT INTO egressd_sandboxes VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE "
        "SET revision = excluded.revision, host = excluded.host, definition = excluded.definition",
        row);
    for (const Row& removed :
         run("DELETE FROM egressd_sandboxes WHERE revision = $1 AND definition = '' RETURNING id",
             {outdated}))
      forget(removed[0]);
  });
  database_->set_durable(false);
  return is_next;
}

void Store::forget(const std::string& sandbox_id) {
  run("DELETE FROM egressd_ledgers WHERE id = $1", {sandbox_id});
  run("DELETE FROM egressd_usage WHERE id = $1", {sandbox_id});
}

std::map<std::string, Birth> Store::births_of(const std::map<std::string, Birth>& offered) {
  std::map<std::string, Birth> births;
  together([&] {
    run("UPDATE egressd_store SET one = 1");  // replicas take turns
    for (const auto& [name, birth] : offered) {
      const Row row = run("INSERT INTO egressd_file_sandboxes VALUES ($1, $2, $3) ON CONFLICT "
                          "(name) DO UPDATE SET name = excluded.name RETURNING id, created",
                          {name, birth.id, text_of(birth.time)})
                          .at(0);
      births[name] = {row[0], time_in(row[1])};
    }
  });
  return births;
}

std::map<std::string, std::string> Store::birth_ids() {
  std::map<std::string, std::string> ids;
  for (const Row& row : run("SELECT name, id FROM egressd_file_sandboxes")) ids[row[0]] = row[1];
  return ids;
}

void Store::forget_births(std::span<const std::string> ids) {
  if (ids.empty()) return;
  together([&] {
    run("UPDATE egressd_store SET one = 1");
    for (const std::string& id : ids) {
      run("DELETE FROM egressd_file_sandboxes WHERE id = $1", {id});
      forget(id);
    }
  });
}

void Store::change_ledger(const std::string& sandbox_id, BudgetKind kind, const Rate& rate,
                          const std::function<void(Ledger&)>& change) {
  together([&] {
    // The write locks the row.
    const Row row = run("INSERT INTO egressd_ledgers VALUES ($1, $2, '') ON CONFLICT (id, kind) DO "
                        "UPDATE SET kind = excluded.kind RETURNING ledger",
                        {sandbox_id, text_of(kind)})
                        .at(0);
    Ledger ledger(row[0], rate, wall_time());
    change(ledger);
    run("UPDATE egressd_ledgers SET ledger = $3 WHERE id = $1 AND kind = $2",
        {sandbox_id, text_of(kind), ledger.text()});
  });
}

std::uint64_t Store::budget_used(const std::string& sandbox_id, BudgetKind kind, const Rate& rate) {
  const auto rows = run("SELECT ledger FROM egressd_ledgers WHERE id = $1 AND kind = $2",
                        {sandbox_id, text_of(kind)});
  return Ledger(rows.empty() ? "" : rows[0][0], rate, wall_time()).used();
}

void Store::set_usage(const std::string& sandbox_id, const std::string& holder,
                      const Usage& usage) {
  run("INSERT INTO egressd_usage VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id, holder) DO "
      "UPDATE SET requests = excluded.requests, denied = excluded.denied, bytes_out = "
      "excluded.bytes_out, bytes_in = excluded.bytes_in",
      {sandbox_id, holder, bounded_text(usage.requests), bounded_text(usage.denied),
       bounded_text(usage.bytes_out), bounded_text(usage.bytes_in)});
}

Usage Store::usage_of(const std::string& sandbox_id) {
  const Row row = run("SELECT SUM(requests), SUM(denied), SUM(bytes_out), SUM(bytes_in) FROM "
                      "egressd_usage WHERE id = $1",
                      {sandbox_id})
                      .at(0);
  return {number_in(row[0]), number_in(row[1]), number_in(row[2]), number_in(row[3])};
}

void Store::announce(const std::string& replica, std::uint64_t revision) {
  run("INSERT INTO egressd_replicas VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET revision = "
      "excluded.revision, seen = excluded.seen",
      {replica, to_string(revision), text_of(wall_time())});
}

void Store::withdraw(const std::string& replica) {
  run("DELETE FROM egressd_replicas WHERE id = $1 OR seen < $2",
      {replica, text_of(wall_time() - std::chrono::days(1))});
}

bool Store::has_replica_behind(const std::string& own, std::uint64_t revision) {
  return !run("SELECT id FROM egressd_replicas WHERE id <> $1 AND revision < $2 AND seen > $3",
              {own, to_string(revision), text_of(wall_time() - replica_life)})
              .empty();
}

}  // namespace egressd
