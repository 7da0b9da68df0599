"""Timeouts and connection caps. A test shortens only the limits that it is about."""

import contextlib
import time

import pytest

from harness.addresses import VACANT_V4
from harness.checks import assert_cut_off, assert_ok, assert_refused
from harness.dead_ends import black_hole, mute_listener
from harness.http1 import GONE, LAST_CHUNK, chunk, crlf
from harness.resolver import SILENCE
from harness.waiting import PATIENCE, eventually, wait_for

HOST = "api.example.com"
POLICY = f"""
[[allow]]
host = "{HOST}"
methods = "*"

[[allow]]
host = "{HOST}"
methods = "*"
scheme = "http"
"""
TIMEOUTS = ["head", "keepalive", "connect", "first_byte", "idle", "pool"]
CHUNKED = crlf("HTTP/1.1 200 OK|Transfer-Encoding: chunked||")


@pytest.fixture
def impatient(start_proxy):
    """Starts a proxy on which the named timeouts are short, and all others beyond PATIENCE."""

    def start(*names, after="300ms"):
        limits = {f"{name}_timeout": after if name in names else "1h" for name in TIMEOUTS}
        return start_proxy(POLICY, limits=limits)

    return start


def test_head_timeout_is_not_renewed_by_a_trickle(impatient, origin):
    proxy = impatient("head")
    client = proxy.dial()
    client.send(crlf(f"GET http://{HOST}/ HTTP/1.1|X-Slow: "))

    def trickle_until_logged():
        with contextlib.suppress(*GONE):
            client.send("a")
        return proxy.log.records(reason="request_timeout")

    eventually(trickle_until_logged, "the timeout", interval=0.05)
    assert_refused(proxy, client.read_reply(), "request_timeout")
    assert client.read_to_end() == b""
    assert origin.connections == []


def test_head_timeout_covers_silence_and_the_tls_handshake(impatient):
    proxy = impatient("head")
    clients = [proxy.dial(), proxy.dial("transparent"), proxy.dial("transparent"), proxy.dial()]
    clients[2].send(b"\x16\x03\x01\x02\x00\x01")
    clients[3].send(crlf(f"CONNECT {HOST}:443 HTTP/1.0||\x16\x03\x01"))
    for client in clients:
        client.read_to_end()
        client.close()
    proxy.wait_for_metric("egressd_connections", 0)


def test_keepalive_timeout_closes_quietly(impatient):
    proxy = impatient("keepalive")
    client = proxy.absolute(HOST)
    assert_ok(client.get())
    assert client.read_to_end() == b""
    proxy.stop()
    assert [record["verdict"] for record in proxy.log.records()] == ["allow"]


@pytest.mark.parametrize("dead_end", [black_hole, mute_listener], ids=["connect", "handshake"])
def test_connect_timeout(impatient, network, resolver, dead_end):
    proxy = impatient("connect")
    resolver.answers[HOST] = [VACANT_V4]
    with dead_end(network.internet, VACANT_V4, 443):
        assert_refused(proxy, proxy.tunnel(HOST).get(), "upstream_timeout")


def test_connect_timeout_covers_the_lookup(impatient, resolver):
    proxy = impatient("connect")
    resolver.answers[HOST] = SILENCE
    reply = proxy.tunnel(HOST).get()
    assert reply.reason in ("upstream_timeout", "upstream_dns")
    assert_refused(proxy, reply, reply.reason)


def test_first_byte_timeout(impatient, origin):
    proxy = impatient("first_byte")
    origin.send_raw("/", b"")
    assert_refused(proxy, proxy.tunnel(HOST).get(), "upstream_timeout")
    wait_for(origin.only_request().stream.closed)


def test_idle_timeout_in_a_reply(impatient, origin):
    proxy = impatient("idle")
    origin.send_raw("/", CHUNKED + chunk("part"))
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    assert_cut_off(client.read_head())
    proxy.log.wait_for(verdict="error", reason="upstream_timeout")


def test_idle_timeout_in_an_upload(impatient, origin):
    proxy = impatient("idle")
    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/", {"Content-Length": 100}) + b"part")
    assert not client.read_to_end().startswith(b"HTTP/1.1 2")
    wait_for(origin.only_request().stream.closed)
    assert proxy.log.wait_for()["verdict"] != "allow"


def test_pool_timeout(impatient, origin):
    client = impatient("pool").tunnel(HOST)
    assert_ok(client.get())
    wait_for(origin.only_request().stream.closed)
    assert_ok(client.get())


def test_silent_origin_outlasts_every_timeout_but_the_first_byte(impatient, origin):
    proxy = impatient("head", "keepalive", "connect", "idle", "pool", after="1s")

    @origin.on("/")
    def _(request):
        time.sleep(2)
        request.reply()

    assert_ok(proxy.absolute(HOST).get())


def test_stream_has_no_total_time_limit(impatient, origin):
    proxy = impatient(*TIMEOUTS, after="1s")

    @origin.on("/")
    def _(request):
        request.stream.send(CHUNKED)
        for _ in range(20):
            request.stream.send(chunk("x"))
            time.sleep(0.1)
        request.stream.send(LAST_CHUNK)

    assert_ok(proxy.absolute(HOST).get(), b"x" * 20)


@pytest.mark.parametrize("cap", ["max_connections", "max_connections_per_client"])
def test_connection_cap(start_proxy, origin, cap):
    proxy = start_proxy(POLICY, limits={cap: 3, "keepalive_timeout": 10 * PATIENCE})

    def request_from(source, target):
        client = proxy.dial(source=source, authority=HOST, prefix=f"http://{HOST}")
        return client, client.get(target)

    held = [request_from("127.0.0.5", "/held")[0] for _ in range(3)]
    assert_refused(proxy, request_from("127.0.0.5", "/extra")[1], "overloaded")
    neighbour = request_from("127.0.0.6", "/neighbour")[1]
    assert neighbour.status == (503 if cap == "max_connections" else 200)
    assert proxy.monitor("/healthz").status == 200
    assert_ok(held[0].get("/held"))
    assert "/extra" not in origin.targets

    held[0].close()
    eventually(lambda: request_from("127.0.0.5", "/")[1].status == 200, "a free place", 0.1)
