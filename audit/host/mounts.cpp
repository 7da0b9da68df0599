#include "audit/host/mounts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "audit/host/cgroups.hpp"
#include "audit/host/runtime.hpp"
#include "policy/credential_files.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr auto runtime_sockets =
    std::to_array<std::string_view>({"docker.sock", "podman.sock", "containerd.sock", "crio.sock",
                                     "cri-dockerd.sock", "dockershim.sock", "buildkitd.sock"});
// As a mount's root shows them: also in a btrfs subvolume, on ostree, and from Docker Desktop.
constexpr auto folders_of_homes =
    std::to_array<std::string_view>({"/home", "/@home", "/var/home", "/Users", "/host_mnt/Users"});

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// The path inside a home: empty for a whole home or all of them. Nothing for a path elsewhere.
std::optional<std::string_view> place_in_home(std::string_view path) {
  if (const auto below = path_below(path, "/root")) return below->substr(below->empty() ? 0 : 1);
  for (const std::string_view homes : folders_of_homes) {
    auto below = path_below(path, homes);
    if (!below) continue;
    take_until(*below, '/');
    take_until(*below, '/');  // the user
    return below;
  }
  return std::nullopt;
}

// A project's folder inside a home is what sandboxes are meant to be given.
bool is_private_part_of_home(std::string_view path) {
  const auto place = place_in_home(path);
  const auto holds_credentials = [&place](std::string_view credential) {
    return path_below(credential, *place).has_value();
  };
  return place && (place->empty() || std::ranges::any_of(home_credential_paths, holds_credentials));
}

bool is_shared_with_host(const MountEntry& mount) {
  return mount.type == "virtiofs" || mount.type == "9p";
}

bool shows_home(const MountEntry& mount) {
  if (is_private_part_of_home(mount.root)) return true;
  // Where the homes have a file system of their own, the root does not name them.
  const bool is_storage = mount.source.starts_with("/dev/") || mount.type.starts_with("nfs") ||
                          is_shared_with_host(mount);
  return is_storage && place_in_home(mount.point) == "" &&
         (mount.root == "/" || mount.root == "/" + std::string(file_name(mount.point)));
}

bool has_content(PathSearch& search, const std::string& path) {
  const auto facts = search.look(path);
  if (!facts) return false;
  if (facts->type == FileFacts::Type::folder) return !search.list(path).empty();
  return facts->type == FileFacts::Type::regular && facts->is_readable && !facts->is_empty;
}

void find_homes(PathSearch& search, const Machine& machine, const MountEntry& mount) {
  if (machine.is_microvm && !is_shared_with_host(mount)) return;
  if (mount.point == "/") return;
  if (shows_home(mount) && has_content(search, mount.point)) {
    search.expose(mount.point + " (a home folder)");
  }
  const bool is_whole_disk =
      mount.root == "/" && (mount.source.starts_with("/dev/") || is_shared_with_host(mount));
  if (is_whole_disk && search.look(mount.point + "/etc/passwd") &&
      search.look(mount.point + "/home")) {
    search.expose(mount.point + " (a whole system, with its homes)");
  }
}

// `egressd run` keeps the host's root, so the homes are there with no mount of their own.
void find_uncovered_homes(PathSearch& search, std::span<const MountEntry> mounts) {
  for (const std::string folder : {"/home", "/root"}) {
    if (std::ranges::count(mounts, folder, &MountEntry::point) == 0 &&
        has_content(search, folder)) {
      search.expose(folder + " (a home folder)");
    }
  }
}

// The top, or the process's own group where that is delegated to its user.
void find_writable_cgroups(PathSearch& search, const MountEntry& mount,
                           const std::vector<CgroupEntry>& groups) {
  if (mount.type != "cgroup" && mount.type != "cgroup2") return;
  std::vector<std::string> folders{mount.point};
  for (const CgroupEntry& group : groups) {
    if (auto folder = cgroup_folder(mount, group)) folders.push_back(std::move(*folder));
  }
  for (const std::string& folder : folders) {
    const auto facts = search.look(folder);
    if (facts && (facts->is_writable || facts->may_change_mode)) {
      search.expose(mount.point + " (a writable cgroup tree)");
    }
  }
}

}  // namespace

void find_mounted_sockets(PathSearch& search, std::span<const MountEntry> mounts,
                          std::span<const std::string_view> names) {
  const auto look_at = [&search](const std::string& path) {
    if (const auto facts = search.look(path); facts && is_reachable_socket(*facts)) {
      search.expose(path);
    }
  };
  for (const MountEntry& mount : mounts) {
    // Sockets live in memory or on a local disk. Another mount could wait for a dead server.
    const bool is_local = mount.type == "tmpfs" || mount.source.starts_with("/dev/");
    for (const std::string_view name : names) {
      if (file_name(mount.root) == name || file_name(mount.point) == name) {
        look_at(mount.point);
      } else if (is_local && mount.point != "/") {
        // The mount may be the runtime's own folder, or the /run that holds it.
        const std::string_view runtime = name.substr(0, name.find('.'));
        look_at(fmt::format("{}/{}", mount.point, name));
        look_at(fmt::format("{}/{}/{}", mount.point, runtime, name));
      }
    }
  }
}

Finding check_mounts(const Machine& machine) {
  PathSearch search(machine);
  const std::vector<MountEntry> mounts = search.mounts();
  const auto groups = read_own_cgroups(machine.root).value_or(std::vector<CgroupEntry>());
  for (const MountEntry& mount : mounts) {
    find_homes(search, machine, mount);
    if (!machine.is_microvm) find_writable_cgroups(search, mount, groups);
  }
  if (machine.runtime == egressd_run_runtime) find_uncovered_homes(search, mounts);
  // No mount carries a socket into another kernel.
  if (!machine.is_microvm) find_mounted_sockets(search, mounts, runtime_sockets);
  return judge_sightings(search.sightings(), "exposed", "Mounted from the host");
}

}  // namespace egressd
