"""Body limits, declared and streamed. `|` stands for CRLF."""

import pytest

from harness.checks import assert_cut_off, assert_ok, assert_refused
from harness.http1 import LAST_CHUNK, chunk, crlf
from harness.origin import Connection
from harness.waiting import eventually, wait_for

SMALL, DEFAULT = "small.example.com", "default.example.com"
POLICY = f"""
[[allow]]
host = "{SMALL}"
methods = ["GET", "POST"]
max_request_body = 1000
max_response_body = 1000

[[allow]]
host = "{DEFAULT}"
methods = ["GET", "POST"]
"""
CHUNKED = crlf("HTTP/1.1 200 OK|Transfer-Encoding: chunked||")


@pytest.mark.parametrize("body", [bytes(1000), [bytes(500)] * 2], ids=["declared", "streamed"])
def test_request_at_the_limit(proxy, origin, body):
    assert_ok(proxy.tunnel(SMALL).request("POST", "/", body=body))
    assert origin.only_request().body == bytes(1000)


@pytest.mark.parametrize("host, length", [(SMALL, 1001), (DEFAULT, (32 << 20) + 1)])
def test_declared_request_is_refused_before_its_body(proxy, origin, host, length):
    reply = proxy.tunnel(host).request("POST", "/", {"Content-Length": length})
    assert_refused(proxy, reply, "request_too_large")
    assert (origin.connections, origin.requests) == ([], [])


def test_streamed_request_is_stopped_at_the_limit(proxy, origin):
    client = proxy.tunnel(SMALL)
    client.send(client.format("POST", "/", {"Transfer-Encoding": "chunked"}) + chunk(bytes(600)))
    request = origin.only_request()
    eventually(lambda: len(request.body) == 600, "the first chunk")
    client.send(chunk(bytes(401)) + LAST_CHUNK)
    assert_refused(proxy, client.read_reply(), "request_too_large")
    wait_for(request.stream.closed)
    assert not request.complete and len(request.body) <= 1000


def test_get_carries_no_streamed_body(proxy, origin):
    reply = proxy.tunnel(DEFAULT).request("GET", "/", body=["marker"])
    assert_refused(proxy, reply, "body_not_allowed")
    assert [request for request in origin.requests if request.body or request.complete] == []


@pytest.mark.parametrize(
    "method, reason", [("PUT", "method_not_allowed"), ("POST", "request_too_large")]
)
def test_refused_upload_sees_its_refusal_and_no_reset(proxy, origin, method, reason):
    assert_refused(proxy, proxy.tunnel(SMALL).request(method, "/", body=bytes(6_000_000)), reason)
    assert origin.requests == []


@pytest.mark.parametrize(
    "data",
    [
        crlf("HTTP/1.1 200 OK|Content-Length: 1000||") + bytes(1000),
        CHUNKED + chunk(bytes(500)) * 2 + LAST_CHUNK,
    ],
    ids=["declared", "streamed"],
)
def test_reply_at_the_limit(proxy, origin, data):
    origin.send_raw("/", data)
    assert_ok(proxy.tunnel(SMALL).get(), bytes(1000))


def test_declared_reply_is_refused_before_its_body(proxy, origin):
    origin.send_raw("/", crlf("HTTP/1.1 200 OK|Content-Length: 1001||"))
    assert proxy.tunnel(SMALL).request("HEAD", "/").status == 200
    assert_refused(proxy, proxy.tunnel(SMALL).get(), "response_too_large")


@pytest.mark.parametrize(
    "first, second",
    [
        (CHUNKED + chunk(bytes(600)), chunk(bytes(401)) + LAST_CHUNK),
        (crlf("HTTP/1.1 200 OK||") + bytes(600), bytes(401)),
    ],
    ids=["chunked", "until close"],
)
def test_streamed_reply_is_cut_off_at_the_limit(proxy, origin, first, second):
    resume = origin.send_in_two("/", first, second, Connection.finish)
    client = proxy.tunnel(SMALL)
    client.send_request("GET", "/")
    reply = client.read_head()
    resume.set()
    assert_cut_off(reply)
    assert len(reply.body) <= 1000
    proxy.log.wait_for(verdict="error", reason="response_too_large")
