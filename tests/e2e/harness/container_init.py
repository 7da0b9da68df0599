"""container_init.py PLAN COMMAND...: builds a container's root, and becomes its command.

containers.py starts it in new mount and PID namespaces.
"""

import ctypes
import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND, RECURSIVE = 1, 32, 4096, 16384
# The new root is built here, since this folder always exists and nothing is needed from it.
TOP = Path("/sys")
SYSTEM = (
    "/usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /etc/ssl/certs "
    "/etc/ssl/openssl.cnf"
).split()
DEVICES = "null zero full random urandom".split()
MASKED = "acpi asound kcore keys latency_stats sched_debug scsi timer_list".split()
PROTECTED = "bus fs irq sys sysrq-trigger".split()
FORBIDDEN_CALLS = "add_key bpf init_module kexec_load keyctl mount reboot swapon".split()

libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind="", flags=0, options=""):
    source, target, kind, options = map(os.fsencode, (source, target, kind, options))
    if libc.mount(source, target, kind, ctypes.c_ulong(flags), options) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)


def bind_read_only(source, target):
    mount(source, target, flags=BIND | RECURSIVE)
    # A user namespace may not drop these flags, whose values statvfs and mount share.
    locked = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    mount("", target, flags=BIND | REMOUNT | READ_ONLY | locked)


def inside(path):
    place = TOP / str(path).lstrip("/")
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def new_file_system(path, kind="tmpfs", options="mode=755"):
    inside(path).mkdir(exist_ok=True)
    mount(kind, inside(path), kind, options=options)


def share(path):
    if os.path.exists(path) and not inside(path).exists():
        inside(path).mkdir() if os.path.isdir(path) else inside(path).touch()
        bind_read_only(path, inside(path))


def add_proc():
    new_file_system("/proc", "proc", "")
    for path in (inside(f"/proc/{name}") for name in MASKED):
        if path.is_dir():
            mount("tmpfs", path, "tmpfs", READ_ONLY)
        elif path.exists():
            mount("/dev/null", path, flags=BIND)
    for path in (inside(f"/proc/{name}") for name in PROTECTED):
        if path.exists():
            bind_read_only(path, path)


def add_cgroup(limits):
    for name, text in ({"cgroup.controllers": "cpu memory pids"} | limits).items():
        inside(f"/sys/fs/cgroup/{name}").write_text(text + "\n")
    inside("/.cgroup").write_text("0::/\n")
    bind_read_only(inside("/.cgroup"), inside("/proc/1/cgroup"))


def build_root(plan, command):
    mount("tmpfs", TOP, "tmpfs", options="mode=755")
    new_file_system("/dev")
    new_file_system("/run")
    new_file_system("/tmp", options="mode=1777")
    add_proc()
    add_cgroup(plan["limits"])
    inside("/var/run").symlink_to("../run")
    inside("/dev/fd").symlink_to("/proc/self/fd")
    inside("/.dockerenv").touch()
    inside("/etc/resolv.conf").write_text(plan["resolv_conf"])
    inside("/etc/hosts").write_text(plan["hosts"])
    inside("/etc/passwd").write_text(f"guest:x:{plan['uid']}:{plan['uid']}::/home/guest:/bin/sh\n")
    for home in ("/home/guest", os.environ.get("HOME", "/home/guest")):
        inside(home).mkdir(exist_ok=True)
        os.chown(inside(home), plan["uid"], plan["uid"])
    named = [*command, os.environ.get("SSL_CERT_FILE", "")]
    files = [path for path in named if os.path.isabs(path) and os.path.isfile(path)]
    for path in [*SYSTEM, *(f"/dev/{name}" for name in DEVICES), *plan["share"], *files]:
        share(path)


def filter_system_calls():
    allow, refuse, sets_no_new_privs = 0x7FFF0000, 0x00050000 | errno.EPERM, 3
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
    assert seccomp.seccomp_attr_set(rules, sets_no_new_privs, 0) == 0
    for name in FORBIDDEN_CALLS:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        assert seccomp.seccomp_rule_add_array(rules, refuse, number, 0, None) == 0
    assert seccomp.seccomp_load(rules) == 0


def main():
    assert os.getpid() == 1, "not in namespaces of its own"
    plan, command = json.loads(sys.argv[1]), sys.argv[2:]
    os.umask(0o022)
    build_root(plan, command)
    os.chroot(TOP)
    os.chdir("/")
    if plan["setup"]:
        subprocess.run(["/bin/sh", "-ec", plan["setup"]], stdout=sys.stderr, check=True)
    bind_read_only("/sys", "/sys")
    if plan["seccomp"]:
        filter_system_calls()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    os.execv(plan["drop"][0], [*plan["drop"], "--", *command])


if __name__ == "__main__":
    main()
