"""`egressd inspect` and `egressd reload`, and processes for `--pid` to look at."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from .processes import read_line
from .programs import clean_environment
from .proxy import SANITIZER_REPORT
from .waiting import PATIENCE

SETS = dict(
    inheritable="CapInh", permitted="CapPrm", effective="CapEff", bounding="CapBnd",
    ambient="CapAmb",
)
CAP_NET_RAW = 13
CONTROL = {"control": "control.sock"}
READ = '[[allow]]\nhost = "docs.example.com"\nguest_credentials = "strip"\n'

# Started as root, it confines itself as its argument says, and waits for stdin to end.
STAND_IN = """
import ctypes, fcntl, json, os, struct, sys, threading
wanted = json.loads(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)
def prctl(*values):
    return libc.prctl(*map(ctypes.c_ulong, (*values, 0, 0, 0, 0)[:5]))
def enter(network):
    assert libc.setns(os.open(network, os.O_RDONLY), 0) == 0
def hold_tap(name):
    request = struct.pack("16sH22x", name.encode(), 2)
    fcntl.ioctl(os.open("/dev/net/tun", os.O_RDWR), 0x400454CA, request)
if wanted["outer_tap"]:
    enter(wanted["outer_tap"][0])
    hold_tap(wanted["outer_tap"][1])
if wanted["network"]:
    enter(wanted["network"])
if wanted["tap"]:
    hold_tap(wanted["tap"])
if wanted["file"]:
    os.open(wanted["file"], os.O_RDWR)
def be_thread(action):
    exec(action)
    confine()
    in_step.wait()
    in_step.wait()
    drop_capabilities()
    in_step.wait()
    threading.Event().wait()
# Each of these calls changes only its own thread.
def confine():
    if wanted["seccomp"]:
        allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
        program = ctypes.create_string_buffer(struct.pack("HP", 1, ctypes.addressof(allow)))
        assert prctl(22, 2, ctypes.addressof(program)) == 0
    for number in range(64):
        prctl(24, number)
    assert prctl(8, 1) == 0
    if wanted["no_new_privs"]:
        assert prctl(38, 1) == 0
def drop_capabilities():
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    mask = wanted["capabilities"]
    assert libc.capset(header, struct.pack("6I", mask, mask, 0, 0, 0, 0)) == 0
in_step = threading.Barrier(2 if wanted["thread"] else 1)
if wanted["thread"]:
    threading.Thread(target=be_thread, args=[wanted["thread"]], daemon=True).start()
confine()
in_step.wait()
os.setgroups([])
os.setgid(wanted["gid"])
os.setuid(wanted["uid"])
in_step.wait()
drop_capabilities()
in_step.wait()
assert prctl(4, wanted["dumpable"]) == 0
name = ctypes.create_string_buffer(b"\\x1b[2J\\xff\\nUid:")
assert prctl(15, ctypes.addressof(name)) == 0
print("ready", flush=True)
sys.stdin.read()
"""
SOUND = dict(
    uid=4242, gid=4242, capabilities=0, no_new_privs=True, seccomp=True, dumpable=True, tap=None,
    outer_tap=None, file=None, thread=None,
)
# By the id of the finding that each causes.
FLAWS = {
    "uid": {"uid": 0},
    "capabilities": {"capabilities": 1 << CAP_NET_RAW},
    "no_new_privs": {"no_new_privs": False},
    "seccomp": {"seccomp": False},
    "host_network": {"network": None},
}


@contextlib.contextmanager
def stand_in(network, **flaws):
    """Yields the ID of a process in that namespace, hardened in every way but for `flaws`.

    `outer_tap` is a namespace and the name of a tap there, `file` is held open, and `thread` is
    code that a second thread runs first.
    """
    wanted = json.dumps(SOUND | {"network": network} | flaws)
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", STAND_IN, wanted], **pipes) as process:
        assert read_line(process) == "ready"
        yield process.pid


def egressd(binary, *arguments, before=(), **options):
    result = subprocess.run(
        list(map(str, [*before, binary, *arguments])),
        **dict(env=clean_environment(), capture_output=True, text=True, timeout=PATIENCE) | options,
    )
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def inspect(binary, *arguments, **options):
    """The JSON report, with its `text` and the ids of its `failures`. The two must agree."""
    as_json = egressd(binary, "inspect", *arguments, "--json", **options)
    as_text = egressd(binary, "inspect", *arguments, **options)
    report = json.loads(as_json.stdout)
    assert report["applied"], as_json.stderr
    failures = {finding["id"] for finding in report["findings"] if finding["level"] == "fail"}
    assert as_json.returncode == as_text.returncode == (1 if failures else 0)
    assert set(re.findall(r"^  FAIL  (\w+)", as_text.stdout, re.M)) == failures
    lines = as_text.stdout.split("\n")[:-1]
    assert all(re.fullmatch("[ -~]{0,100}", line) for line in lines), as_text.stdout
    assert lines[-1].startswith(report["verdict"].upper().replace("_", " "))
    return report | {"failures": failures, "text": as_text.stdout}


def assert_as_in_proc(reported):
    folder = Path("/proc", str(reported["pid"]))
    status = dict(re.findall(r"^(\w+):\t(.*)$", (folder / "status").read_text("latin-1"), re.M))
    assert reported["privileges"] == {
        "uids": sorted(set(map(int, status["Uid"].split()))),
        "gids": sorted(set(map(int, status["Gid"].split()))),
        "capabilities": {name: status[field] for name, field in SETS.items()},
        "no_new_privs": status["NoNewPrivs"] == "1",
        "seccomp": int(status["Seccomp"]),
        "seccomp_filters": int(status["Seccomp_filters"]),
    }
    assert f"net:[{reported['network_namespace']}]" == str((folder / "ns/net").readlink())
    devices = re.findall(r"^ *(\S+):", (folder / "net/dev").read_text(), re.M)
    assert reported["interfaces"] == sorted(devices)


def tunnel_name():
    """That of one of the kernel's own tunnels, whose module is not loaded."""
    for name in ("tunl0", "erspan0", "ip6_vti0", "ip_vti0"):
        if f"{name}:" not in Path("/proc/self/net/dev").read_text():
            return name
    pytest.skip("the kernel has taken every tunnel's name")
