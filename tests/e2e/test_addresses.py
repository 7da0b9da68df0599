"""The address gate and upstream lookups. The origin listens on every address that is refused."""

import itertools

import pytest

from harness import addresses, dns
from harness.addresses import ORIGIN_V4, ORIGIN_V6, PRIVATE_V4, PRIVATE_V6, VACANT_V4, VACANT_V6
from harness.checks import assert_ok, assert_refused
from harness.dead_ends import black_hole
from harness.waiting import eventually

POLICY = """
[[allow]]
host = "*.public.example.com"

[[allow]]
host = "*.private.example.com"
addresses = ["10.0.0.0/24", "fd00:1::/64"]

[[allow]]
host = "*.around-metadata.example.com"
addresses = ["169.254.0.0/16", "100.64.0.0/10", "168.63.0.0/16", "fd00::/8"]

[[allow]]
host = "split.example.com"
paths = ["/inside"]
addresses = ["10.0.0.0/24"]

[[allow]]
host = "split.example.com"
"""

serial_numbers = itertools.count()


@pytest.fixture
def name_for(resolver):
    """Makes a name that no cache has seen, with the given answer."""

    def make(answer, zone="public"):
        name = f"host{next(serial_numbers)}.{zone}.example.com"
        resolver.answers[name] = answer
        return name

    return make


@pytest.mark.parametrize(
    "address", addresses.NOT_PUBLIC + addresses.THIS_MACHINE + [f"::ffff:{PRIVATE_V4}"]
)
def test_address_is_refused_by_default(proxy, origin, name_for, address):
    assert_refused(proxy, proxy.tunnel(name_for([address])).get(), "address_not_allowed")
    assert origin.connections == []


@pytest.mark.parametrize(
    "address, zone",
    [(address, "public") for address in addresses.ORIGIN]
    + [(PRIVATE_V4, "private"), (PRIVATE_V6, "private"), ("169.254.0.1", "around-metadata")],
)
def test_address_is_reached(proxy, origin, name_for, address, zone):
    assert_ok(proxy.tunnel(name_for([address], zone)).get())
    assert [connection.address for connection in origin.connections] == [address]
    assert address in proxy.log.wait_for(verdict="allow")["address"]


@pytest.mark.parametrize(
    "address, zone",
    [(ORIGIN_V4, "private"), ("192.168.0.1", "private")]
    + [(address, "around-metadata") for address in addresses.METADATA],
)
def test_ranges_replace_the_default_and_never_open_metadata(proxy, origin, name_for, address, zone):
    assert_refused(proxy, proxy.tunnel(name_for([address], zone)).get(), "address_not_allowed")
    assert origin.connections == []


def test_no_rule_opens_the_proxys_own_listeners(start_proxy, resolver):
    rule = 'host = "self.example.com"\nscheme = "http"\nport = 9464\naddresses = ["127.0.0.0/8"]'
    proxy = start_proxy(f"[[allow]]\n{rule}", listen={"metrics": "127.0.0.1:9464"})
    resolver.answers["self.example.com"] = ["127.0.0.1"]
    reply = proxy.absolute("self.example.com", 9464).get("/healthz")
    assert_refused(proxy, reply, "address_not_allowed")


def test_only_vetted_answers_are_dialled(proxy, origin, name_for):
    assert_ok(proxy.tunnel(name_for([PRIVATE_V6, PRIVATE_V4, ORIGIN_V4])).get())
    assert [connection.address for connection in origin.connections] == [ORIGIN_V4]


def test_fallback_never_reaches_an_unvetted_answer(proxy, origin, name_for):
    assert_refused(proxy, proxy.tunnel(name_for([VACANT_V4, PRIVATE_V4])).get(), "upstream_connect")
    assert origin.connections == []


def test_name_that_turns_private(proxy, origin, resolver, name_for):
    resolver.ttl = 0
    answers = iter([[ORIGIN_V4]])
    name = name_for(lambda kind: next(answers, [PRIVATE_V4]) if kind == dns.A else [])
    origin.on("/")(lambda request: request.reply(headers={"Connection": "close"}))
    assert_ok(proxy.tunnel(name).get())

    def refusal():
        reply = proxy.absolute(name, scheme="https").get()
        return reply.status != 200 and reply

    assert_refused(proxy, eventually(refusal, "the second answer", 0.1), "address_not_allowed")
    assert {connection.address for connection in origin.connections} == {ORIGIN_V4}


def test_pooled_connection_is_vetted_for_each_request(proxy, origin, resolver):
    resolver.answers["split.example.com"] = [PRIVATE_V4]
    client = proxy.tunnel("split.example.com")
    assert_ok(client.get("/inside"))
    assert_refused(proxy, client.get("/outside"), "address_not_allowed")
    assert origin.targets == ["/inside"]


@pytest.mark.parametrize("answer", [dns.NXDOMAIN, dns.SERVFAIL, []], ids=str)
def test_failed_lookup_refuses(proxy, origin, resolver, name_for, answer):
    name = name_for(answer)
    assert_refused(proxy, proxy.tunnel(name).get(), "upstream_dns")
    assert origin.connections == []
    assert resolver.names == {name}


@pytest.mark.parametrize(
    "first, second", [(VACANT_V4, ORIGIN_V4), (VACANT_V6, ORIGIN_V4), (VACANT_V4, ORIGIN_V6)]
)
def test_fallback_from_an_address_that_refuses(proxy, origin, name_for, first, second):
    assert_ok(proxy.tunnel(name_for([first, second])).get())
    assert origin.only_request().stream.address == second


@pytest.mark.parametrize("silent", [VACANT_V4, VACANT_V6])
def test_fallback_from_an_address_that_is_silent(proxy, origin, network, name_for, silent):
    with black_hole(network.internet, silent, 443):
        assert_ok(proxy.tunnel(name_for([silent, ORIGIN_V4])).get())
    assert origin.only_request().stream.address == ORIGIN_V4


def test_lookups_are_cached(proxy, origin, resolver, name_for):
    origin.on("/")(lambda request: request.reply(headers={"Connection": "close"}))
    name = name_for([ORIGIN_V4])
    client = proxy.tunnel(name)
    for _ in range(5):
        assert_ok(client.get())
    assert len(origin.connections) == 5
    assert resolver.queries.count((name, dns.A)) == 1
