#include "broker/sources/rewrite.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "broker/secret.hpp"
#include "wire/ascii.hpp"

namespace egressd {

Rewrite::~Rewrite() {
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
  if (draft_ >= 0) close(draft_);
  if (folder_ >= 0) close(folder_);
}

tl::unexpected<std::string> Rewrite::failure() const {
  const std::string cause = std::generic_category().message(errno);
  return tl::unexpected(
      fmt::format("the file {} cannot be replaced: {}. Keep it in a folder that egressd can write",
                  printable(file_.native()), cause));
}

tl::expected<void, std::string> Rewrite::begin(const std::filesystem::path& file,
                                               const Patience& patience) {
  std::error_code unresolved;
  file_ = canonical(file, unresolved);
  if (unresolved) file_ = absolute(file);
  // The folder is locked and not the file, since that is about to be another.
  folder_ = open(file_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder_ < 0) return failure();
  while (flock(folder_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (patience.is_over()) return failure();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // A file that is mounted by itself, as into a container, cannot be renamed over.
  struct statx status{};
  if (statx(AT_FDCWD, file_.c_str(), 0, 0, &status) == 0 &&
      (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    errno = EBUSY;
    return failure();
  }
  std::string path = file_.native() + ".XXXXXX";
  draft_ = mkostemp(path.data(), O_CLOEXEC);
  if (draft_ < 0) return failure();
  draft_path_ = std::move(path);
  errno = posix_fallocate(draft_, 0, max_secret_size);
  if (errno == ENOSPC || errno == EDQUOT) return failure();
  return {};
}

tl::expected<void, std::string> Rewrite::commit(std::string_view text) {
  const auto size = static_cast<ssize_t>(text.size());
  errno = ENOSPC;  // for a short write
  if (write(draft_, text.data(), text.size()) != size || ftruncate(draft_, size) != 0 ||
      fsync(draft_) != 0 || std::rename(draft_path_.c_str(), file_.c_str()) != 0) {
    return failure();
  }
  draft_path_.clear();
  fsync(folder_);
  return {};
}

}  // namespace egressd
