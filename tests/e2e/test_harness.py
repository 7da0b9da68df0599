"""The mocks, without egressd: "the origin saw nothing" means something only if it could have."""

import socket

import pytest

from harness import addresses, isolation
from harness.checks import assert_cut_off, assert_ok
from harness.client import Client, tls_context
from harness.dead_ends import black_hole
from harness.http1 import crlf
from harness.origin import Connection
from harness.web_server import CONTENT, GIT_PASSWORD, GIT_USER


def test_origin_answers_and_records_on_every_address(origin, origin_ca):
    everywhere = addresses.ORIGIN + addresses.NOT_PUBLIC + addresses.THIS_MACHINE
    trust = tls_context(origin_ca.certificate)
    for address in everywhere:
        client = Client((address, 443), authority="a.example").start_tls("a.example", trust)
        assert_ok(client.request("POST", "/", body=["one", "two"]))
        client.close()
    assert [connection.address for connection in origin.connections] == everywhere
    assert [request.body for request in origin.requests] == [b"onetwo"] * len(everywhere)


@pytest.mark.parametrize("end", [Connection.finish, Connection.close, Connection.reset])
def test_client_tells_an_orderly_end_from_a_cut(origin, origin_ca, end):
    resume = origin.send_in_two("/", crlf("HTTP/1.1 200 OK||one"), b"two", end)
    client = Client((addresses.ORIGIN_V4, 443), authority="a.example")
    client.start_tls("a.example", tls_context(origin_ca.certificate)).send_request("GET", "/")
    reply = client.read_head()
    assert reply.read_body(at_least=3) == b"one"
    resume.set()
    if end is Connection.finish:
        assert reply.read_body() == b"onetwo"
    else:
        assert_cut_off(reply)


def test_black_hole_drops_connections(network):
    with black_hole(network.internet, addresses.VACANT_V4, 443), pytest.raises(TimeoutError):
        socket.create_connection((addresses.VACANT_V4, 443), 0.2)


def test_resolver_answers_and_records(resolver, guest, network):
    guest.host = network.machine
    resolver.answers["a.example"] = [addresses.ORIGIN_V4, addresses.ORIGIN_V6]
    host, port = addresses.split(resolver.address)
    answer = guest.output("dig", f"@{host}", "-p", str(port), "+short", "a.example", "AAAA")
    assert answer.split() == [addresses.ORIGIN_V6]
    assert resolver.names == {"a.example"}


def test_guest_cannot_reach_an_origin_directly(guest, origin):
    result = guest.run("curl", "--silent", f"http://{addresses.ORIGIN_V4}/")
    assert result.returncode == 7
    assert origin.connections == []


def test_private_repository_needs_its_password(web_server, guest, network):
    guest.host = network.machine
    assert guest.run("git", "clone", f"http://{addresses.WEB_V4}/private.git").returncode != 0
    web_server.wait_for_request(status=401)
    url = f"http://{GIT_USER}:{GIT_PASSWORD}@{addresses.WEB_V4}/private.git"
    guest.output("git", "clone", url)
    assert (guest.home / "private" / "data.bin").read_bytes() == CONTENT


def test_isolation_check_notices_a_link(network):
    assert "may lead outside" in isolation.problem()
