#include "audit/host/cgroups.hpp"

#include <algorithm>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Number = std::optional<std::uint64_t>;

// v1 writes "no limit" as the largest count of pages that it can hold.
constexpr std::uint64_t endless = std::uint64_t{1} << 62;

struct Controller {
  std::string_view name;
  const char* file_v1;
  const char* file_v2;
};

constexpr Controller memory{"memory", "memory.limit_in_bytes", "memory.max"};
constexpr Controller pids{"pids", "pids.max", "pids.max"};
constexpr Controller cpu{"cpu", "cpu.cfs_quota_us", "cpu.max"};

const CgroupEntry* group_v1(const std::vector<CgroupEntry>& groups, std::string_view controller) {
  const auto found = std::ranges::find_if(groups, [controller](const CgroupEntry& group) {
    return lists_item(group.controllers, controller);
  });
  return found == groups.end() ? nullptr : &*found;
}

const CgroupEntry* group_v2(const std::vector<CgroupEntry>& groups) {
  const auto found = std::ranges::find(groups, "", &CgroupEntry::controllers);
  return found == groups.end() ? nullptr : &*found;
}

CgroupLimit tighter(const CgroupLimit& one, const CgroupLimit& other) {
  if (!one || !other) return one ? other : one;
  return !*one || (*other && **other < **one) ? other : one;
}

CgroupLimit parse_limit(std::string_view word, const std::string& path) {
  if (word == "max" || word == "-1") return Number();
  const Number number = parse_decimal(word);
  if (!number) return tl::unexpected(path);
  return *number >= endless ? Number() : number;
}

CgroupLimit share_of_cpu(std::uint64_t quota, std::string_view period_text,
                         const std::string& path) {
  const Number period = parse_decimal(period_text);
  if (!period || *period == 0 || quota > endless / 1000) return tl::unexpected(path);
  return Number(quota * 1000 / *period);
}

CgroupLimit read_level(const Root& root, const std::string& folder, const Controller& controller,
                       bool is_v1) {
  const std::string path = folder + "/" + (is_v1 ? controller.file_v1 : controller.file_v2);
  const auto text = root.read(path);
  // The top group has no such file, nor has one for which the controller is off.
  if (!text && is_absence(text.error())) return Number();
  if (!text) return tl::unexpected(path_with_error(path, text.error()));
  std::string_view line = first_line(*text);
  if (controller.name != cpu.name) return parse_limit(line, path);
  CgroupLimit quota = parse_limit(take_until(line, ' '), path);
  if (!quota || !*quota) return quota;
  if (!is_v1) return share_of_cpu(**quota, line, path);
  const std::string period = folder + "/cpu.cfs_period_us";
  return share_of_cpu(**quota, first_line(root.read(period).value_or("")), period);
}

// v1 also tells the tightest limit among the ancestors that the mount does not show.
CgroupLimit read_inherited_memory(const Root& root, const std::string& folder) {
  const std::string path = folder + "/memory.stat";
  const std::string text = root.read(path).value_or("");
  const std::string_view word = value_after(text, "hierarchical_memory_limit");
  return word.empty() ? Number() : parse_limit(word, path);
}

struct Place {
  std::string top;
  std::string folder;
};

// In the mount that shows the most ancestors; or, if the table lists none, in the usual place.
std::optional<Place> find_group(const Root& root, const std::vector<MountEntry>& mounts,
                                const CgroupEntry& group) {
  std::optional<Place> best;
  const auto consider = [&root, &group, &best](const MountEntry& mount) {
    const auto folder = cgroup_folder(mount, group);
    const char* const sign = group.controllers.empty() ? "/cgroup.controllers" : "/cgroup.procs";
    if (!folder || !root.look(*folder + sign)) return;
    if (!best || folder->size() - mount.point.size() > best->folder.size() - best->top.size()) {
      best = Place{mount.point, *folder};
    }
  };
  std::ranges::for_each(mounts, consider);
  const std::string usual = "/sys/fs/cgroup";
  const auto is_listed = [&usual](const MountEntry& mount) {
    return mount.type.starts_with("cgroup") && path_below(mount.point, usual);
  };
  if (best || std::ranges::any_of(mounts, is_listed)) return best;
  consider({"/", usual, "cgroup2"});
  consider({"/", usual + "/unified", "cgroup2"});
  consider({"/", usual + "/" + group.controllers, "cgroup", "", group.controllers});
  return best;
}

CgroupLimit read_limit(const Root& root, const std::vector<MountEntry>& mounts,
                       const std::vector<CgroupEntry>& groups, const Controller& controller) {
  const CgroupEntry* const v1 = group_v1(groups, controller.name);
  const CgroupEntry* const group = v1 != nullptr ? v1 : group_v2(groups);
  if (group == nullptr) return Number();  // The kernel has no such controller in use.
  const auto place = find_group(root, mounts, *group);
  if (!place) return tl::unexpected<std::string>("this process's cgroup, which no mount shows");
  CgroupLimit limit = v1 != nullptr && controller.name == memory.name
                          ? read_inherited_memory(root, place->folder)
                          : Number();
  for (std::string folder = place->folder;; folder.erase(folder.rfind('/'))) {
    limit = tighter(limit, read_level(root, folder, controller, v1 != nullptr));
    if (folder.size() <= place->top.size()) return limit;
  }
}

}  // namespace

std::optional<std::vector<CgroupEntry>> read_own_cgroups(const Root& root) {
  return parse_cgroups(root.read("/proc/self/cgroup").value_or(""));
}

bool uses_cgroup_v1(const std::vector<CgroupEntry>& groups) {
  return group_v1(groups, memory.name) != nullptr || group_v1(groups, pids.name) != nullptr ||
         group_v2(groups) == nullptr;
}

std::optional<std::string> cgroup_folder(const MountEntry& mount, const CgroupEntry& group) {
  std::string_view controllers = group.controllers;
  const bool is_same_hierarchy =
      controllers.empty()
          ? mount.type == "cgroup2"
          : mount.type == "cgroup" && lists_item(mount.options, take_until(controllers, ','));
  // ".." stands for a group outside this process's cgroup namespace.
  if (!is_same_hierarchy || (group.path + "/").find("/../") != std::string::npos) return {};
  const auto below = path_below(group.path, mount.root);
  return below ? std::optional(mount.point + std::string(*below)) : std::nullopt;
}

CgroupLimits read_cgroup_limits(const Root& root, const std::vector<CgroupEntry>& groups) {
  const auto mounts = parse_visible_mounts(root.read("/proc/self/mountinfo").value_or(""));
  if (!mounts) {
    const CgroupLimit unknown = tl::unexpected<std::string>("/proc/self/mountinfo");
    return {unknown, unknown, unknown};
  }
  return {read_limit(root, *mounts, groups, memory), read_limit(root, *mounts, groups, pids),
          read_limit(root, *mounts, groups, cpu)};
}

}  // namespace egressd
