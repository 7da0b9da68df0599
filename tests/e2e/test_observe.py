"""Observe mode: what is unlisted passes and is logged, and all else still holds."""

import pytest

from harness import addresses, dns, sandboxes
from harness.checks import assert_cut_off, assert_ok, assert_refused
from harness.http1 import crlf
from harness.sandboxes import A, look_up

API, OTHER, CLOSED = "api.example.com", "other.example.com", "closed.example.com"
RULES = f"""
[[allow]]
host = "{API}"
paths = "/listed"
query = {{}}
max_request_body = 1
credential = "key"

[[deny]]
host = "{CLOSED}"

[[deny]]
methods = "DELETE"

[[deny]]
paths = "/admin/**"

[credential.key]
hosts = "{API}"
from.env = "KEY"
"""
POLICY = 'mode = "observe"\n' + RULES
SETTINGS = {"env": {"KEY": "dummy-secret"}}


@pytest.mark.parametrize(
    "way, method, target, reason",
    [
        ((OTHER,), "PUT", "/", "host_not_allowed"),
        ((API, 80, "http"), "GET", "/listed", "scheme_not_allowed"),
        ((API, 8443), "GET", "/listed", "port_not_allowed"),
        ((API,), "POST", "/listed", "method_not_allowed"),
        ((API,), "GET", "/unlisted", "path_not_allowed"),
        ((API,), "GET", "/listed?a=1", "query_not_allowed"),
    ],
)
def test_unlisted_requests_pass_without_a_credential(proxy, origin, way, method, target, reason):
    before = proxy.metrics().total("egressd_requests_total", verdict="would_deny", reason=reason)
    assert_ok(proxy.tunnel(*way).request(method, target))
    assert origin.only_request().header("Authorization") is None
    proxy.log.wait_for(verdict="would_deny", reason=reason, status=200, credential=None)
    proxy.wait_for_metric("egressd_requests_total", before + 1, verdict="would_deny", reason=reason)


def test_listed_requests_are_as_before(proxy, origin):
    assert_ok(proxy.transparent(API).get("/listed"))
    assert origin.only_request().header("Authorization") == "Bearer dummy-secret"
    proxy.log.wait_for(verdict="allow", reason=None)
    reply = proxy.tunnel(API).request("GET", "/listed", body="xx")
    assert_refused(proxy, reply, "request_too_large")
    reply = proxy.tunnel(API).get("/listed", {"X-HTTP-Method-Override": "PUT"})
    assert_refused(proxy, reply, "method_not_allowed")


@pytest.mark.parametrize(
    "method, target, headers, reason",
    [
        ("DELETE", "/", {}, "denied_by_rule"),
        ("POST", "/", {"X-HTTP-Method-Override": "DELETE"}, "denied_by_rule"),
        ("GET", "/%41dmin/x", {}, "denied_by_rule"),
        ("GET", "/x/../admin/x", {}, "ambiguous_path"),
        ("GET", "//x;%2f/admin", {}, "ambiguous_path"),
        ("TRACE", "/", {}, "host_not_allowed"),
    ],
)
def test_deny_rules_hold(proxy, origin, method, target, headers, reason):
    assert_refused(proxy, proxy.tunnel(OTHER).request(method, target, headers), reason)
    assert origin.connections == []


def test_a_closed_host_stays_closed(proxy):
    assert_refused(proxy, proxy.dial().connect(f"{CLOSED}:443"), "denied_by_rule")
    assert [look_up(proxy, A, host)[0] for host in (CLOSED, OTHER)] == [dns.NXDOMAIN, dns.NOERROR]


def test_the_address_gate_holds(proxy, origin, resolver):
    resolver.answers["lan.example.com"] = [addresses.PRIVATE_V4]
    for host in ("lan.example.com", addresses.METADATA[0]):
        reply = proxy.absolute(host).get()
        assert_refused(proxy, reply, "address_not_allowed", would_deny="host_not_allowed")
    assert origin.connections == []


def test_it_is_announced_and_ends_with_a_reload(start_proxy, origin):
    proxy = start_proxy('mode = "observe"\n' + sandboxes.tables(), files=sandboxes.files())
    assert "OBSERVE MODE" in proxy.stderr
    assert b"OBSERVE MODE" in proxy.absolute("egressd.internal", source=A).get().body
    assert proxy.metrics().values("egressd_observe_mode", sandbox="a") == [1]
    assert_refused(proxy, proxy.dial().connect(f"{OTHER}:443"), "unidentified")
    origin.send_in_two("/", crlf("HTTP/1.1 200 OK|Content-Length: 4||ab"), "cd")
    client = proxy.tunnel(OTHER, source=A)
    client.send_request("GET", "/")
    reply = client.read_head()
    proxy.reload(sandboxes.tables())
    assert_cut_off(reply)
    assert proxy.metrics().total("egressd_observe_mode") == 0
