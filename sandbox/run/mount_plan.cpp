#include "sandbox/run/mount_plan.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>

#include "sandbox/run/host_sockets.hpp"
#include "sandbox/run/known_files.hpp"
#include "sandbox/run/layout.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Kind = MountStep::Kind;

constexpr std::array private_folders{"/dev", "/proc", "/run", "/sys"};
constexpr std::array system_folders{"/bin", "/boot",  "/efi",   "/etc",    "/gnu",
                                    "/lib", "/lib32", "/lib64", "/libx32", "/nix",
                                    "/opt", "/sbin",  "/snap",  "/usr",    "/var"};
// A second mount of one of these, as in a chroot, would undo the private ones.
constexpr auto kernel_file_systems = std::to_array<std::string_view>(
    {"binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts", "devtmpfs",
     "efivarfs", "mqueue", "proc", "securityfs", "sysfs", "tracefs"});
constexpr std::size_t max_settings_size = 1'000'000;

template <typename Folders>
bool is_within_any(const Path& path, const Folders& folders) {
  return std::ranges::any_of(folders, [&path](const Path& one) { return is_within(path, one); });
}

std::string shown(const Path& path) { return printable(path.native(), PATH_MAX); }

// A descriptor leads to its file by the host's mounts, where /proc/self/fd can open it again.
void require_not_on_stdin(const std::vector<Path>& files) {
  std::error_code unreadable;
  for (const Path& file : files) {
    if (!is_regular_file(file, unreadable) || !equivalent(file, "/proc/self/fd/0", unreadable))
      continue;
    throw std::runtime_error(fmt::format(
        "standard input is {}, which the command could then read and change; use a pipe instead",
        shown(file)));
  }
}

class Planner {
 public:
  Planner(const MountWishes& wishes, const Environment& environment)
      : wishes_(wishes), environment_(environment) {
    const auto table = read_text("/proc/self/mountinfo");
    if (!table) throw std::runtime_error("cannot list the host's mounts: /proc is not mounted");
    mounts_ = parse_mounts(*table);
    plan_.is_for_root = geteuid() == 0;
    plan_.working_folder = std::filesystem::current_path();
  }

  MountPlan make() && {
    require_not_on_stdin(wishes_.secrets);
    require_not_on_stdin(wishes_.trusted);
    add_exposed();
    if (plan_.is_for_root) add_writable();
    keep_what_is_in_use();
    add_replacements();
    if (!wishes_.programs.empty()) protect_programs();
    for (const Path& path : wishes_.trusted) protect(path, true);
    for (const Path& path : wishes_.installed) protect(path, false);
    for (const Path& folder : wishes_.secret_folders) cover_secret_folder(folder);
    for (const Path& path : wishes_.rewritten) cover_folder_of(path);
    for (const Path& path : wishes_.secrets) cover_secret(path);
    for (const Path& path : wishes_.hidden) {
      existing("--hide", path);
      cover(path);
    }
    cover_usual_credentials();
    cover_sockets_and_kernel_mounts();
    drop_what_is_covered();
    require_working_folder();
    return std::move(plan_);
  }

 private:
  static Path existing(std::string_view flag, const Path& path) {
    const std::optional<Path> end = path.empty() ? std::nullopt : follow(path).end;
    if (!end) throw std::runtime_error(fmt::format("{} {}: no such file", flag, shown(path)));
    if (*end == "/" || std::ranges::count(private_folders, *end) != 0 || is_within(*end, "/proc") ||
        is_within(*end, "/sys") || is_within(*end, inside_folder)) {
      throw std::runtime_error(
          fmt::format("{} {}: the sandbox has its own; name a narrower path", flag, shown(path)));
    }
    return *end;
  }

  void add_exposed() {
    for (const Path& wish : wishes_.exposed) {
      const Path path = exposed_.emplace_back(existing("--expose", wish));
      plan_.steps.insert({path, Kind::expose});
      if (plan_.is_for_root && is_within_any(path, system_folders)) {
        plan_.steps.insert({path, Kind::read_only});
      }
    }
  }

  // For root, all else is read-only.
  void add_writable() {
    for (const auto& entry : std::filesystem::directory_iterator("/")) {
      const bool is_folder = !entry.is_symlink() && entry.is_directory();
      if (is_folder && !is_within_any(entry, private_folders) &&
          !is_within_any(entry, system_folders))
        keep(entry);
    }
    for (const Path folder : system_folders) {
      const std::optional<Path> end = follow(folder).end;
      if (!end) continue;
      std::vector<Path> names = aliases_of(*end, mounts_);
      names.push_back(*end);
      for (const Path& name : names) {
        if (!is_within_any(name, system_folders)) plan_.steps.insert({name, Kind::read_only});
      }
    }
    std::vector<Path> wishes = wishes_.writable;
    if (follow("/var/tmp").end) wishes.emplace_back("/var/tmp");
    for (const Path& wish : wishes) {
      const Path path = existing("--write", wish);
      plan_.steps.erase({path, Kind::read_only});
      keep(path);
    }
  }

  // Where the command works and finds programs stays, even below a folder that is private.
  void keep_what_is_in_use() {
    const auto is_private = [](const Path& path) {
      const auto is_below = [&path](const Path& top) {
        return is_within(path, top) && path != top;
      };
      return (is_below("/run") || is_below("/dev/shm")) && !is_within(path, inside_folder);
    };
    for (const Path& folder : {plan_.working_folder, Path(value_of(environment_, "HOME")),
                               Path(value_of(environment_, "TMPDIR"))}) {
      const std::optional<Path> end = folder.is_absolute() ? follow(folder).end : std::nullopt;
      if (end && is_private(*end)) keep(*end);
    }
    for (const Path& folder : paths_in(environment_, "PATH")) {
      if (!is_within(folder, "/run")) continue;
      const Trail trail = follow(folder);
      for (const Path& step : trail.steps) {
        if (!trail.end || !is_private(step) || !(step == trail.end || is_symlink(step))) continue;
        keep(step);
        plan_.steps.insert({step, Kind::read_only});
      }
    }
  }

  void keep(const Path& path) { plan_.steps.insert({path, Kind::keep}); }

  void add_replacements() {
    // Over the link itself if it is one: it may lead into /run, or to a file that is often renamed.
    const Path etc = follow("/etc").end.value_or("/etc");
    plan_.steps.insert({etc / "resolv.conf", Kind::replace, inside_resolv_conf});
    plan_.steps.insert({etc / "hosts", Kind::replace, inside_hosts});
    for (const Path& path : system_bundles())
      plan_.steps.insert({path, Kind::replace, inside_bundle});
    for (const Path& path : java_truststores(environment_)) {
      plan_.steps.insert({path, Kind::replace, inside_truststore});
      plan_.replaces_truststore = true;
    }
  }

  // Under each of its names. Renaming a folder above it would put something else at its path, or
  // move it to where the next run does not look, so the way to it is pinned.
  void add_everywhere(const Trail& trail, Kind kind, const Path& source = {}) {
    if (trail.locked_folder) plan_.steps.insert({*trail.locked_folder, Kind::cover});
    if (!trail.end && !trail.locked_folder) return;
    pin(trail);
    if (!trail.end) return;
    plan_.guarded.insert(*trail.end);
    plan_.steps.insert({*trail.end, kind, source});
    for (const Path& alias : aliases_of(*trail.end, mounts_)) {
      plan_.steps.insert({alias, kind, source});
    }
  }

  void pin(const Trail& trail) {
    for (const Path& step : trail.steps) {
      // Only where the command could make the change: it has the caller's rights at most.
      struct stat folder{};
      const Path parent = step.parent_path();
      const bool is_fixed = stat(parent.c_str(), &folder) == 0 && folder.st_uid != geteuid() &&
                            access(parent.c_str(), W_OK) != 0;
      if (!is_fixed && !is_within(step, "/proc") && !is_within(step, "/sys"))
        plan_.pinned.insert(step);
    }
  }

  static void require_one_name(const Path& path, std::string_view danger) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink <= 1)
      return;
    throw std::runtime_error(fmt::format(
        "{} has another hard link, through which the command could {} it; use a copy of the file",
        shown(path), danger));
  }

  void protect(const Path& path, bool needs_one_name) {
    const Trail trail = follow(path);
    struct stat status{};
    if (!trail.end || stat(trail.end->c_str(), &status) != 0) return;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return;  // a pipe or a terminal
    const bool may_change = status.st_uid == geteuid() || access(trail.end->c_str(), W_OK) == 0;
    if (needs_one_name && may_change &&
        !(plan_.is_for_root && is_within_any(*trail.end, system_folders))) {
      require_one_name(*trail.end, "change");
    }
    add_everywhere(trail, Kind::read_only);
  }

  // Whether the command could write that file or folder, under any of its names.
  bool is_open(const Path& path) const {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return true;
    if (status.st_uid != geteuid() && access(path.c_str(), W_OK) != 0) return false;
    const auto may_write = [this](const Path& name) { return is_writable(plan_, name); };
    return may_write(path) || std::ranges::any_of(aliases_of(path, mounts_), may_write);
  }

  // What is out of reach anyway gets no mount, so that upgrading it does not end the run.
  bool is_in_reach(const Path& path) const {
    const Trail trail = follow(path);
    if (!trail.end || is_within(*trail.end, "/proc") || is_within(*trail.end, "/sys")) return false;
    return is_open(*trail.end) || std::ranges::any_of(trail.steps, [this](const Path& step) {
             return is_open(step.parent_path());
           });
  }

  void protect_programs() {
    const std::vector<Path> path = environment_.contains("PATH")
                                       ? paths_in(environment_, "PATH")
                                       : std::vector<Path>{"/usr/bin", "/bin"};
    const ProgramFiles found = find_program_files(wishes_.programs, path, [this](const Path& one) {
      const std::optional<Path> end = follow(one).end;
      return !end || is_open(*end) || is_within(*end, "/proc");
    });
    // All are judged first: protecting one changes what is open.
    std::vector<Path> in_reach;
    for (const std::vector<Path>* group : {&found.files, &found.folders}) {
      std::ranges::copy_if(*group, std::back_inserter(in_reach),
                           [this](const Path& one) { return is_in_reach(one); });
    }
    require_not_on_stdin(in_reach);
    for (const Path& one : in_reach) protect(one, true);
    std::string text;
    for (const Path& folder : found.folders) text += (text.empty() ? "" : ":") + folder.native();
    // An empty PATH would mean the working folder.
    plan_.programs_path = text.empty() ? "/dev/null" : text;
  }

  // The new secret is written beside the old one, and the rename would drop a cover on the file.
  void cover_folder_of(const Path& file) {
    const Path named = follow(file).end.value_or(absolute(file)).parent_path();
    const Path folder = follow(named).end.value_or(named);
    std::vector<Path> needed{plan_.working_folder,
                             value_of(environment_, "HOME"),
                             value_of(environment_, "TMPDIR"),
                             "/tmp",
                             "/var/tmp",
                             "/dev/shm"};
    needed.insert(needed.end(), private_folders.begin(), private_folders.end());
    needed.insert(needed.end(), system_folders.begin(), system_folders.end());
    for (const Path& one : needed) {
      const std::optional<Path> end = one.is_absolute() ? follow(one).end : std::nullopt;
      if (!end || !is_within(*end, folder)) continue;
      throw std::runtime_error(fmt::format(
          "egressd replaces the refresh token {}, so its whole folder must be hidden, but the "
          "command needs {}{}; move the token to a folder of its own",
          shown(file), one == plan_.working_folder ? "the working folder, " : "", shown(one)));
    }
    cover_secret_folder(folder);
  }

  void cover(const Path& path) { add_everywhere(follow(path), Kind::cover); }

  void cover_secret(const Path& path) {
    const std::optional<Path> end = follow(path).end;
    if (end) require_one_name(*end, "read");
    for (const Path& exposed : exposed_) {
      if (!end || !is_within(exposed, *end)) continue;
      throw std::runtime_error(
          fmt::format("--expose {} would hand over a secret of egressd's", shown(exposed)));
    }
    cover(path);
  }

  // A command that made the CA's folder could leave a key of its own there for `serve` to use.
  void cover_secret_folder(const Path& folder) {
    std::error_code ignored;
    std::filesystem::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), 0700);
    const std::optional<Path> end = follow(folder).end;
    if (!end || !is_within(plan_.working_folder, *end)) cover_secret(folder);
  }

  void cover_usual_credentials() {
    const auto is_exposed = [this](const Trail& trail) {
      return trail.end && std::ranges::count(exposed_, *trail.end) != 0;
    };
    for (const Path& path : credential_paths(environment_)) {
      const Trail trail = follow(path);
      // A tool is told to use no such file with /dev/null.
      if (!is_exposed(trail) && trail.end != "/dev/null") add_everywhere(trail, Kind::cover);
    }
    for (const Path& path : settings_paths(environment_)) {
      const Trail trail = follow(path);
      if (is_exposed(trail) || trail.end == "/dev/null") continue;
      const auto text = trail.end ? read_text(*trail.end, max_settings_size) : std::nullopt;
      if (!text || text->size() == max_settings_size) {
        add_everywhere(trail, Kind::cover);
      } else if (auto copy = without_credentials(*text)) {
        const Path source = fmt::format("{}/settings-{}", inside_folder, plan_.files.size());
        plan_.files[source] = std::move(*copy);
        add_everywhere(trail, Kind::replace, source);
      }
    }
  }

  void cover_sockets_and_kernel_mounts() {
    std::vector<Path> folders = home_folders(environment_);
    folders.insert(folders.end(), {"/tmp", "/var/tmp", plan_.working_folder});
    for (const Path& socket : find_host_sockets(mounts_, folders)) {
      std::vector<Path> names = aliases_of(socket, mounts_);
      names.push_back(socket);
      for (const Path& name : names) {
        if (!is_within_any(name, exposed_)) plan_.steps.insert({name, Kind::cover});
      }
    }
    for (const Mount& mount : mounts_) {
      const bool is_replaced =
          is_within_any(mount.point, private_folders) && !is_within(mount.point, "/run");
      if (std::ranges::count(kernel_file_systems, mount.type) != 0 && !is_replaced) {
        plan_.steps.insert({mount.point, Kind::cover});
      }
    }
  }

  const MountStep* cover_over(const Path& path) const {
    const MountStep* cover = nullptr;
    for (const MountStep& step : plan_.steps) {
      if (!is_within(path, step.path)) continue;
      if (step.kind == Kind::cover) cover = &step;
      if (step.kind == Kind::expose) cover = nullptr;
    }
    return cover;
  }

  // Only --expose lifts a cover.
  void drop_what_is_covered() {
    std::erase_if(plan_.steps, [this](const MountStep& step) {
      return step.kind == Kind::keep && cover_over(step.path) != nullptr;
    });
  }

  void require_working_folder() const {
    const MountStep* cover = cover_over(plan_.working_folder);
    if (cover == nullptr) return;
    throw std::runtime_error(fmt::format(
        "the working folder is inside {}, which is hidden from the command; start somewhere else",
        shown(cover->path)));
  }

  const MountWishes& wishes_;
  const Environment& environment_;
  std::vector<Mount> mounts_;
  std::vector<Path> exposed_;
  MountPlan plan_;
};

}  // namespace

bool is_writable(const MountPlan& plan, const Path& path) {
  bool is_open = !plan.is_for_root;
  for (const MountStep& step : plan.steps) {
    if (is_within(path, step.path)) is_open = step.kind == Kind::keep || step.kind == Kind::expose;
  }
  return is_open;
}

MountPlan plan_mounts(const MountWishes& wishes, const Environment& environment) {
  return Planner(wishes, environment).make();
}

}  // namespace egressd
