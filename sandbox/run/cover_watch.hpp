// When the host removes a file, or renames another onto it, the kernel drops the mounts on it in
// every namespace. Nothing can prevent that; this notices it.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "proxy/io/file_descriptor.hpp"
#include "sandbox/run/host_files.hpp"

namespace egressd {

class CoverWatch {
 public:
  // Watches those of `paths` that are mount points now. Throws std::runtime_error.
  explicit CoverWatch(const std::set<Path>& paths);

  // Has POLLPRI when any mount changed.
  int descriptor() const { return table_.get(); }
  std::optional<Path> find_lost() const;

 private:
  FileDescriptor table_;
  std::vector<Path> watched_;
};

}  // namespace egressd
