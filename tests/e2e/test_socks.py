"""SOCKS5 on the proxy port opens what a CONNECT opens, and nothing else."""

import socket
import struct
import subprocess

import pytest

from harness import addresses, sandboxes
from harness.checks import assert_ok, assert_refused
from harness.programs import clean_environment, require_program
from harness.raw_servers import ADDRESS
from harness.waiting import PATIENCE

HOST = "api.example.com"
POLICY = f"""
[[allow]]
host = "{HOST}"
[[allow]]
host = "{HOST}"
scheme = "http"
[[allow]]
host = "raw.example.com"
scheme = "tcp"
port = 7000
"""
GREETING, NO_LOGIN = b"\5\1\0", b"\5\0"


def counted(text):
    return bytes([len(text)]) + text.encode("latin-1")


def request(host=HOST, port=443, command=1):
    return bytes([5, command, 0, 3]) + counted(host) + struct.pack("!H", port)


def login(user, password):
    return b"\1" + counted(user) + counted(password)


def reply(code):
    return bytes([5, code, 0, 1]) + bytes(6)


def curl(proxy, url, *flags, user=""):
    way = f"socks5h://{user}{addresses.join(*proxy.listeners['proxy'][0])}"
    command = [require_program("curl"), "-sS", "--cacert", proxy.ca_file, "-x", way, *flags, url]
    return subprocess.run(
        command, env=clean_environment(), capture_output=True, text=True, timeout=PATIENCE
    )


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_curl_is_inspected(proxy, origin, scheme):
    assert curl(proxy, f"{scheme}://{HOST}/").stdout == "ok"
    assert "method_not_allowed" in curl(proxy, f"{scheme}://{HOST}/", "-XDELETE").stdout
    assert curl(proxy, f"{scheme}://other.example.com/").returncode == 97
    assert len(origin.requests) == 1


def test_the_login_is_the_identity(start_proxy):
    proxy = start_proxy(sandboxes.tables(), files=sandboxes.files())
    user = f"c:{sandboxes.TOKENS['c']}@"
    assert curl(proxy, "https://c.example.com/", user=user).stdout == "ok"
    proxy.log.wait_for(sandbox="c", verdict="allow")
    assert curl(proxy, "https://d.example.com/", user=user).returncode == 97
    proxy.log.wait_for(sandbox="c", reason="host_not_allowed")
    for sent, answer in [
        (GREETING, b"\5\xff"),
        (b"\5\2\0\2" + login("d", sandboxes.TOKENS["c"]), b"\5\2\1\1"),
        (b"\5\1\2\5", b"\5\2\1\1"),
    ]:
        client = proxy.dial()
        client.send(sent + request("shared.example.com"))
        assert client.read_to_end() == answer
    assert sandboxes.TOKENS["c"] not in proxy.log.path.read_text()


def test_byte_by_byte_and_all_at_once(proxy):
    for size in (1, 1000):
        client = proxy.dial(authority=HOST)
        sent = b"\5\1\2" + login("any", "thing") + request(port=80) + client.format("GET", "/")
        for start in range(0, len(sent), size):
            client.send(sent[start:start + size])
        assert client.read_exactly(14) == b"\5\2\1\0" + reply(0)
        assert_ok(client.read_reply())
    assert_refused(proxy, client.get("/", {"Host": "other.example.com"}), "authority_mismatch")


@pytest.mark.parametrize(
    "sent, code, reason",
    [
        (request(command=2), 7, "method_not_allowed"),
        (request(command=3), 7, "method_not_allowed"),
        (request(command=9), 1, "malformed_request"),
        (b"\4" + request()[1:], 1, "malformed_request"),
        (b"\5\1\1" + request()[3:], 1, "malformed_request"),
        (b"\5\1\0\2" + bytes(6), 8, "malformed_request"),
        (request(""), 1, "malformed_request"),
        (request(HOST + "\0.evil\n\xff"), 1, "malformed_request"),
        (request(port=0), 1, "malformed_request"),
        (request(port=22), 2, "port_not_allowed"),
        (request("other.example.com"), 2, "host_not_allowed"),
        (b"\5\1\0\1" + socket.inet_aton(addresses.ORIGIN_V4) + b"\1\xbb", 2, "host_not_allowed"),
        (b"\5\1\0\4" + bytes(15) + b"\1\1\xbb", 2, "host_not_allowed"),
    ],
)
def test_refusals(proxy, resolver, sent, code, reason):
    client = proxy.dial()
    client.send(GREETING + sent)
    assert client.read_to_end() == NO_LOGIN + reply(code)
    proxy.log.wait_for(reason=reason)
    assert not resolver.names


@pytest.mark.parametrize(
    "answers, code, reason",
    [
        ([ADDRESS], 5, "upstream_connect"),
        ([], 4, "upstream_dns"),
        ([addresses.PRIVATE_V4], 2, "address_not_allowed"),
    ],
)
def test_a_tunnel_that_fails_says_why(start_proxy, resolver, answers, code, reason):
    resolver.answers["raw.example.com"] = answers
    proxy = start_proxy(POLICY)
    client = proxy.dial()
    client.send(GREETING + request("raw.example.com", 7000))
    assert client.read_to_end() == NO_LOGIN + reply(code)
    proxy.log.wait_for(reason=reason)


@pytest.mark.parametrize("greeting", [b"\5\0", b"\5\1\1"])
def test_no_method_in_common(proxy, greeting):
    client = proxy.dial()
    client.send(greeting)
    assert client.read_to_end() == b"\5\xff"
    proxy.log.wait_for(reason="malformed_request")


def test_every_truncation_is_answered_and_logged(proxy):
    steps = [
        (b"\5\1\2", b"\5\2", b"\5\xff"),
        (login("u", "p"), b"\1\0", b"\1\1"),
        (request(), b"", reply(1)),
    ]
    sent = answered = b""
    for message, success, failure in steps:
        for size in range(0 if sent else 1, len(message)):
            proxy.change_client()
            client = proxy.dial()
            client.send(sent + message[:size])
            client.socket.shutdown(socket.SHUT_WR)
            assert client.read_to_end() == answered + failure
            proxy.log.wait_for(reason="client_closed")
        sent, answered = sent + message, answered + success
