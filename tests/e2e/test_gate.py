"""Every case of the gate, by every way into the proxy."""

import json
import ssl

import pytest

import gate_cases
from harness import addresses
from harness.checks import assert_fields, assert_refused
from harness.programs import require_module
from harness.proxy import authority

POLICY = gate_cases.POLICY


def send(client, case):
    return client.request(case.method, case.target, case.headers, case.body)


def send_http2(proxy, client, case):
    require_module("h2")
    from harness.http2 import Guest

    return send(Guest(proxy, client, case.host, case.scheme), case)


def send_http1(proxy, client, case):
    return send(proxy.secure(client, case.host, case.scheme), case)


def by_connect(proxy, case, speak=send_http1):
    target = addresses.join(case.host, case.port)
    client = proxy.dial(authority=target)
    reply = client.connect(target)
    if reply.status != 200:
        return reply
    return speak(proxy, client, case)


def by_absolute_url(proxy, case):
    return send(proxy.absolute(case.host, case.port, case.scheme), case)


def transparently(proxy, case):
    return send(proxy.transparent(case.host, case.port, case.scheme), case)


def http2_by_connect(proxy, case):
    return by_connect(proxy, case, send_http2)


def http2_transparently(proxy, case):
    name = authority(case.host, case.port, case.scheme)
    return send_http2(proxy, proxy.dial("transparent", authority=name), case)


TRANSPARENT = [transparently, http2_transparently]
WAYS = [by_connect, by_absolute_url, http2_by_connect, *TRANSPARENT]


@pytest.mark.parametrize("case", gate_cases.ALLOWED, ids=str)
def test_allowed(proxy, origin, case):
    for way in WAYS:
        origin.speaks_http2 = way in (http2_by_connect, http2_transparently)
        reply = way(proxy, case)
        assert reply.status == 200, (way.__name__, reply)

    sent = (case.method, case.target, case.body or b"")
    assert [(seen.method, seen.target, seen.body) for seen in origin.requests] == [sent] * len(WAYS)
    for seen in origin.requests:
        port = "" if case.port in (80, 443) else f":{case.port}"
        assert seen.header("Host") == case.canonical_host + port
        assert seen.stream.port == case.port
        assert seen.stream.server_name == (case.canonical_host if case.scheme == "https" else None)
    for record in proxy.log.wait_for_all(len(WAYS)):
        assert_fields(record, verdict="allow", rule=case.rule, status=200, method=case.method)
        assert_fields(record, scheme=case.scheme, host=case.canonical_host, port=case.port)


@pytest.mark.parametrize("case", gate_cases.REFUSED, ids=str)
def test_refused(proxy, origin, resolver, case):
    if (case.reason, case.scheme) == ("host_not_allowed", "https"):
        replies = [way(proxy, case) for way in WAYS if way not in TRANSPARENT]
        for way in TRANSPARENT:
            with pytest.raises(ssl.SSLError, match="ALERT|UNRECOGNIZED_NAME"):
                way(proxy, case)
        proxy.log.wait_for_all(2, kind="tls", verdict="deny", reason=case.reason, host=case.host)
    else:
        replies = [way(proxy, case) for way in WAYS]

    reasons = case.reason if isinstance(case.reason, tuple) else (case.reason,)
    for reply in replies:
        assert reply.reason in reasons, replies
        assert_refused(proxy, reply, reply.reason, **({"rule": case.rule} if case.rule else {}))
        assert case.says.encode() in reply.body
    assert (origin.connections, origin.requests, resolver.queries) == ([], [], [])


def test_address_literal_is_reached_under_a_rule_that_names_it(proxy, origin, resolver):
    assert proxy.tunnel(addresses.SECOND_ORIGIN_V4).get().status == 200
    assert origin.only_request().stream.address == addresses.SECOND_ORIGIN_V4
    assert resolver.queries == []
    proxy.log.wait_for(verdict="allow", rule="literal")


def test_refusal_explains_itself(proxy):
    reply = proxy.tunnel("open.example.com").request("DELETE", "/thing")
    assert reply.start_line == "HTTP/1.1 403 Blocked by egressd (method_not_allowed)"
    assert reply.header("Proxy-Status") == "egressd; error=http_request_denied"
    assert reply.header("Content-Type") == "text/plain; charset=utf-8"
    for word in (b"DELETE", b"open.example.com", b"policy", b"GET"):
        assert word in reply.body


def test_refusal_is_json_when_the_client_prefers_it(proxy):
    client = proxy.tunnel("open.example.com")
    reply = client.request("DELETE", "/thing", {"Accept": "application/json"})
    assert reply.header("Content-Type").startswith("application/json")
    assert json.loads(reply.body)["reason"] == "method_not_allowed"


@pytest.mark.parametrize("target", ["unlisted.example:443", "example.com:9999"])
def test_host_and_port_are_refused_at_the_connect(proxy, target):
    reply = proxy.dial().connect(target)
    assert reply.status == 403
    assert_refused(proxy, reply, reply.reason, kind="connect", host=target.split(":")[0])


def test_no_rules_deny_everything(start_proxy, origin, resolver):
    proxy = start_proxy()
    assert_refused(proxy, proxy.dial().connect("example.com:443"), "host_not_allowed")
    assert_refused(proxy, proxy.absolute("example.com").get(), "host_not_allowed")
    assert (origin.connections, resolver.queries) == ([], [])


def test_rules_from_the_command_line(start_proxy, origin):
    rules = ["--allow", "docs.example.com", "--allow", "POST api.example.com/v1/**"]
    proxy = start_proxy(arguments=rules)
    assert proxy.tunnel("docs.example.com").get("/guide").status == 200
    client = proxy.tunnel("api.example.com")
    assert client.request("POST", "/v1/messages", body="hello").status == 200
    assert_refused(proxy, client.request("POST", "/v2", body=""), "path_not_allowed")
    assert origin.targets == ["/guide", "/v1/messages"]
