"""Nothing that one sandbox, or a reader of egressd's output, does can hold up the rest."""

import contextlib
import fcntl
import os
import re
import signal
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import addresses, sandboxes
from harness.checks import assert_ok
from harness.control_api import EMPTY, Api, policy
from harness.inspector import egressd
from harness.processes import read_line
from harness.programs import require_program
from harness.tokens import CONTROL, credential
from harness.waiting import PATIENCE, eventually

HOST = "api.example.com"


def test_a_stalled_pipe_holds_up_no_lookup_withdrawal_or_signal(new_proxy):
    proxy = new_proxy(f'[[allow]]\nhost = "{HOST}"\n', log={"file": None})
    reader, writer = os.pipe()
    with subprocess.Popen(proxy.command, env=proxy.environment, stdout=writer,
                          stderr=writer) as process:
        try:
            said = b""
            while b"egressd: ready" not in said:
                said += os.read(reader, 65536)
            endpoint = re.search(r"dns listening on (\S+)", said.decode())[1]
            proxy.listeners = {"dns": [addresses.split(endpoint)]}
            filler = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
            with contextlib.suppress(BlockingIOError):
                for _ in range(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ) + 1):
                    os.write(filler, b"x")
            os.close(filler)
            assert sandboxes.look_up(proxy, "127.0.0.1", HOST)[1] == 1
            proxy.write_policy("")
            process.send_signal(signal.SIGHUP)
            eventually(lambda: sandboxes.look_up(proxy, "127.0.0.1", HOST)[1] == 0,
                       "the withdrawal", 0.02)
            process.terminate()
            assert process.wait(PATIENCE) == 1
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)


def tenant(rules):
    return sandboxes.files(a="".join(f'[[allow]]\nhost = "{HOST}"\n{rule}\n' for rule in rules))


@pytest.mark.parametrize("rules", [
    [f'path_regex = "/[ab]*a[ab]{{300}}c{number}"' for number in range(100)],
    [f'paths = "/**{"/a" * 100}/{number}"' for number in range(1990)],
    [f'query.q = "*{"a" * 400}{number}"' for number in range(100)],
    [f'methods = "POST"\nmcp.tools = "*{"a" * 400}"'],
], ids=["regex", "glob", "query", "body"])
def test_a_costly_policy_file_is_refused_with_its_cost(cli, rules):
    files = tenant(rules) | {"egressd.toml": "version = 1\n" + sandboxes.tables()}
    result = cli("check", "egressd.toml", files=files)
    assert result.returncode == 1
    assert re.search(rf"a.toml:1:.* the rules for {HOST} can cost \d+ steps", result.stderr)


def test_a_long_target_is_refused_only_where_the_patterns_are_costly(start_proxy):
    rules = [f'paths = "/**/{number}/x/*.html"' for number in range(1000)] + [""]
    proxy = start_proxy(sandboxes.tables(), files=tenant(rules))
    assert_ok(proxy.tunnel(HOST, source=sandboxes.A).get("/a" * 256))
    assert proxy.tunnel(HOST, source=sandboxes.A).get("/a" * 7000).reason == "target_too_long"
    assert_ok(proxy.tunnel("a.example.com", source=sandboxes.A).get("/a" * 7000))


def test_a_request_whose_guest_left_during_the_fetch_is_not_sent(start_proxy, origin):
    asked, release = threading.Event(), threading.Event()

    @origin.on("/token")
    def _(request):
        asked.set()
        release.wait(PATIENCE)
        request.reply('{"access_token": "canary", "token_type": "Bearer"}')

    source = ('per_sandbox = true\nfrom.oauth2 = { token_url = "https://login.example.com/token", '
              'client_id = "id", client_secret.env = "SECRET" }')
    policy = credential(source).replace("credential =", 'methods = "*"\ncredential =')
    proxy = start_proxy(policy, env={"SECRET": "canary"}, listen=CONTROL)
    client = proxy.tunnel(HOST)
    client.send_request("DELETE", "/gone")
    assert asked.wait(PATIENCE)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    release.set()
    proxy.log.wait_for(path="/gone", reason="client_closed", bytes_out=0)
    assert origin.targets == ["/token"]


@contextlib.contextmanager
def stalled_disk(proxy, calls, *options):
    """Holds those system calls of the keeper's. Gives a function that waits until one is held."""
    trace = proxy.folder / "trace"
    stall = [require_program("strace"), "-f", "-o", trace, "-p", str(proxy.process.pid), *options,
             "-e", f"trace={calls}", "-e", f"inject={calls}:delay_enter=600s"]
    with subprocess.Popen(stall, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as tracer:
        try:
            assert "attached" in read_line(tracer)
            yield lambda: eventually(lambda: "(" in trace.read_text(), "a held call")
        finally:
            tracer.terminate()


@pytest.mark.parametrize("command", ["inspect", "approvals"])
def test_a_look_at_a_stalled_file_holds_up_no_control_request(start_proxy, binary, command):
    proxy = start_proxy('mode = "ask"\n', listen=CONTROL)
    proxy.absolute(HOST, scheme="https").send_request("GET", "/")
    Api(proxy).question()
    with ThreadPoolExecutor() as pool, stalled_disk(proxy, "%%stat", "-P", proxy.config) as held:
        look = pool.submit(egressd, binary, command, "-c", proxy.config)
        held()
        assert Api(proxy).call("GET", "/v1/sandboxes").status == 200
        assert not look.done()
    assert look.result().returncode == 0


def is_served(proxy, source, host=HOST):
    return sandboxes.look_up(proxy, source, host)[1] == 1


def test_a_stalled_store_holds_up_no_reload_ttl_or_removal(start_proxy):
    proxy = start_proxy(sandboxes.tables(b=None, c=None, d=None), files=sandboxes.files(),
                        listen=CONTROL)
    api, kept, brief, late = Api(proxy), "127.20.0.1", "127.20.0.2", "127.20.0.3"
    api.add("kept", {"policy": policy(), "sources": [kept]})
    api.add("brief", {"policy": policy(), "sources": [brief], "ttl": "4s"})
    with ThreadPoolExecutor() as pool, stalled_disk(proxy, "fsync,fdatasync") as held:
        addition = pool.submit(api.add, "late", {
            "policy": policy() + '[[allow]]\nhost = "denied.example"\n', "sources": [late]})
        held()
        assert is_served(proxy, sandboxes.A, "a.example.com") and is_served(proxy, kept)
        removal = pool.submit(api.delete, "kept")
        eventually(lambda: not is_served(proxy, kept), "the removal")
        proxy.write("a.toml", "version = 1\n")
        proxy.reload('[[deny]]\nhost = "denied.example"\n' + sandboxes.tables(c=None, d=None))
        assert not is_served(proxy, sandboxes.A, "a.example.com") and not is_served(proxy, kept)
        assert is_served(proxy, sandboxes.B, "b.example.com")
        eventually(lambda: not is_served(proxy, brief), "the ttl's end")
        assert not addition.done() and not removal.done() and not is_served(proxy, late)
    assert addition.result()["state"] == "served" and removal.result().status == 200
    assert is_served(proxy, late) and not is_served(proxy, late, "denied.example")
    assert api.get("kept").status == 404 and not is_served(proxy, kept)


@pytest.mark.parametrize("name, source", [("job", sandboxes.A), ("b", sandboxes.STRANGER)])
def test_a_reload_takes_nothing_from_a_sandbox_that_is_being_stored(start_proxy, name, source):
    proxy = start_proxy(EMPTY, files=sandboxes.files(), listen=CONTROL)
    rival = "a" if name == "job" else "b"
    with ThreadPoolExecutor() as pool, stalled_disk(proxy, "fsync,fdatasync") as held:
        addition = pool.submit(Api(proxy).add, name, {"policy": policy(), "sources": [source]})
        held()
        said = proxy.reload(sandboxes.tables(c=None, d=None))
        assert f"sandbox {rival} of the file is not served" in said
    assert addition.result()["state"] == "served" and is_served(proxy, source)
    assert not is_served(proxy, source, f"{rival}.example.com")


def test_a_sandbox_is_served_again_if_its_slow_removal_is_refused(start_proxy):
    proxy = start_proxy(EMPTY, listen=CONTROL)
    api, definition = Api(proxy), {"policy": policy(), "sources": [sandboxes.A]}
    version = api.put("job", definition).headers["ETag"]
    with ThreadPoolExecutor() as pool, stalled_disk(proxy, "fsync,fdatasync") as held:
        pool.submit(api.put, "job", definition)
        held()
        removal = pool.submit(api.delete, "job", {"If-Match": version})
        eventually(lambda: not is_served(proxy, sandboxes.A), "the suspension")
    assert removal.result().status == 412
    assert is_served(proxy, sandboxes.A)
