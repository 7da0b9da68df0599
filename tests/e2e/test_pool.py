"""Reuse of upstream connections."""

import itertools

import pytest

from harness.checks import assert_ok, assert_refused
from harness.http1 import crlf
from harness.waiting import wait_for

POLICY = '[[allow]]\nhost = "*.pool.example.com"\nmethods = "*"'
SETTINGS = {"limits": {"workers": 1, "pool_timeout": "1h"}}

names = (f"host{number}.pool.example.com" for number in itertools.count())


@pytest.fixture
def host():
    """A name with nothing in the pool."""
    return next(names)


def test_connection_is_reused_across_guest_connections(proxy, origin, host):
    for _ in range(3):
        client = proxy.tunnel(host)
        assert_ok(client.get())
        assert_ok(client.request("POST", "/", {"Connection": "close"}, "body"))
    assert (len(origin.connections), len(origin.requests)) == (1, 6)


def test_names_on_one_address_share_no_connection(proxy, origin):
    hosts = [next(names), next(names)]
    for host in hosts * 2:
        assert_ok(proxy.tunnel(host).get())
    assert [request.stream.server_name for request in origin.requests] == hosts * 2
    assert len(origin.connections) == 2


@pytest.mark.parametrize("head", ["HTTP/1.1 200 OK|Connection: close", "HTTP/1.0 200 OK"])
def test_connection_that_will_close_is_not_reused(proxy, origin, host, head):
    origin.send_raw("/last", crlf(f"{head}|Content-Length: 2||ok"))
    assert_ok(proxy.tunnel(host).get("/last"))
    assert_ok(proxy.tunnel(host).get())
    assert len(origin.connections) == 2


@pytest.mark.parametrize("farewell", ["", "HTTP/1.1 408 Request Timeout|Content-Length: 0||"])
def test_origin_closes_an_idle_connection(proxy, origin, host, farewell):
    reply = crlf("HTTP/1.1 200 OK|Content-Length: 2||ok")
    resume = origin.send_in_two("/first", reply, crlf(farewell), lambda stream: stream.close())
    client = proxy.tunnel(host)
    assert_ok(client.get("/first"))
    resume.set()
    wait_for(origin.only_request().stream.closed)
    assert_ok(client.request("POST", "/second", body="body"))
    assert origin.targets == ["/first", "/second"]


def hang_up_once(origin, path):
    """The origin takes a whole request for `path` and closes. It answers the next."""
    attempts = itertools.count()

    @origin.on(path)
    def _(request):
        request.read_body()
        if next(attempts) == 0:
            request.stream.close()
        else:
            request.reply()


def test_idempotent_request_is_retried_when_a_pooled_connection_dies(proxy, origin, host):
    hang_up_once(origin, "/second")
    client = proxy.tunnel(host)
    assert_ok(client.get("/first"))
    assert_ok(client.get("/second"))
    assert origin.targets == ["/first", "/second", "/second"]
    proxy.log.wait_for(path="/second", verdict="allow")


@pytest.mark.parametrize("body", ["", "charge the card"])
def test_post_that_was_sent_is_never_retried(proxy, origin, host, body):
    hang_up_once(origin, "/second")
    client = proxy.tunnel(host)
    assert_ok(client.get("/first"))
    assert_refused(proxy, client.request("POST", "/second", body=body), "upstream_protocol")
    assert origin.targets == ["/first", "/second"]
