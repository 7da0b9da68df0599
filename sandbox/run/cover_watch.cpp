#include "sandbox/run/cover_watch.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "sandbox/run/failure.hpp"

namespace egressd {
namespace {

bool is_mount_point(const Path& path) {
  struct statx status{};
  return statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

CoverWatch::CoverWatch(const std::set<Path>& paths)
    : table_(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) {
  require(static_cast<bool>(table_), "watch the mounts");
  std::ranges::copy_if(paths, std::back_inserter(watched_), is_mount_point);
}

std::optional<Path> CoverWatch::find_lost() const {
  const auto lost = std::ranges::find_if_not(watched_, is_mount_point);
  return lost == watched_.end() ? std::nullopt : std::optional(*lost);
}

}  // namespace egressd
