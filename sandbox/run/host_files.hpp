// What the launcher must know of the host's file system in order to cover or protect a file under
// every name that it has.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace egressd {

using Path = std::filesystem::path;

// Whether `path` is `folder` or lies below it. Both are absolute and normal.
bool is_within(const Path& path, const Path& folder);

// Nothing if it cannot be read. Reads at most `limit` bytes.
std::optional<std::string> read_text(const Path& path, std::size_t limit = 16'000'000);

struct Mount {
  std::string device;  // "major:minor"
  Path root;           // which part of that file system
  Path point;
  std::string type;
};

// From the text of /proc/self/mountinfo.
std::vector<Mount> parse_mounts(std::string_view text);

// The other paths at which bind mounts show `path`, or a part of it.
std::vector<Path> aliases_of(const Path& path, const std::vector<Mount>& mounts);

// A path, followed one step at a time.
struct Trail {
  std::vector<Path>
      steps;  // each folder and link on the way, and the end; free of links above them
  // Where it leads, if that exists.
  std::optional<Path> end;
  // A folder of the caller's own that could not be searched. Its owner can open it again, so what
  // lies below it is not out of reach.
  std::optional<Path> locked_folder;
};

Trail follow(const Path& path);

}  // namespace egressd
