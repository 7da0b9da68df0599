"""The decision log."""

import contextlib
import re
import subprocess
import time
from datetime import datetime

import pytest

from harness import addresses, dns
from harness.checks import assert_fields, assert_ok
from harness.http1 import crlf
from harness.waiting import eventually

HOST = "api.example.com"
POLICY = f'[[allow]]\nname = "api"\nhost = "{HOST}"\nmethods = ["GET", "POST"]'


def test_fields(proxy, origin):
    origin.on("/a/b")(lambda request: request.reply(request.read_body() * 3, "201 Created"))
    start = time.time()
    proxy.tunnel(HOST).request("POST", "/a/b?q=marker", {"X-Note": "marker"}, "marker" * 1000)
    record = proxy.log.wait_for()
    assert_fields(record, sandbox="default", kind="http", verdict="allow", rule="api", status=201)
    assert_fields(record, method="POST", scheme="https", host=HOST, port=443, path="/a/b")
    assert "credential" not in record and "reason" not in record
    assert addresses.ORIGIN_V4 in record["address"]
    assert 6000 <= record["bytes_out"] < 6500 and 18_000 <= record["bytes_in"] < 18_500
    assert 0 <= record["duration_ms"] <= (time.time() - start) * 1000 + 1
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", record["time"])
    assert start - 1 <= datetime.fromisoformat(record["time"]).timestamp() <= time.time()
    assert record["id"] and record["policy"]
    assert b"marker" not in proxy.log.path.read_bytes()


def test_refusals_hold_no_query_or_password(proxy):
    proxy.absolute("unlisted.example").get("/?q=marker")
    proxy.tunnel(HOST).get("/%zz?q=marker")
    proxy.dial(authority=HOST).get(f"http://user:marker@{HOST}/?q=marker")
    proxy.log.wait_for_all(3, verdict="deny")
    assert b"marker" not in proxy.log.path.read_bytes()


def test_long_exchange_leaves_a_line_while_it_is_open(proxy, origin):
    resume = origin.send_in_two("/slow", b"", crlf("HTTP/1.1 200 OK|Content-Length: 2||ok"))
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/slow")
    opened = proxy.log.wait_for(open=True, host=HOST, path="/slow", rule="api")
    assert proxy.log.records() == []
    resume.set()
    assert_ok(client.read_reply())
    assert proxy.log.wait_for(id=opened["id"], status=200)["duration_ms"] >= 990


def test_hostile_bytes_yield_valid_and_harmless_lines(proxy):
    # Quotes, a terminal escape, DEL, invalid UTF-8, and UTF-8 for CSI and right-to-left override.
    texts = ['"},{\\', "\x1b[2J\x07", "\x7f", "\xff\xc0", "\xc2\x9b", "\xe2\x80\xae"]
    replies = []
    for text in texts:
        replies.append(proxy.dial().connect(f"{text}.example:443"))
        replies.append(proxy.absolute(HOST).get(f"/{text}"))
        replies.append(proxy.absolute(HOST).request(text, "/"))
        query = dns.query(f"{text}\n.example")
        proxy.dial("dns").send(len(query).to_bytes(2, "big") + query)
    proxy.log.wait_for_all(4 * len(texts), verdict="deny")
    written = proxy.log.path.read_bytes() + proxy.stderr.encode()
    written += b"".join(reply.head + reply.body for reply in replies).replace(b"\r\n", b"")
    assert written.decode().replace("\n", "").isprintable()


def test_default_destination_is_stdout(start_proxy):
    proxy = start_proxy(POLICY, log={"file": None})
    assert_ok(proxy.tunnel(HOST).get())
    proxy.log.wait_for(verdict="allow", host=HOST)


def test_log_is_flushed_at_exit_and_appended_to(new_proxy, origin):
    proxy = new_proxy(POLICY)
    for target in ("/first", "/second"):
        with proxy:
            assert_ok(proxy.tunnel(HOST).get(target))
    first, second = proxy.log.records()
    assert (first["path"], second["path"]) == ("/first", "/second")
    assert first["id"] != second["id"] and first["policy"] == second["policy"]


def test_flood_of_refusals_is_merged_and_still_counted(start_proxy):
    proxy = start_proxy(POLICY)
    client = proxy.absolute("unlisted.example")
    batches, batch = 50, 200
    for _ in range(batches):
        client.send(client.format("GET", "/") * batch)
        assert {client.read_reply().status for _ in range(batch)} == {403}
    proxy.stop()
    records = proxy.log.records(verdict="deny")
    assert sum(record.get("count", 1) for record in records) == batches * batch


def flood(client, target, count):
    for _ in range(count // 100):
        client.send(client.format("GET", target) * 100)
        assert {client.read_reply().status for _ in range(100)} == {403}


def test_flood_does_not_hide_a_name_that_was_looked_up(start_proxy, resolver):
    proxy = start_proxy('[[allow]]\nhost = "*.wild.example.com"')
    names = {f"leak{number}.wild.example.com" for number in range(20)}
    resolver.answers = dict.fromkeys(names, [addresses.PRIVATE_V4])
    client = proxy.absolute("unlisted.example")
    flood(client, "/", 3000)
    for name in names:
        flood(client, "/", 100)
        assert proxy.absolute(name, scheme="https").get("/").status == 403
    proxy.stop()
    assert any("count" in record for record in proxy.log.records())
    assert {record["host"] for record in proxy.log.records(reason="address_not_allowed")} == names


def test_flood_of_long_refusals_is_bounded_in_bytes(start_proxy):
    proxy = start_proxy(POLICY)
    start = time.monotonic()
    flood(proxy.absolute("unlisted.example"), "/" + "a" * 2000, 2000)
    proxy.stop()
    lines_allowed = 2000 + 200 * (time.monotonic() - start)
    assert proxy.log.path.stat().st_size < lines_allowed * 400


def test_answered_request_cannot_be_turned_into_a_refusal(proxy, origin):
    origin.on("/early")(lambda request: request.reply())
    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/early", {"Transfer-Encoding": "chunked"}))
    assert_ok(client.read_reply())
    client.send(crlf("zz|"))
    assert_fields(proxy.log.wait_for(path="/early", open=None), verdict="allow", status=200)


def test_request_that_never_left_has_no_bytes_out(proxy, origin):
    client = proxy.tunnel(HOST)
    client.send(client.format("POST", "/bad", {"Transfer-Encoding": "chunked"}) + crlf("zz|"))
    assert_fields(proxy.log.wait_for(path="/bad"), verdict="deny", bytes_out=0)
    assert origin.requests == []


@pytest.fixture
def full_disk(network, tmp_path):
    """A folder with no space left, until its file `ballast` is removed."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path], check=True)
    with contextlib.suppress(OSError):
        (tmp_path / "ballast").write_bytes(bytes(1 << 20))
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_requests_are_refused_until_the_log_can_be_written(start_proxy, origin, full_disk):
    proxy = start_proxy(POLICY, log={"file": str(full_disk / "log")})

    def get(target):
        return proxy.absolute(HOST, scheme="https").get(target)

    eventually(lambda: get("/").status != 200, "the first refusal", 0.05)
    reply = get("/unlogged")
    assert (reply.status, reply.reason) == (503, "log_unavailable")
    assert "/unlogged" not in origin.targets
    assert proxy.metrics().total("egressd_log_failures_total") >= 1
    assert (proxy.monitor("/healthz").status, proxy.monitor("/readyz").status) == (200, 503)

    (full_disk / "ballast").unlink()
    eventually(lambda: get("/recovered").status == 200, "recovery", 0.05)
    proxy.log.wait_for(path="/recovered", verdict="allow")
    assert proxy.monitor("/readyz").status == 200


def test_losses_can_be_counted_instead(start_proxy, full_disk):
    proxy = start_proxy(POLICY, log={"file": str(full_disk / "log"), "on_failure": "drop"})
    client = proxy.tunnel(HOST)
    assert_ok(client.get())
    eventually(lambda: proxy.metrics().total("egressd_log_failures_total"), "a counted loss", 0.02)
    assert_ok(client.get())

    (full_disk / "ballast").unlink()
    assert_ok(client.get("/recovered"))
    proxy.log.wait_for(path="/recovered", verdict="allow")
