#include "daemon/record/journal_reader.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <climits>
#include <random>
#include <stdexcept>

#include "certs/authority.hpp"
#include "os/beneath.hpp"
#include "os/notice.hpp"
#include "wire/ascii.hpp"
#include "wire/base64.hpp"
#include "wire/time.hpp"

namespace egressd {
namespace {

using OrphanState = JournalSlot::State;

constexpr std::uint64_t journal_version = 1;
constexpr std::size_t batch_target = std::size_t{256} * 1024;
constexpr std::size_t longest_line = std::size_t{120} * 1024;

// All its blocks are taken now, since a store to a page with none would end the process.
FileDescriptor open_part(const FileDescriptor& folder, const char* name,
                         std::optional<std::uint64_t> new_size) {
  FileDescriptor file =
      open_beneath(folder.get(), name, O_RDWR | (new_size ? O_CREAT : 0), new_size ? 0600 : 0);
  if (file && new_size) errno = posix_fallocate(file.get(), 0, static_cast<off_t>(*new_size));
  if (!file || (new_size && errno != 0)) throw_errno("cannot make the log's journal");
  return file;
}

Path new_folder_in(const Path& all) {
  std::random_device source;
  return all / id_text((std::uint64_t{source()} << 32U) | source());
}

FileDescriptor make_and_lock(const Path& folder) {
  mkdir(folder.c_str(), 0700);
  return lock_folder(folder, LOCK_EX);
}

// Nothing in it can pass for a second line, or for one of the keeper's.
bool is_proxys_line(std::string_view line) {
  return is_printable_ascii(line) && line.size() <= longest_line && is_request_line(line) &&
         line.ends_with('}');
}

}  // namespace

struct JournalReader::Position {
  ChainLink chain;
  std::uint64_t taken = 0;  // of the ring
  std::uint64_t batch_size = 0;
};

struct JournalReader::Own {
  static Own& in(const MappedFile& file, const Path& folder,
                 std::optional<JournalSizes> new_sizes) {
    Own& own = *reinterpret_cast<Own*>(file.bytes().data());
    if (new_sizes) {
      own.sizes = *new_sizes;
      folder.filename().native().copy(own.positions[0].chain.instance.data(),
                                      sizeof(ChainLink::instance));
      own.positions[0].chain.hash.fill('0');
      own.version = journal_version;
    }
    if (file.bytes().size() != sizeof(Own) || own.version != journal_version)
      throw std::runtime_error("it is of another version, or was never used");
    return own;
  }

  std::uint64_t version;
  JournalSizes sizes;
  std::array<Position, 2> positions;
  std::atomic<std::uint8_t> current;  // which of those counts
  std::uint64_t inode;
  std::array<char, PATH_MAX> path;
  std::array<char, batch_target + longest_line + 1024> batch;
};

JournalReader::JournalReader(Path folder, FileDescriptor lock,
                             std::optional<JournalSizes> new_sizes)
    : folder_(std::move(folder)),
      lock_(lock ? std::move(lock) : make_and_lock(folder_)),
      own_file_(
          open_part(lock_, "keeper", new_sizes ? std::optional(sizeof(Own)) : std::nullopt).get()),
      own_(Own::in(own_file_, folder_, new_sizes)),
      shared_file_(open_part(lock_, "shared",
                             new_sizes ? std::optional(new_sizes->file_size()) : std::nullopt)),
      shared_(shared_file_.get()),
      view_(shared_.bytes(), own_.sizes) {
  // Before any event can take the number that a killed keeper had meant for one of these.
  for (JournalSlot& slot : used_slots()) {
    if (slot.state == OrphanState::being_written)
      slot.state = slot.end <= chain().number ? OrphanState::free : OrphanState::orphan;
  }
}

JournalReader::JournalReader(const Path& all, JournalSizes sizes)
    : JournalReader(new_folder_in(all), FileDescriptor(), sizes) {}

std::vector<std::unique_ptr<JournalReader>> JournalReader::abandoned_in(const Path& all) {
  std::vector<std::unique_ptr<JournalReader>> found;
  for (const FolderEntry& entry : list_folder(AT_FDCWD, all).value_or(std::vector<FolderEntry>())) {
    FileDescriptor lock = lock_folder(all / entry.name, LOCK_EX | LOCK_NB);
    if (!lock) continue;
    // Its start did not get as far as a proxy.
    if (const auto shared = status_of(lock.get(), "shared"); !shared || shared->st_size == 0) {
      remove_tree(open_folder(all).get(), entry.name);
      continue;
    }
    try {
      found.emplace_back(new JournalReader(all / entry.name, std::move(lock), std::nullopt));
    } catch (const std::runtime_error& error) {
      notice(fmt::format("cannot read the journal {}: {}", shown(all / entry.name), error.what()));
    }
  }
  return found;
}

JournalSizes JournalReader::sizes() const { return own_.sizes; }
const JournalReader::Position& JournalReader::position() const {
  return own_.positions.at(own_.current);
}
const ChainLink& JournalReader::chain() const { return position().chain; }

std::string_view JournalReader::batch() const {
  return std::string_view(own_.batch.data(), own_.batch.size()).substr(0, position().batch_size);
}

void JournalReader::commit(Position next) {
  next.batch_size = lines_.copy(own_.batch.data(), own_.batch.size());
  lines_.clear();
  const std::uint8_t other = own_.current == 0 ? 1 : 0;
  own_.positions.at(other) = next;
  own_.current = other;
  view_.head.taken = next.taken;
}

void JournalReader::finish_batch() { commit(position()); }

std::span<JournalSlot> JournalReader::used_slots() const {
  return view_.slots.first(std::min<std::size_t>(view_.head.used_slots, view_.slots.size()));
}

void JournalReader::orphan_open_requests() {
  for (JournalSlot& slot : used_slots()) {
    if (slot.state != OrphanState::open) continue;
    const bool has_line = slot.end != 0 && slot.end <= view_.head.written;
    slot.state = has_line ? OrphanState::free : OrphanState::orphan;
  }
  has_orphans_ = true;
}

std::vector<JournalSlot*> JournalReader::add_orphans(Position& next) {
  std::vector<JournalSlot*> added;
  const std::uint64_t lost = view_.head.lost_lines;
  const bool has_lost_more = std::exchange(seen_lost_lines_, lost) != lost;
  if (!has_orphans_.exchange(false) && !has_lost_more) return added;
  for (JournalSlot& slot : used_slots()) {
    if (slot.state != OrphanState::orphan) continue;
    if (lines_.size() >= batch_target) {
      has_orphans_ = true;
      break;
    }
    const std::string line = slot.line();
    append_chained(lines_, std::string_view(line).substr(0, line.size() - 2), next.chain);
    slot.end = next.chain.number;
    slot.state = OrphanState::being_written;
    added.push_back(&slot);
  }
  return added;
}

// The bytes are copied before they are judged, since the proxy can change them.
void JournalReader::add_ring(Position& next) {
  const std::string_view ring(view_.ring.data(), view_.ring.size());
  const std::size_t size =
      std::min<std::uint64_t>({view_.head.written - next.taken, batch_target, ring.size()});
  copied_ = ring.substr(next.taken % ring.size(), size);
  copied_ += ring.substr(0, size - copied_.size());
  std::string_view rest = copied_;
  if (const std::size_t last = rest.rfind('\n'); last != npos) rest = rest.substr(0, last + 1);
  while (!rest.empty() && lines_.size() < batch_target) {
    const std::size_t before = rest.size();
    const std::string_view line = take_until(rest, '\n');
    next.taken += before - rest.size();
    if (is_proxys_line(line)) {
      append_chained(lines_, line.substr(0, line.size() - 1), next.chain);
    } else {
      ++refused_lines_;
    }
  }
}

bool JournalReader::take_lines() {
  Position next = position();
  const std::vector<JournalSlot*> orphans = add_orphans(next);
  add_ring(next);
  if (lines_.empty() && next.taken == position().taken) return false;
  commit(next);
  for (JournalSlot* slot : orphans) slot->state = OrphanState::free;
  return !batch().empty();
}

void JournalReader::take_event(const LogEvent& event, const Authority& signer) {
  Position next = position();
  std::string body = fmt::format(R"({{"time":"{}","event":"{}","count":0{},"after":"{}")",
                                 time_text(std::chrono::system_clock::now()), event.name,
                                 event.members, next.chain.hash_text());
  const std::string signature = encode_base64(signer.sign(signed_text(body, next.chain)));
  append_chained(lines_, body.append(signature_key).append(signature) += '"', next.chain);
  commit(next);
}

void JournalReader::set_destination(const Path& path, std::uint64_t inode) {
  own_.path.at(path.native().copy(own_.path.data(), own_.path.size() - 1)) = '\0';
  own_.inode = inode;
}

std::pair<Path, std::uint64_t> JournalReader::destination() const {
  return {std::string(own_.path.begin(), std::ranges::find(own_.path, '\0')), own_.inode};
}

// The shared file goes first, since without it the rest counts for nothing.
void JournalReader::remove() {
  unlinkat(lock_.get(), "shared", 0);
  unlinkat(lock_.get(), "keeper", 0);
  rmdir(folder_.c_str());
}

}  // namespace egressd
