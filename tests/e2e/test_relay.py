"""What passes between guest and origin once a request is allowed. `|` stands for CRLF."""

import gzip
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import assert_cut_off, assert_ok, assert_refused
from harness.http1 import LAST_CHUNK, chunk, crlf
from harness.origin import Connection
from harness.waiting import PATIENCE, eventually, wait_for

HOST = "api.example.com"
POLICY = f'[[allow]]\nhost = "{HOST}"\nmethods = ["GET", "POST"]\nmax_request_body = "1GiB"'

MIB = 1 << 20
CHUNKED = "HTTP/1.1 200 OK|Transfer-Encoding: chunked||"


def test_end_to_end_headers_keep_order_case_and_value(proxy, origin):
    fields = [("x-LOWER", "a,  b"), ("Accept", "*/*"), ("X-Twice", "1"), ("X-Latin", "caf\xe9")]
    fields += [("x-twice", "2"), ("X-Empty", ""), ("Authorization", "Bearer the-guests-own")]
    lines = "".join(f"{name}: {value}|" for name, value in fields)
    origin.send_raw("/", crlf(f"HTTP/1.1 418 Teapot|{lines}Content-Length: 0||"))
    client = proxy.tunnel(HOST)
    client.send(crlf(f"GET / HTTP/1.1|Host: {HOST}|{lines}|"))
    reply = client.read_reply()
    assert reply.start_line == "HTTP/1.1 418 Teapot"
    for message in (origin.only_request(), reply):
        assert [field for field in message.fields if field[0] in dict(fields)] == fields
    proxy.log.wait_for(verdict="allow", status=418)


def test_request_headers_that_are_dropped(proxy, origin):
    names = "Proxy-Authorization Proxy-Connection Forwarded X-Forwarded-For X-Forwarded-Host"
    names += " X-Original-URL X-Rewrite-URL Keep-Alive X-Hop"
    headers = dict.fromkeys(names.split(), "marker") | {"Connection": "X-Hop"}
    assert_ok(proxy.tunnel(HOST).get("/", headers))
    assert b"marker" not in origin.only_request().head


def test_reply_headers_that_are_dropped(proxy, origin):
    names = ["Alt-Svc", "Egressd-Reason", "Egressd-Request-Id", "Keep-Alive", "X-Hop"]
    headers = dict.fromkeys(names, "marker") | {"Connection": "X-Hop"}
    origin.on("/")(lambda request: request.reply(headers=headers))
    reply = proxy.tunnel(HOST).get()
    assert_ok(reply)
    assert b"marker" not in reply.head


def test_connection_header_cannot_remove_framing(proxy, origin):
    assert_ok(proxy.tunnel(HOST).request("POST", "/", {"Connection": "Content-Length"}, "body"))
    assert origin.only_request().body == b"body"


def test_h2c_upgrade_is_served_as_http1(proxy, origin):
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    assert_ok(proxy.tunnel(HOST).get("/", headers))
    request = origin.only_request()
    assert request.values("Upgrade") == request.values("HTTP2-Settings") == []


def test_other_upgrades_are_refused(proxy, origin):
    reply = proxy.tunnel(HOST).get("/", {"Connection": "Upgrade", "Upgrade": "websocket"})
    assert_refused(proxy, reply, "upgrade_not_allowed")
    assert origin.requests == []


@pytest.mark.parametrize("chunked", [False, True])
def test_compressed_upload_arrives_intact(proxy, origin, chunked):
    data = gzip.compress(random.Random(1).randbytes(50_000))
    body = [data[:1000], data[1000:]] if chunked else data
    assert_ok(proxy.tunnel(HOST).request("POST", "/", {"Content-Encoding": "gzip"}, body))
    request = origin.only_request()
    assert (request.header("Content-Encoding"), request.body) == ("gzip", data)
    assert request.header("Content-Length") == (None if chunked else str(len(data)))


@pytest.mark.parametrize(
    "method, head",
    [
        ("HEAD", "200 OK|Content-Length: 1000"),
        ("HEAD", "200 OK|Transfer-Encoding: chunked"),
        ("GET", "204 No Content"),
        ("GET", "304 Not Modified|Content-Length: 1000"),
    ],
)
def test_reply_without_a_body_then_another_request(proxy, origin, method, head):
    origin.send_raw("/empty", crlf(f"HTTP/1.1 {head}||"))
    client = proxy.tunnel(HOST)
    reply = client.request(method, "/empty")
    assert reply.status == int(head[:3])
    assert reply.header("Content-Length") == ("1000" if "1000" in head else None)
    assert_ok(client.get("/next"))
    assert origin.targets == ["/empty", "/next"]


def test_refusal_of_head_has_no_body(proxy):
    client = proxy.tunnel(HOST)
    assert client.request("HEAD", "/?_method=DELETE", {"Connection": "close"}).status == 403
    assert client.read_to_end() == b""


def test_interim_replies_are_passed_on(proxy, origin):
    @origin.on("/")
    def _(request):
        request.stream.send(crlf("HTTP/1.1 100 Continue||"))
        request.read_body()
        request.stream.send(crlf("HTTP/1.1 103 Early Hints|Link: </a>||"))
        request.reply(request.body)

    client = proxy.tunnel(HOST)
    client.send_request("POST", "/", {"Expect": "100-continue", "Content-Length": 4})
    assert client.read_head().status == 100
    client.send("body")
    assert client.read_head().header("Link") == "</a>"
    assert_ok(client.read_reply(), b"body")
    proxy.log.wait_for(verdict="allow", status=200)


def test_expectation_is_decided_before_the_body(proxy, origin):
    headers = {"Expect": "100-continue", "Content-Length": 4}
    assert_refused(proxy, proxy.tunnel(HOST).request("PUT", "/", headers), "method_not_allowed")
    assert origin.requests == []


def test_pipelined_requests_are_each_judged_and_answered_in_order(proxy, origin):
    origin.on("/")(lambda request: request.reply(request.target))
    client = proxy.tunnel(HOST)
    requests = [("GET", "/?1", None), ("POST", "/?2", "body"), ("DELETE", "/?3", None)]
    requests += [("POST", "/?4", ["chunk"]), ("GET", "/?5", None)]
    client.send(b"".join(client.format(*line, body=body) for *line, body in requests))
    replies = [client.read_reply() for _ in requests]
    assert_refused(proxy, replies.pop(2), "method_not_allowed")
    assert [reply.body.decode() for reply in replies] == ["/?1", "/?2", "/?4", "/?5"]
    assert origin.targets == ["/?1", "/?2", "/?4", "/?5"]


def test_http_1_0_guest_gets_no_chunks(proxy, origin):
    origin.send_raw("/", crlf(CHUNKED + "2|ok|0||"))
    client = proxy.tunnel(HOST)
    client.send(crlf(f"GET / HTTP/1.0|Host: {HOST}||"))
    reply = client.read_reply()
    assert_ok(reply)
    assert reply.header("Transfer-Encoding") is None


@pytest.mark.parametrize(
    "first, second",
    [
        (CHUNKED + "3|one|", "3|two|0||"),
        ("HTTP/1.1 200 OK|Content-Length: 6||one", "two"),
        ("HTTP/1.1 200 OK|Content-Type: text/event-stream||one", "two"),
        (CHUNKED + "6|one", "two|0||"),
    ],
    ids=["chunked", "length", "until close", "half a chunk"],
)
def test_reply_is_delivered_as_it_arrives(proxy, origin, first, second):
    resume = origin.send_in_two("/", crlf(first), crlf(second), Connection.finish)
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    reply = client.read_head()
    assert reply.read_body(at_least=3) == b"one"
    resume.set()
    assert reply.read_body() == b"onetwo"
    proxy.log.wait_for(verdict="allow", status=200)
    wait_for(origin.only_request().stream.closed)


def test_both_directions_stream_at_once(proxy, origin):
    @origin.on("/")
    def _(request):
        request.stream.send(crlf(CHUNKED))
        for count in range(1, 4):
            request.stream.send(chunk(request.read_body(at_least=count)[-1:].upper()))
        request.read_body()
        request.stream.send(LAST_CHUNK)

    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/", {"Transfer-Encoding": "chunked"}) + chunk("a"))
    reply = client.read_head()
    for count, following in enumerate([chunk("b"), chunk("c"), LAST_CHUNK], 1):
        reply.read_body(at_least=count)
        client.send(following)
    assert reply.read_body() == b"ABC"


@pytest.mark.parametrize("hangs_up", [False, True])
def test_early_reply_to_an_upload_gets_through(proxy, origin, hangs_up):
    @origin.on("/upload")
    def _(request):
        request.read_body(at_least=1000)
        request.reply(b"no", "401 Unauthorized")
        if hangs_up:
            request.stream.finish()

    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/upload", {"Content-Length": 10 * MIB}) + bytes(1000))
    reply = client.read_reply()
    assert (reply.status, reply.body) == (401, b"no")
    client.close()
    assert_ok(proxy.tunnel(HOST).get("/next"))
    assert origin.targets == ["/upload", "/next"]


@pytest.mark.parametrize(
    "partial, end",
    [
        ("HTTP/1.1 200 OK|Content-Length: 100||part", Connection.finish),
        (CHUNKED + "4|part|", Connection.finish),
        (CHUNKED + "64|part", Connection.close),
        ("HTTP/1.1 200 OK||part", Connection.reset),
    ],
    ids=["length", "between chunks", "inside a chunk", "until close"],
)
def test_cut_off_reply_is_an_error(proxy, origin, partial, end):
    resume = origin.send_in_two("/", crlf(partial), b"", end)
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    reply = client.read_head()
    reply.read_body(at_least=4)
    resume.set()
    assert_cut_off(reply)
    proxy.log.wait_for(verdict="error", reason="upstream_protocol")


@pytest.mark.parametrize("partial", ["", "HTTP/1.1 200 OK|Content-"], ids=repr)
def test_origin_that_hangs_up_before_a_whole_head(proxy, origin, partial):
    origin.send_raw("/", crlf(partial), then_close=True)
    assert_refused(proxy, proxy.tunnel(HOST).request("POST", "/", body=""), "upstream_protocol")
    assert origin.targets == ["/"]


def test_cut_off_upload_is_not_completed(proxy, origin):
    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/", {"Transfer-Encoding": "chunked"}) + chunk("part"))
    request = origin.only_request()
    eventually(lambda: request.body == b"part", "the first chunk")
    client.close()
    wait_for(request.stream.closed)
    assert not request.complete
    proxy.log.wait_for(verdict="error", reason="client_closed")


@pytest.mark.parametrize("partial", ["", CHUNKED + "4|part|"], ids=["waiting", "downloading"])
def test_guest_that_hangs_up_frees_the_origin(proxy, origin, partial):
    origin.send_raw("/", crlf(partial))
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    request = origin.only_request()
    client.close()
    wait_for(request.stream.closed)
    proxy.log.wait_for(verdict="error", reason="client_closed")


@pytest.fixture(scope="module")
def large():
    """Several times what all the socket buffers between guest and origin can hold."""
    return random.Random(2).randbytes(MIB + 1) * 24


def test_slow_guest_holds_the_origin_back(proxy, origin, large):
    unsent = queue.Queue()

    @origin.on("/")
    def _(request):
        request.stream.send(crlf(f"HTTP/1.1 200 OK|Content-Length: {len(large)}||"))
        rest = request.stream.send_until_stalled(large)
        unsent.put(len(rest))
        request.stream.send(rest)

    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    assert unsent.get(timeout=PATIENCE) > len(large) / 2
    assert_ok(proxy.tunnel(HOST).get("/neighbour"))
    intact = client.read_reply().body == large
    assert intact


def test_slow_origin_holds_the_guest_back(proxy, origin, large):
    resume = threading.Event()

    @origin.on("/")
    def _(request):
        wait_for(resume)
        request.reply(b"ok" if request.read_body() == large else b"damaged")

    client = proxy.tunnel(HOST)
    client.send_request("POST", "/", {"Content-Length": len(large)})
    rest = client.send_until_stalled(large)
    resume.set()
    assert len(rest) > len(large) / 2
    client.send(rest)
    assert_ok(client.read_reply())


def test_concurrent_guests_get_their_own_replies(proxy, origin):
    origin.on("/")(lambda request: request.reply(request.read_body()))

    def converse(seed):
        generator, client = random.Random(seed), proxy.tunnel(HOST)
        bodies = [generator.randbytes(generator.randrange(40_000)) for _ in range(10)]
        return all(client.request("POST", "/", body=body).body == body for body in bodies)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(converse, range(16)))
    records = proxy.log.wait_for_all(160, verdict="allow")
    assert len({record["id"] for record in records}) == len(origin.requests) == 160
