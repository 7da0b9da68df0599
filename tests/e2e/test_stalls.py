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

import pytest

from harness import addresses, sandboxes
from harness.checks import assert_ok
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


def test_an_inspection_that_waits_for_a_disk_holds_up_no_control_request(start_proxy, binary):
    proxy = start_proxy(f'[[allow]]\nhost = "{HOST}"\n', listen=CONTROL)
    trace = proxy.folder / "trace"
    stall = [require_program("strace"), "-f", "-o", trace, "-p", str(proxy.process.pid),
             "-P", proxy.config, "-e", "trace=%%stat", "-e", "inject=%%stat:delay_enter=600s"]
    with subprocess.Popen(stall, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as tracer:
        try:
            assert "attached" in read_line(tracer)
            inspection = subprocess.Popen([binary, "inspect", "-c", proxy.config],
                                          env=proxy.environment, stdout=subprocess.DEVNULL)
            eventually(lambda: proxy.config.name in trace.read_text(), "the stalled call")
            assert egressd(binary, "approvals", "-c", proxy.config).returncode == 0
            assert inspection.poll() is None
        finally:
            tracer.terminate()
    assert inspection.wait(PATIENCE) == 0
