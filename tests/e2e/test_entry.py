"""The ways in, and the agreement of CONNECT target, SNI, URL and Host."""

import contextlib
import ssl

import pytest

from harness import addresses
from harness.checks import assert_ok, assert_refused
from harness.client import tls_context
from harness.http1 import crlf

A, B = "a.example.com", "b.example.com"
POLICY = f"""
[[allow]]
host = ["{A}", "{B}"]

[[allow]]
host = ["{A}", "{B}"]
scheme = "http"

[[allow]]
host = "{A}"
port = 8443
"""


def opened_tunnel(proxy, target=f"{A}:443"):
    client = proxy.dial(authority=target)
    assert client.connect(target).status == 200
    return client


@pytest.mark.parametrize(
    "connect",
    [
        f"CONNECT {A}:443 HTTP/1.0||",
        f"CONNECT {A}:443 HTTP/1.1|Host: {A}||",
        f"CONNECT {A}:443 HTTP/1.1|Host: {B}:443||",
    ],
)
def test_only_the_connect_target_counts(proxy, origin, connect):
    client = proxy.dial(authority=A)
    client.send(crlf(connect))
    assert client.read_reply("CONNECT").status == 200
    assert_ok(proxy.secure(client, A).get())
    assert origin.only_request().header("Host") == A
    proxy.log.wait_for(kind="http", verdict="allow", host=A)
    assert proxy.log.records(kind="connect") == []


def test_tls_hello_right_behind_the_connect(proxy, origin):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = proxy.trust.wrap_bio(incoming, outgoing, server_hostname=A)
    client = proxy.dial(authority=A)

    def complete(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            client.send(outgoing.read())
            incoming.write(client.read_some())

    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    client.send(crlf(f"CONNECT {A}:443 HTTP/1.0||") + outgoing.read())
    assert client.read_reply("CONNECT").status == 200
    complete(tls.do_handshake)
    tls.write(client.format("GET", "/early"))
    assert complete(tls.read).startswith(b"HTTP/1.1 200")
    assert origin.targets == ["/early"]


def test_cleartext_request_right_behind_the_connect(proxy, origin):
    client = proxy.dial()
    client.send(crlf(f"CONNECT {A}:80 HTTP/1.0||GET /early HTTP/1.1|Host: {A}||"))
    assert client.read_reply("CONNECT").status == 200
    assert_ok(client.read_reply())
    assert origin.only_request().stream.port == 80
    proxy.log.wait_for(verdict="allow", scheme="http", port=80)


def test_host_without_a_port_agrees_with_the_tunnel(proxy, origin):
    assert_ok(proxy.tunnel(A, 8443).get("/", {"Host": A}))
    assert origin.only_request().stream.port == 8443


def test_tunnel_needs_no_sni(proxy, origin):
    assert_ok(opened_tunnel(proxy).start_tls(None, tls_context(None)).get())
    assert origin.only_request().stream.server_name == A


def test_one_proxy_connection_serves_several_hosts(proxy, origin):
    client = proxy.dial()
    for host in (A, B):
        assert_ok(client.get(f"http://{host}/", {"Host": host}))
    assert [request.header("Host") for request in origin.requests] == [A, B]


@pytest.mark.parametrize("name", [B, "unlisted.example"])
def test_sni_of_another_host(proxy, origin, name):
    with pytest.raises(ssl.SSLError, match="ALERT|UNRECOGNIZED_NAME"):
        opened_tunnel(proxy).start_tls(name, tls_context(None))
    proxy.log.wait_for(verdict="deny", reason="authority_mismatch")
    assert (origin.connections, origin.requests) == ([], [])


@pytest.mark.parametrize(
    "way, scheme, target, host",
    [
        ("tunnel", "https", "/second", B),
        ("tunnel", "https", "/second", "unlisted.example"),
        ("tunnel", "https", "/second", f"{A}:8443"),
        ("tunnel", "https", f"https://{B}/second", A),
        ("tunnel", "http", "/second", B),
        ("transparent", "https", "/second", B),
        ("absolute", "http", "/second", B),
    ],
)
def test_every_request_must_agree(proxy, origin, way, scheme, target, host):
    client = getattr(proxy, way)(A, scheme=scheme)
    assert_ok(client.get("/first"))
    assert_refused(proxy, client.get(target, {"Host": host}), "authority_mismatch")
    assert origin.targets == ["/first"]


def test_transparent_connection_ignores_the_address_dialled(start_proxy, origin, resolver):
    resolver.answers[B] = [addresses.OWN_PUBLIC_V4]
    proxy = start_proxy(POLICY, listen={"transparent": f"{addresses.OWN_PUBLIC_V4}:0"})
    assert_ok(proxy.transparent(A, scheme="http").get())
    assert [connection.address for connection in origin.connections] == [addresses.ORIGIN_V4]


def test_transparent_tls_needs_sni(proxy, origin):
    with pytest.raises(ssl.SSLError):
        proxy.dial("transparent").start_tls(None, tls_context(None))
    assert proxy.log.wait_for(kind="tls")["verdict"] != "allow"
    assert origin.connections == []


BAD_HOSTS = [
    f"{A}\0.unlisted.example",
    f"{A}%00.unlisted.example",
    f"{A}\r.unlisted.example",
    f"unlisted.example@{A}",
    f"[{A}]",
    f"{A}..",
    f".{A}",
    f"{A}:65979",  # 443 modulo 65536.
    # Other spellings of the origin's address.
    "1572395018",
    "0x5d.184.216.10",
    "0135.184.216.10",
]


@pytest.mark.parametrize("host", BAD_HOSTS, ids=repr)
def test_malformed_host(proxy, origin, resolver, host):
    replies = [
        proxy.dial().connect(host if ":" in host else f"{host}:443"),
        proxy.dial(authority=A).get(f"http://{host}/"),
        proxy.dial("transparent", authority=host).get(),
    ]
    for reply in replies:
        assert_refused(proxy, reply, "malformed_request")
    assert (origin.connections, origin.requests, resolver.queries) == ([], [], [])


@pytest.mark.parametrize("data", ["SSH-2.0-OpenSSH_9.2||", "\0\1\2\3\xff||", "\x16\3\1\0\4oops"])
def test_unknown_bytes_in_a_tunnel_are_not_relayed(proxy, origin, data):
    client = opened_tunnel(proxy)
    client.send(crlf(data))
    client.read_to_end()
    assert proxy.log.wait_for()["verdict"] != "allow"
    assert (origin.connections, origin.requests) == ([], [])


def test_connect_inside_a_tunnel_is_refused(proxy, origin):
    assert 400 <= proxy.tunnel(A).connect(f"{A}:443").status < 500
    proxy.log.wait_for(verdict="deny")
    assert (origin.connections, origin.requests) == ([], [])


def test_guest_that_distrusts_the_ca_is_logged(proxy, origin, origin_ca):
    with pytest.raises(ssl.SSLCertVerificationError):
        opened_tunnel(proxy).start_tls(A, tls_context(origin_ca.certificate))
    proxy.log.wait_for(kind="tls", verdict="error", reason="client_tls", host=A)
    assert origin.connections == []
