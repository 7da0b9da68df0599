#include "sandbox/run/privileges.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "proxy/io/file_descriptor.hpp"
#include "sandbox/run/failure.hpp"
#include "sandbox/run/mounts.hpp"

namespace egressd {
namespace {

// The keyring and the kernel's log are the host's. The rest is attack surface that no job needs.
constexpr std::array forbidden_calls{"acct",
                                     "add_key",
                                     "bpf",
                                     "delete_module",
                                     "finit_module",
                                     "init_module",
                                     "ioperm",
                                     "iopl",
                                     "kexec_file_load",
                                     "kexec_load",
                                     "keyctl",
                                     "open_by_handle_at",
                                     "perf_event_open",
                                     "quotactl",
                                     "request_key",
                                     "swapoff",
                                     "swapon",
                                     "syslog",
                                     "userfaultfd"};
// io_uring opens sockets out of the filter's sight. ENOSYS makes runtimes fall back to epoll.
constexpr std::array absent_calls{"io_uring_setup", "io_uring_enter", "io_uring_register"};
// These type into the terminal, which the caller's shell reads next, or change its driver.
constexpr std::array<std::uint32_t, 4> forbidden_ioctls{TIOCSTI, TIOCLINUX, TIOCSETD, TIOCCONS};

void drop_capabilities() {
  constexpr unsigned long root_is_ordinary = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED |
                                             SECBIT_NO_CAP_AMBIENT_RAISE |
                                             SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
  require(prctl(PR_SET_SECUREBITS, root_is_ordinary) == 0, "set the secure bits");
  for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number) >= 0; ++number) {
    require(prctl(PR_CAPBSET_DROP, number) == 0, "drop capabilities");
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  require(syscall(SYS_capset, &header, none.data()) == 0, "drop capabilities");
}

// A PID namespace does not stop kill(0, ...), which reaches the caller's whole process group.
void scope_signals() {
  // As in <linux/landlock.h> from Linux 6.12.
  struct Ruleset {
    std::uint64_t file_access = 0;
    std::uint64_t network_access = 0;
    std::uint64_t scopes = 2;  // LANDLOCK_SCOPE_SIGNAL
  };
  const Ruleset wanted;
  const FileDescriptor ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0)));
  if (ruleset) require(syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0, "use Landlock");
}

void check_seccomp(int result) {
  errno = -result;
  require(result == 0, "install the seccomp filter");
}

void filter_system_calls() {
  const std::unique_ptr<void, decltype(&seccomp_release)> owner(seccomp_init(SCMP_ACT_ALLOW),
                                                                seccomp_release);
  scmp_filter_ctx filter = owner.get();
  check_seccomp(filter == nullptr ? -ENOMEM : 0);
  // Another architecture's calls, such as 32-bit x86's socketcall, would pass the rules below.
  check_seccomp(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  check_seccomp(seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1));
  const auto refuse = [filter](int error, const char* name, std::optional<scmp_arg_cmp> when = {}) {
    check_seccomp(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(static_cast<unsigned>(error)),
                                         seccomp_syscall_resolve_name(name), when ? 1 : 0,
                                         when ? &*when : nullptr));
  };
  for (const char* name : forbidden_calls) refuse(EPERM, name);
  for (const char* name : absent_calls) refuse(ENOSYS, name);
  // The kernel reads only the low half of the request, so only that may count here.
  for (const std::uint32_t request : forbidden_ioctls) {
    refuse(EPERM, "ioctl", scmp_arg_cmp{1, SCMP_CMP_MASKED_EQ, 0xffffffff, request});
  }
  const std::uint64_t highest = std::ranges::max(socket_families, {}, &NamedNumber::number).number;
  refuse(EPERM, "socket", scmp_arg_cmp{0, SCMP_CMP_GT, highest, 0});
  for (std::uint64_t family = 0; family < highest; ++family) {
    if (std::ranges::count(socket_families, family, &NamedNumber::number) != 0) continue;
    refuse(EPERM, "socket", scmp_arg_cmp{0, SCMP_CMP_EQ, family, 0});
  }
  check_seccomp(seccomp_load(filter));
}

}  // namespace

std::vector<std::string> refused_system_calls() {
  std::vector<std::string> names(forbidden_calls.begin(), forbidden_calls.end());
  names.insert(names.end(), absent_calls.begin(), absent_calls.end());
  return names;
}

std::string identity_map(unsigned id) { return fmt::format("{0} {0} 1", id); }

void map_identity(uid_t user, gid_t group) {
  write_text("/proc/self/setgroups", "deny");
  write_text("/proc/self/uid_map", identity_map(user));
  write_text("/proc/self/gid_map", identity_map(group));
}

void forbid_user_namespaces() { write_text("/proc/sys/user/max_user_namespaces", "0"); }

void drop_privileges() {
  drop_capabilities();
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "set no_new_privs");
  scope_signals();
  filter_system_calls();
}

}  // namespace egressd
