#include "sandbox/run/mounts.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <ranges>
#include <stdexcept>

#include "proxy/io/file_descriptor.hpp"
#include "sandbox/run/failure.hpp"
#include "sandbox/run/layout.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Kind = MountStep::Kind;
using Trees = std::map<Path, FileDescriptor>;

constexpr unsigned long inert = MS_NOSUID | MS_NODEV;

// A copy of the mounts at and below `path`, attached nowhere yet. A link is copied as a link.
FileDescriptor copy_tree(const Path& path) {
  FileDescriptor tree(open_tree(
      AT_FDCWD, path.c_str(),
      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT));
  require(static_cast<bool>(tree), "copy the mount of", path);
  return tree;
}

void attach(const FileDescriptor& tree, const Path& path) {
  require(move_mount(tree.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0,
          "mount over", path);
}

void restrict_mount(const Path& path, std::uint64_t attributes, unsigned scope = AT_RECURSIVE) {
  mount_attr wanted{.attr_set = attributes};
  require(mount_setattr(AT_FDCWD, path.c_str(), scope | AT_SYMLINK_NOFOLLOW, &wanted,
                        sizeof wanted) == 0,
          "restrict", path);
}

void attach_read_only(const FileDescriptor& tree, const Path& path) {
  attach(tree, path);
  restrict_mount(path, MOUNT_ATTR_RDONLY);
}

void mount_empty(const Path& path, const char* options = "mode=755") {
  require(mount("egressd", path.c_str(), "tmpfs", inert, options) == 0, "cover", path);
}

// Nothing if it is gone, or already out of sight below a cover. The command cannot reach what this
// process cannot, since it has fewer rights.
std::optional<mode_t> type_of(const Path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0) return status.st_mode & S_IFMT;
  require(errno == ENOENT || errno == ENOTDIR || errno == EACCES, "look at", path);
  return std::nullopt;
}

// Inside a folder that the sandbox made, the place to mount on may not exist yet.
void attach_anywhere(const FileDescriptor& tree, const Path& path) {
  if (!type_of(path)) {
    struct stat status{};
    require(fstat(tree.get(), &status) == 0, "look at", path);
    std::filesystem::create_directories(S_ISDIR(status.st_mode) ? path : path.parent_path());
    if (!S_ISDIR(status.st_mode)) write_text(path, "");
  }
  attach(tree, path);
}

// The kernel will not rename or remove what is a mount point anywhere in this namespace. The pins
// are then buried under a copy of what was there before, so that they do not split the file system:
// moving and linking files across a mount point would fail.
void pin_all(const std::set<Path>& pinned) {
  Trees tops;
  for (const Path& path : pinned) {
    const Path top = Path("/") / *std::next(path.begin());
    if (!tops.contains(top)) tops[top] = copy_tree(top);
  }
  for (const Path& path : std::views::reverse(pinned)) {
    const std::optional<mode_t> type = type_of(path);
    if (!type || tops.contains(path)) continue;
    if (type == S_IFDIR) {
      mount_empty(path);
    } else {
      attach(copy_tree(path), path);
    }
  }
  for (const auto& [top, tree] : tops) attach(tree, top);
}

// The host's /dev has disks, other terminals and vsock.
Trees copy_harmless_devices() {
  Trees devices;
  for (const char* name :
       {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
    if (type_of(name)) devices[name] = copy_tree(name);
  }
  // ttyname() finds the command's terminal by searching /dev.
  std::array<char, PATH_MAX> name{};
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (ttyname_r(number, name.data(), name.size()) != 0) continue;
    devices["/dev/console"] = copy_tree(name.data());
    break;
  }
  return devices;
}

void mount_dev(const Trees& devices) {
  mount_empty("/dev");
  for (const auto& [path, tree] : devices) {
    attach_anywhere(tree, path);
    restrict_mount(path, MOUNT_ATTR_RDONLY);  // It still works, but UID 0 cannot change its mode.
  }
  std::filesystem::create_directory("/dev/shm");
  mount_empty("/dev/shm", "mode=1777");
  std::filesystem::create_directory("/dev/pts");
  require(mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                "newinstance,ptmxmode=0666,mode=620") == 0,
          "mount", "/dev/pts");
  constexpr std::array<std::pair<const char*, const char*>, 5> links{
      {{"pts/ptmx", "/dev/ptmx"},
       {"/proc/self/fd", "/dev/fd"},
       {"/proc/self/fd/0", "/dev/stdin"},
       {"/proc/self/fd/1", "/dev/stdout"},
       {"/proc/self/fd/2", "/dev/stderr"}}};
  for (const auto& [target, link] : links) std::filesystem::create_symlink(target, link);
}

// Many kernel settings, core_pattern among them, ask only for UID 0 and not for a capability.
void protect_proc_from_root() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    if (entry.is_symlink() || is_digit(entry.path().filename().native().front())) continue;
    const auto permissions = entry.status().permissions();
    const auto has = [permissions](auto bits) { return (permissions & bits) == bits; };
    if (entry.is_directory()) {
      attach_read_only(copy_tree(entry), entry);
    } else if (has(std::filesystem::perms::owner_write) ||
               !has(std::filesystem::perms::others_read)) {
      attach_read_only(copy_tree(inside_empty_file), entry);
    }
  }
}

// The host's sysfs lists its interfaces. Its cgroups stay, for runtimes that size themselves by
// them.
void mount_sys() {
  const char* const cgroups = "/sys/fs/cgroup";
  const FileDescriptor limits = type_of(cgroups) ? copy_tree(cgroups) : FileDescriptor();
  if (mount("sysfs", "/sys", "sysfs", inert | MS_NOEXEC | MS_RDONLY, nullptr) != 0) {
    // Refused where parts of it are masked. An empty one tells the command even less.
    mount_empty("/sys");
  }
  if (limits) attach_anywhere(limits, cgroups);
  restrict_mount("/sys", MOUNT_ATTR_RDONLY);
}

void mount_run(const MountPlan& plan, const InsideFiles& files) {
  mount_empty("/run");
  std::filesystem::create_directories("/run/user/" + std::to_string(geteuid()));
  std::filesystem::permissions("/run/user/" + std::to_string(geteuid()),
                               std::filesystem::perms::owner_all);
  std::filesystem::create_directory("/run/lock");
  std::filesystem::create_directory(inside_folder);
  mount_empty(inside_folder);
  write_text(inside_empty_file, "");
  for (const InsideFiles* group : {&plan.files, &files}) {
    for (const auto& [path, text] : *group) write_text(path, text);
  }
  restrict_mount(inside_folder, MOUNT_ATTR_RDONLY);
}

void take_steps(const MountPlan& plan, const std::map<MountStep, FileDescriptor>& originals) {
  // A cover stays writable until the end, in case something below it is exposed.
  std::vector<FileDescriptor> covers;
  for (const MountStep& step : plan.steps) {
    const std::optional<mode_t> type = type_of(step.path);
    if (step.kind == Kind::keep || step.kind == Kind::expose) {
      attach_anywhere(originals.at(step), step.path);
      if (step.kind == Kind::keep) restrict_mount(step.path, MOUNT_ATTR_NODEV);
    } else if (!type) {
      continue;
    } else if (step.kind == Kind::read_only) {
      attach_read_only(copy_tree(step.path), step.path);
    } else if (type == S_IFDIR) {
      mount_empty(step.path);
      covers.emplace_back(open(step.path.c_str(), O_PATH | O_CLOEXEC));
    } else {
      attach(copy_tree(step.kind == Kind::replace ? step.source : inside_empty_file), step.path);
    }
  }
  for (const FileDescriptor& cover : covers) {
    mount_attr wanted{.attr_set = MOUNT_ATTR_RDONLY};
    require(mount_setattr(cover.get(), "", AT_EMPTY_PATH, &wanted, sizeof wanted) == 0,
            "make a cover read-only");
  }
}

}  // namespace

void write_text(const Path& path, std::string_view text) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0444));
  require(file && write(file.get(), text.data(), text.size()) == std::ssize(text), "write", path);
}

void apply_mounts(const MountPlan& plan, const InsideFiles& files) {
  const mode_t callers_mask = umask(022);
  // Private both ways: a file system that the host mounts later would arrive uncovered.
  require(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "change mounts");
  const Trees devices = copy_harmless_devices();
  std::map<MountStep, FileDescriptor> originals;
  for (const MountStep& step : plan.steps) {
    if (step.kind == Kind::keep || step.kind == Kind::expose)
      originals[step] = copy_tree(step.path);
  }
  pin_all(plan.pinned);
  restrict_mount("/", MOUNT_ATTR_NODEV);
  // Before the host's is read-only, which a new one would then have to be too.
  require(mount("proc", "/proc", "proc", inert | MS_NOEXEC, nullptr) == 0, step_mount_proc);
  if (plan.is_for_root) {
    const FileDescriptor proc = copy_tree("/proc");
    restrict_mount("/", MOUNT_ATTR_RDONLY);
    attach(proc, "/proc");
  }
  mount_sys();
  mount_dev(devices);
  mount_run(plan, files);
  if (plan.is_for_root) protect_proc_from_root();
  take_steps(plan, originals);
  restrict_mount("/dev", MOUNT_ATTR_RDONLY, 0);
  // The old working folder is a way into the tree as it was before it was covered.
  if (chdir(plan.working_folder.c_str()) != 0) {
    throw std::runtime_error(
        explain_refusal("enter the working folder", errno, {}) +
        " Inside, even root has only its own UID's rights; start elsewhere, or without sudo.");
  }
  umask(callers_mask);
}

}  // namespace egressd
