// The keeper's side of one instance's journal, which is a folder: the file that the proxy shares,
// and one of the keeper's own. It makes batches of chained lines. A batch is stored with the
// chain's new end in one step, so after a kill at any point each line is written once.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "os/host_files.hpp"
#include "os/mapped_file.hpp"
#include "proxy/telemetry/journal_layout.hpp"
#include "wire/log_chain.hpp"

namespace egressd {

class Authority;

struct LogEvent {
  std::string name;
  std::string members;  // further JSON, each with a comma before it
};

class JournalReader {
 public:
  // A new instance's, in `all`. Throws std::runtime_error, also if the disk has no room for it.
  JournalReader(const Path& all, JournalSizes sizes);
  // Those in `all` whose keeper was killed.
  static std::vector<std::unique_ptr<JournalReader>> abandoned_in(const Path& all);

  // For the proxy.
  int shared_file() const { return shared_file_.get(); }
  JournalSizes sizes() const;
  // Call it when no proxy runs. Any thread may call these two.
  void orphan_open_requests();
  void set_log_working(bool is_working) { view_.head.is_log_working = is_working ? 1 : 0; }

  // The last batch, or nothing once it has been written.
  std::string_view batch() const;
  void finish_batch();
  // Each makes the next batch. The first is false if there is nothing to write.
  bool take_lines();
  void take_event(const LogEvent& event, const Authority& signer);

  const ChainLink& chain() const;
  std::uint64_t lost_lines() const { return view_.head.lost_lines + refused_lines_; }

  // Where its lines go.
  void set_destination(const Path& path, std::uint64_t inode);
  std::pair<Path, std::uint64_t> destination() const;

  void remove();

 private:
  struct Position;
  struct Own;
  JournalReader(Path folder, FileDescriptor lock, std::optional<JournalSizes> new_sizes);

  const Position& position() const;
  std::span<JournalSlot> used_slots() const;
  void commit(Position next);
  std::vector<JournalSlot*> add_orphans(Position& next);
  void add_ring(Position& next);

  Path folder_;
  FileDescriptor lock_;
  MappedFile own_file_;
  Own& own_;
  FileDescriptor shared_file_;
  MappedFile shared_;
  JournalView view_;
  std::string copied_;
  std::string lines_;
  std::uint64_t refused_lines_ = 0;
  std::uint64_t seen_lost_lines_ = 0;
  std::atomic<bool> has_orphans_ = false;
};

}  // namespace egressd
