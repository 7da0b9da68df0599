"""The keeper: what it withholds from the proxy, how it replaces one, and upgrades."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness import sandboxes
from harness.checks import assert_ok
from harness.http1 import crlf
from harness.inspector import egressd, inspect
from harness.processes import descendants, living_processes
from harness.programs import require_module
from harness.tokens import CONTROL, Caller, credential, reply_json
from harness.waiting import PATIENCE, eventually

HOST = "api.example.com"
POLICY = f'[[allow]]\nhost = "{HOST}"\n'
HALVES = crlf("HTTP/1.1 200 OK|Content-Length: 4||ab"), b"cd"
PIDFD_GETFD = 438


def memory_of(pid):
    """Without a sanitizer's shadow, which is vast."""
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        maps = Path(f"/proc/{pid}/maps").read_text()
        for start, end in re.findall(r"^(\w+)-(\w+) rw", maps, re.M):
            if (size := int(end, 16) - int(start, 16)) < 200 << 20:
                parts.append(os.pread(memory.fileno(), size, int(start, 16)))
    return b"".join(parts)


def test_the_proxys_memory_holds_no_long_lived_secret(start_proxy, origin):
    require_module("cryptography")
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    origin.on("/v1/secret/data/app")(lambda request: reply_json(
        request, {"data": {"data": {"token": "token-of-vault"}, "metadata": {"version": 1}}}))
    origin.on("/token")(lambda request: reply_json(
        request, {"access_token": "token-of-oauth", "token_type": "Bearer"}))
    policy = credential(
        'from.vault = { address = "https://vault.example.com", mount = "secret", path = "app", '
        'token.file = "vault" }', "vault-api"
    ) + credential(
        'from.oauth2 = { token_url = "https://login.example.com/token", client_id = "id", '
        'client_secret.env = "CLIENT" }', "oauth"
    ) + credential('from.file = "aws"\nas.sigv4 = { region = "eu-west-1", service = "s3" }', "aws")
    key = {"Version": 1, "AccessKeyId": "AKIADUMMY", "SecretAccessKey": "canary-aws-secret-key"}
    proxy = start_proxy(policy, env={"CLIENT": "canary-client-secret"},
                        files={"vault": "canary-vault-login", "aws": json.dumps(key)})
    assert Caller(proxy, origin, "aws").sends().startswith("AWS4-HMAC-SHA256 Credential=AKIADUMMY")
    assert Caller(proxy, origin, "vault-api").sends() == "token-of-vault", proxy.stderr
    assert Caller(proxy, origin, "oauth").sends() == "token-of-oauth"

    proxys, keepers = memory_of(proxy.pid), memory_of(proxy.process.pid)
    pem = (proxy.folder / "ca/ca.key").read_bytes()
    scalar = load_pem_private_key(pem, None).private_numbers().private_value.to_bytes(32, "little")
    assert b"token-of-oauth" in proxys
    for kept in (scalar, b"canary-client-secret", b"canary-aws-secret-key"):
        assert keepers.count(kept) > 0
    for secret in (scalar, scalar[::-1], pem.splitlines()[2], b"canary-"):
        assert proxys.count(secret) == 0, secret


class Intruder:
    """Stops the proxy, takes its end of the link, and speaks in its place."""

    LEAF, TOKEN = 3, 4

    def __init__(self, proxy):
        self.pid = proxy.pid
        os.kill(self.pid, signal.SIGSTOP)
        eventually(lambda: living_processes()[self.pid].state == "T", "the proxy's stop")
        handle = os.pidfd_open(self.pid)
        self.link = socket.socket(fileno=ctypes.CDLL(None).syscall(PIDFD_GETFD, handle, 3, 0))
        os.close(handle)
        self.link.settimeout(PATIENCE)
        self._replies = self.link.makefile("rb")

    def send(self, body):
        self.link.sendall(struct.pack("=I", len(body)) + body)

    def ask(self, kind, *values):
        """Returns what follows the reply's number."""
        start = struct.pack("=Q", 0xfeedface)
        self.send(bytes([kind]) + start + b"".join(
            struct.pack("=Q", value) if isinstance(value, int)
            else struct.pack("=I", len(value)) + value.encode() for value in values))
        while True:
            reply = self._replies.read(struct.unpack("=I", self._replies.read(4))[0])
            if reply[1:].startswith(start):
                return reply[9:]


@pytest.fixture
def two_tenants(start_proxy):
    main = '[credential.api]\nhosts = "a.example.com"\nfrom.env = "KEY"\n'
    main += '[credential.unused]\nhosts = "a.example.com"\nfrom.env = "KEY"\n'
    rule = '[[allow]]\nhost = "a.example.com"\nport = 8443\ncredential = "api"\n'
    return start_proxy(main + sandboxes.tables(a='credentials = ["api", "unused"]'),
                       files=sandboxes.files(a=rule), env={"KEY": "canary-key"})


def test_a_hostile_proxy_gets_only_what_a_policy_grants(two_tenants):
    intruder = Intruder(two_tenants)
    assert b"a.example.com" in intruder.ask(Intruder.LEAF, "a", "a.example.com")
    for sandbox, host in [("a", "bank.example"), ("a", "b.example.com"), ("a", "*.example.com"),
                          ("a", "a.example.com\0.bank.example"), ("", "a.example.com"),
                          ("nobody", "a.example.com"), ("a", "10.0.0.1"), ("a", "")]:
        assert intruder.ask(Intruder.LEAF, sandbox, host) == bytes(4), (sandbox, host)
    assert b"canary-key" in intruder.ask(Intruder.TOKEN, "a", "api", 1, "")
    for sandbox, name, version in [("b", "api", 1), ("", "api", 1), ("nobody", "api", 1),
                                   ("a", "unused", 1), ("a", "api", 2), ("a", "", 0)]:
        assert intruder.ask(Intruder.TOKEN, sandbox, name, version, "")[0] == 0, (sandbox, name)
    os.kill(intruder.pid, signal.SIGCONT)


@pytest.mark.parametrize("mode", ["enforce", "ask", "observe"])
def test_a_hostile_proxy_gets_no_leaf_for_a_denied_name(start_proxy, mode):
    deny = '[[deny]]\nhost = "{}.example.com"\n'.format
    own = '[[allow]]\nhost = "*.example.com"\n' + deny("own") + deny("part") + 'paths = "/x"\n'
    proxy = start_proxy(f'mode = "{mode}"\n' + deny("shared") + sandboxes.tables(),
                        files=sandboxes.files(a=own))
    intruder = Intruder(proxy)
    for name, is_issued in [("own", False), ("shared", False), ("part", True), ("other", True)]:
        leaf = intruder.ask(Intruder.LEAF, "a", f"{name}.example.com")
        assert (leaf != bytes(4)) == is_issued, name
    os.kill(intruder.pid, signal.SIGCONT)


@pytest.mark.parametrize("message", [b"", b"\xff", b"\x01x", b"\x02" + struct.pack("=Q", 99)])
def test_a_malformed_message_ends_the_proxy(two_tenants, message):
    intruder = Intruder(two_tenants)
    two_tenants.expected_restarts = 1
    intruder.send(message)
    eventually(lambda: intruder.pid not in living_processes(), "the proxy's end")
    assert_ok(two_tenants.tunnel("b.example.com", source=sandboxes.B).get())


def test_a_dead_proxy_is_replaced_and_no_connection_is_refused(start_proxy, origin, binary):
    proxy = start_proxy(credential('from.exec = ["echo", "canary"]'), listen=CONTROL)
    for proxy.expected_restarts in range(1, 4):
        dead = proxy.pid
        os.kill(dead, signal.SIGKILL)
        eventually(lambda: dead not in living_processes(), "the proxy's end")
        assert Caller(proxy, origin).sends() == "canary"
    assert proxy.metrics().total("egressd_proxy_restarts_total") == 3
    proxy.log.wait_for_all(3, event="restart")
    assert inspect(binary, "-c", proxy.config)["verdict"] == "match"


def test_a_hung_proxy_is_replaced_and_a_reload_meanwhile_holds(start_proxy):
    proxy = start_proxy(POLICY)
    os.kill(proxy.pid, signal.SIGSTOP)
    threads = list(Path(f"/proc/{proxy.pid}/task").glob("*/status"))
    eventually(lambda: all("(stopped)" in one.read_text() for one in threads), "the stop")
    proxy.expected_restarts = 1
    proxy.write_policy("")
    proxy.process.send_signal(signal.SIGHUP)
    client = proxy.absolute(HOST, scheme="https")
    client.send_request("GET", "/")
    eventually(lambda: "egressd: reloaded" in proxy.stderr, "the reload", 0.1)
    assert "the proxy process stopped answering" in proxy.stderr
    assert client.read_reply().reason == "host_not_allowed"


def test_a_proxy_with_one_hung_worker_is_replaced(start_proxy):
    proxy = start_proxy(POLICY, limits={"workers": 2})
    proxy.expected_restarts = 1
    worker = next(int(one.parent.name) for one in Path(f"/proc/{proxy.pid}/task").glob("*/comm")
                  if one.read_text() == "worker\n")
    seize, interrupt, any_thread = 0x4206, 0x4207, 0x40000000
    for request in (seize, interrupt):
        assert ctypes.CDLL(None).ptrace(request, worker, None, None) == 0
    assert os.WIFSTOPPED(os.waitpid(worker, any_thread)[1])
    assert os.WTERMSIG(os.waitpid(worker, any_thread)[1]) == signal.SIGKILL
    eventually(lambda: "the proxy process stopped answering" in proxy.stderr, "the notice")


def test_a_run_goes_on_when_its_proxy_is_killed(launcher):
    fetch = f"curl -s https://{HOST}/"
    process = launcher.start("sh", "-c", f"{fetch} >/dev/null; read x; {fetch}", policy=POLICY,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    launcher.log.wait_for(status=200)  # A proxy that never served is a failed start.
    family = {one.name: pid for pid, one in descendants(process.pid).items()}
    os.kill(family["egressd-proxy"], signal.SIGKILL)
    eventually(lambda: family["egressd-proxy"] not in living_processes(), "the proxy's end")
    assert process.communicate("\n", PATIENCE)[0] == "ok" and process.returncode == 0


@contextlib.contextmanager
def steady_requests(proxy):
    """Each has a new connection, and all must succeed."""
    outcomes, stop = [], threading.Event()

    def send():
        while not stop.is_set():
            try:
                with contextlib.closing(proxy.tunnel(HOST)) as client:
                    outcomes.append(client.get().status)
                outcomes.append(200 if sandboxes.look_up(proxy, "127.0.0.1", HOST)[1] else "DNS")
            except Exception as error:
                outcomes.append(repr(error))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        eventually(lambda: outcomes, "a first request")
        yield
        before = len(outcomes)
        eventually(lambda: len(outcomes) > before + 10, "more requests")
    finally:
        stop.set()
        thread.join()
    assert set(outcomes) == {200}


@pytest.fixture
def upgrade(new_proxy, binary, origin):
    """A proxy with an open stream, and a function that upgrades it and gives the new keeper."""
    proxy = new_proxy(POLICY, listen=CONTROL)
    proxy.command[0] = Path(shutil.copy(binary, proxy.folder / "egressd"))
    successors = []

    def start():
        shutil.copy(binary, proxy.folder / "new")
        (proxy.folder / "new").rename(proxy.command[0])
        proxy.process.send_signal(signal.SIGUSR2)
        eventually(lambda: proxy.stderr.count("egressd: ready") == 2, lambda: proxy.stderr)
        report = inspect(binary, "-c", proxy.config)
        assert report["verdict"] == "match"
        successors.append(report["running"]["helper"]["pid"])
        assert successors[0] != proxy.process.pid
        return successors[0]

    with proxy:
        resume = origin.send_in_two("/stream", *HALVES)
        stream = proxy.tunnel(HOST)
        stream.send_request("GET", "/stream")
        eventually(lambda: "/stream" in origin.targets, "the stream")
        try:
            yield proxy, start, stream, resume
        finally:
            resume.set()
            for pid in set(successors) & living_processes().keys():
                os.kill(pid, signal.SIGTERM)
            eventually(lambda: not set(successors) & living_processes().keys(), "their end")
    assert not (proxy.folder / "control.sock").exists()
    assert egressd(binary, "report", "--verify", "-c", proxy.config, proxy.log.path).returncode == 0


def test_an_upgrade_cuts_no_stream_and_refuses_no_connection(upgrade):
    proxy, start, stream, resume = upgrade
    with steady_requests(proxy):
        successor = start()
        assert os.readlink(f"/proc/{successor}/exe") == str(proxy.command[0])
        proxy.assert_running()
        resume.set()
        assert stream.read_reply().body == b"abcd"
        assert proxy.process.wait(PATIENCE) == 0
    assert proxy.monitor("/readyz").status == 200


def test_a_withdrawal_reaches_the_streams_of_a_predecessor(upgrade, binary):
    proxy, start, _, _ = upgrade
    start()
    proxy.write_policy("")
    assert egressd(binary, "reload", "-c", proxy.config).returncode == 0
    proxy.log.wait_for(path="/stream", reason="host_not_allowed", cut_off=True)


def test_a_rule_withdrawn_for_the_upgrade_ends_the_predecessors_streams(upgrade):
    proxy, start, _, _ = upgrade
    proxy.write_policy("")
    start()
    proxy.log.wait_for(path="/stream", reason="host_not_allowed")


def test_a_successor_that_cannot_start_changes_nothing(start_proxy):
    proxy = start_proxy(POLICY, listen=CONTROL)
    proxy.write_policy(credential('from.file = "absent"'), log={"file": "no/such/folder"})
    with steady_requests(proxy):
        result = subprocess.run([*proxy.command, "--takeover"], env=proxy.environment,
                                capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 1 and "no/such/folder" in result.stderr
    assert (proxy.folder / "control.sock").exists()


def test_a_takeover_with_no_predecessor_is_a_start(start_proxy, cli):
    assert_ok(start_proxy(POLICY, listen=CONTROL, arguments=["--takeover"]).tunnel(HOST).get())
    result = cli("serve", "--takeover")
    assert result.returncode == 64 and "[listen] control" in result.stderr
