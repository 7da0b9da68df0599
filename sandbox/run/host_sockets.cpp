#include "sandbox/run/host_sockets.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <memory>
#include <stdexcept>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr int entries_per_search = 4000;

// Calls `visit` with each entry's name and DT_ type, while it returns true.
template <typename Visit>
void list_folder(const Path& folder, const Visit& visit) {
  struct Close {
    void operator()(DIR* stream) const { closedir(stream); }
  };
  const std::unique_ptr<DIR, Close> stream(opendir(folder.c_str()));
  if (!stream) return;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && !visit(name, entry->d_type)) return;
  }
}

// The last column of /proc/net/unix, for those that are bound to a path.
void add_bound_names(std::string_view table, std::set<Path>& names) {
  take_until(table, '\n');
  while (!table.empty()) {
    std::string_view line = take_until(table, '\n');
    for (int column = 0; column < 7; ++column) {
      line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
      take_until(line, ' ');
    }
    if (!line.empty() && !line.starts_with('@')) names.emplace(line);
  }
}

class SocketFinder {
 public:
  std::set<Path> found;

  bool add(const Path& path) {
    struct stat status{};
    const bool is_visible = stat(path.c_str(), &status) == 0;
    if (is_visible ? !S_ISSOCK(status.st_mode) : errno != EACCES) return false;
    const Trail trail = follow(path);
    if (trail.end) found.insert(*trail.end);
    if (trail.locked_folder) found.insert(*trail.locked_folder);
    return is_visible;
  }

  void search(const Path& folder, int depth) {
    int budget = entries_per_search;
    std::vector<Path> level{folder};
    for (; depth > 0; --depth) {
      std::vector<Path> below;
      for (const Path& one : level) {
        if (budget <= 0) return;
        list_folder(one, [this, &one, &below, &budget](std::string_view name, unsigned char type) {
          if (type == DT_SOCK || type == DT_UNKNOWN) add(one / name);
          if (type == DT_DIR) below.push_back(one / name);
          budget -= type == DT_DIR ? 10 : 1;
          return budget > 0;
        });
      }
      level = std::move(below);
    }
  }

  void add_listed() {
    const auto own = read_text("/proc/net/unix");
    if (!own) throw std::runtime_error("cannot list the host's sockets: /proc is not mounted");
    std::set<Path> names;
    add_bound_names(*own, names);
    const std::vector<Path> processes = add_other_namespaces(names);
    std::set<Path> searched;
    for (const Path& name : names) {
      if (name.is_relative()) {
        for (const Path& folder : working_folders(processes)) add(folder / name);
      } else if (!add(name) && searched.insert(name.parent_path()).second) {
        search(name.parent_path(), 1);  // bound under one name and then renamed, as ssh does
      }
    }
  }

 private:
  // Returns each process's folder. The table's inode number tells the namespaces apart.
  static std::vector<Path> add_other_namespaces(std::set<Path>& names) {
    std::vector<Path> processes;
    std::set<ino_t> seen;
    struct stat table{};
    if (stat("/proc/net/unix", &table) == 0) seen.insert(table.st_ino);
    list_folder("/proc", [&processes, &seen, &table, &names](std::string_view name, unsigned char) {
      if (!is_digit(name.front())) return true;
      const Path path = processes.emplace_back(Path("/proc") / name) / "net/unix";
      if (stat(path.c_str(), &table) == 0 && seen.insert(table.st_ino).second) {
        add_bound_names(read_text(path).value_or(""), names);
      }
      return true;
    });
    return processes;
  }

  const std::set<Path>& working_folders(const std::vector<Path>& processes) {
    if (!working_folders_.empty()) return working_folders_;
    for (const Path& process : processes) {
      std::error_code error;
      const Path folder = std::filesystem::read_symlink(process / "cwd", error);
      if (!error) working_folders_.insert(folder);
    }
    return working_folders_;
  }

  std::set<Path> working_folders_;
};

}  // namespace

std::set<Path> find_host_sockets(const std::vector<Mount>& mounts, std::span<const Path> folders) {
  SocketFinder finder;
  finder.add_listed();
  // A socket is mounted in as a part of a file system. Looking at a whole one could wake an
  // automounter or wait for a dead server.
  for (const Mount& mount : mounts) {
    if (mount.root != "/" && !finder.add(mount.point)) finder.search(mount.point, 1);
  }
  for (const Path& folder : folders) finder.search(folder, 2);
  return std::move(finder.found);
}

}  // namespace egressd
