// How the sandbox's view of the file system differs from the host's, as plain values. It is worked
// out before anything is mounted, and it is all that is mounted besides /proc, /sys, /dev and /run.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sandbox/environment.hpp"
#include "sandbox/run/host_files.hpp"
#include "sandbox/run/host_programs.hpp"

namespace egressd {

struct MountStep {
  // Of two steps on one path, the later kind ends on top.
  enum class Kind : std::uint8_t {
    keep,       // as on the host, but with no devices
    expose,     // as on the host
    read_only,  // as it is by then, but not writable
    replace,    // by `source`, one of the sandbox's own files
    cover,      // by an empty file or folder
  };

  Path path;  // free of links, except perhaps its last part
  Kind kind = Kind::cover;
  Path source;

  // A folder sorts before what is in it.
  auto operator<=>(const MountStep&) const = default;
};

using InsideFiles = std::map<Path, std::string>;

struct MountPlan {
  bool is_for_root = false;  // then all is read-only that no step makes writable
  Path working_folder;
  std::set<Path> pinned;  // can be neither renamed nor removed
  std::set<MountStep> steps;
  std::set<Path> guarded;  // the command must not go on if it loses its step on one of these
  InsideFiles files;       // copies of settings files, without their credentials
  bool replaces_truststore = false;
  std::optional<std::string> programs_path;  // the only PATH that is safe for the wishes' programs
};

struct MountWishes {
  std::vector<Path> secrets;         // always covered
  std::vector<Path> secret_folders;  // likewise, and made first so that nobody else can make them
  std::vector<Path> rewritten;       // secrets that egressd replaces, so their folders are covered
  std::vector<Path> trusted;         // never writable
  std::vector<Path> installed;  // likewise, but a package manager may have given them hard links
  std::vector<Path> hidden;     // --hide
  std::vector<Path> exposed;    // --expose
  std::vector<Path> writable;   // --write
  std::vector<HostProgram> programs;  // which egressd runs outside
};

// Whether the command can write there, as far as the mounts go.
bool is_writable(const MountPlan& plan, const Path& path);

// Throws std::runtime_error, with the fix, for wishes that cannot be met.
MountPlan plan_mounts(const MountWishes& wishes, const Environment& environment);

}  // namespace egressd
