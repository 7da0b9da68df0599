"""Command prefixes that put a command into something like a Docker container.

    audit(public_binary, prefix=hardened_container(resolv_conf, hosts))

The command is PID 1, in the caller's network namespace and with the caller's environment. Of this
machine's files it sees /usr, a little of /etc, the files among its arguments, $SSL_CERT_FILE and
the paths in `share`, each read-only and at its usual path.

Capabilities, seccomp and mounts are real. The cgroups are not: /sys/fs/cgroup and the command's
/proc/self/cgroup are plain files that state the limits, and nothing enforces them.

`setup` is a shell script that runs inside, as root, just before the privileges are dropped.
"""

import json
import sys
from pathlib import Path

from .launcher import USERS, require_system_program, require_user

# The mask a80425fb.
DOCKER_CAPABILITIES = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw "
    "sys_chroot mknod audit_write setfcap"
).split()
NO_LIMITS = {"memory.max": "max", "pids.max": "max", "cpu.max": "max 100000"}
LIMITS = {"memory.max": "536870912", "pids.max": "256", "cpu.max": "100000 100000"}


def container(resolv_conf, hosts, *, uid, capabilities, no_new_privs, limits, **options):
    """`options` are `share`, `setup`, and `seccomp`, which is true unless it is given."""
    require_user(uid)
    drop = [require_system_program("setpriv"), "--pdeathsig=keep", "--inh-caps=-all"]
    drop.append("--bounding-set=-all" + "".join(f",+{name}" for name in capabilities))
    drop += [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"] if uid else []
    drop += ["--no-new-privs"] if no_new_privs else []
    plan = {"resolv_conf": resolv_conf, "hosts": hosts, "uid": uid, "limits": limits, "drop": drop}
    plan |= {"share": [], "setup": "", "seccomp": True} | options
    return [
        require_system_program("unshare"),
        *("--mount", "--pid", "--ipc", "--cgroup", "--fork", "--kill-child"),
        *(sys.executable, "-I", "-S", str(Path(__file__).with_name("container_init.py"))),
        json.dumps(plan, default=str),
    ]


def default_container(resolv_conf="", hosts="", **changes):
    """Root with Docker's capabilities, a seccomp filter, masked /proc paths and no limits."""
    usual = dict(uid=0, capabilities=DOCKER_CAPABILITIES, no_new_privs=False, limits=NO_LIMITS)
    return container(resolv_conf, hosts, **usual | changes)


def hardened_container(resolv_conf="", hosts="", **changes):
    """An ordinary user with no capabilities, no_new_privs, seccomp and limits."""
    usual = dict(uid=USERS["user"], capabilities=[], no_new_privs=True, limits=LIMITS)
    return container(resolv_conf, hosts, **usual | changes)
