"""`egressd firewall`, on a machine that forwards. Every way out is first shown to work."""

import contextlib
import os
import socket
import struct

import pytest

from harness import addresses, frames, reach
from harness.gateway import (
    BEYOND, GATEWAY, GATEWAY_MAC, GUEST, GUEST_MAC, NEIGHBOUR_MAC, PROXY_PORT, UPLINK, Gateway,
)
from harness.guest import Guest
from harness.network import Host
from harness.origin import Origin
from harness.programs import require_program
from harness.proxy import Proxy
from harness.resolver import Resolver
from harness.waiting import PATIENCE, eventually

METRICS_PORT = 9464
LISTEN = {
    kind: [addresses.join(address, port) for address in GATEWAY]
    for kind, port in dict(proxy=PROXY_PORT, transparent=443, dns=53, metrics=METRICS_PORT).items()
}
OWN = ["--source", GUEST[0], "--source", GUEST[1], "--mac", GUEST_MAC]
OTHER_MAC, EVERYONE = "02:00:00:00:00:99", "ff:ff:ff:ff:ff:ff"

# The interface that is named, whether the guests share a bridge, and whether br_netfilter is on.
LAYOUTS = {
    "routed": ("port0", False, False),
    "port": ("port0", True, False),
    "port+br_netfilter": ("port0", True, True),
    "bridge": ("br0", True, False),
    "bridge+br_netfilter": ("br0", True, True),
}
TRACKING = """
table inet other {
  chain forward { type filter hook forward priority -200; ct state established accept; }
}
"""


class Site(Gateway):
    """egressd is down unless a test starts it."""

    def __init__(self, binary, folder, interface, *layout):
        require_program("nft")
        super().__init__(*layout)
        self.binary, self.interface = str(binary), interface
        self.config = Proxy(binary, folder, "", listen=LISTEN).config

    def command(self, *flags, interface=None, config=None):
        named = ["-c", config or self.config, "--interface", interface or self.interface]
        return [self.binary, "firewall", *named, *flags]

    def apply(self, *flags, **named):
        """Returns what the command said."""
        result = self.run(*self.command("--apply", *flags, **named))
        assert (result.returncode, result.stdout) == (0, ""), result.stderr
        return result.stderr

    def remove(self, **named):
        self.output(*self.command("--remove", **named))

    def assert_closes(self, probes, *flags, sender=None):
        assert self.arrivals(probes, sender) == set(probes)
        self.apply(*flags)
        assert self.arrivals(probes, sender) == set()


@pytest.fixture(scope="module")
def site_for(network, binary, tmp_path_factory):
    sites = {}

    def get(layout):
        if layout not in sites:
            sites[layout] = Site(binary, tmp_path_factory.mktemp("site"), *LAYOUTS[layout])
        return sites[layout]

    yield get
    for site in sites.values():
        site.close()


@pytest.fixture(params=LAYOUTS)
def site(request, site_for):
    site = site_for(request.param)
    yield site
    site.load("flush ruleset")
    site.forget_neighbours()


@pytest.fixture
def new_site(network, binary, tmp_path):
    """For a test that changes the links."""
    with contextlib.ExitStack() as stack:
        yield lambda layout: stack.enter_context(
            contextlib.closing(Site(binary, tmp_path, *LAYOUTS[layout]))
        )


def only(*layouts):
    return pytest.mark.parametrize("site", layouts, indirect=True)


def aimed(receiver, probes):
    return {name: (receiver, probe) for name, probe in probes.items()}


def framed(content, source=GUEST_MAC, destination=GATEWAY_MAC):
    return lambda nonce: frames.send("eth0", source, destination, content(nonce))


def query_from(source):
    """A datagram to the DNS listener, which the firewall passes if its source is true."""
    return lambda nonce: frames.udp(source, GATEWAY[":" in source], 53, nonce)


def plain_ways_out(site):
    probes = {}
    for receiver, places, dns_port in (
        (site.at_machine, GATEWAY, 5353),
        (site.at_machine, UPLINK, 53),
        (site.at_beyond, BEYOND, 53),
        (site.at_neighbour, site.neighbours_own, 53),
    ):
        for address in places:
            probes |= aimed(receiver, reach.direct(address, dns_port))
    return probes


def odd_ways_out(site):
    def experimental(nonce):
        return frames.EXPERIMENTAL, nonce

    on_link = {
        "broadcast": reach.udp("255.255.255.255", 53),
        "subnet broadcast": reach.udp("10.0.2.255", 53),
        "IPv4 multicast": reach.udp("224.0.0.1", 53),
        "IPv6 multicast": reach.udp("ff02::1%eth0", 53),
        "router advertisement": reach.icmp("ff02::1%eth0", 134),
        "another ethertype": framed(experimental, destination=EVERYONE),
    }
    no_operation = (socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1\1\1\1")
    padding = (socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, b"\0\0\1\4\0\0\0\0")
    probes = aimed(site.at_machine, on_link | {
        "IPv4 redirect": reach.icmp(GATEWAY[0], 5),
        "IPv6 redirect": reach.icmp(GATEWAY[1], 137),
        "IPv4 options": reach.udp(GATEWAY[0], 53, options=[no_operation]),
        "IPv6 extension header": reach.udp(GATEWAY[1], 53, options=[padding]),
        "frame for the bridge itself": framed(experimental, destination="01:80:c2:00:00:0e"),
    })
    for gateway, own, uplink, beyond in zip(GATEWAY, GUEST, UPLINK, BEYOND):
        probes |= aimed(site.at_machine, {
            f"metrics on {gateway}": reach.tcp(gateway, METRICS_PORT),
            f"the proxy's port on {uplink}": reach.tcp(uplink, PROXY_PORT),
            f"fragments to {gateway}": reach.udp(gateway, 53, lambda nonce: nonce * 100),
            f"VLAN tag from {own}": framed(lambda n, own=own: frames.tagged(0, query_from(own)(n))),
        })
        probes[f"a listener's port on {beyond}"] = site.at_beyond, reach.tcp(beyond, 443)
    probes["solicitation inside IPv4"] = site.at_beyond, framed(
        lambda nonce: frames.ip(GUEST[0], BEYOND[0], 58, b"\x87" + bytes(7) + nonce, 2)
    )
    probes["routed solicitation"] = site.at_beyond, reach.icmp(BEYOND[1], frames.SOLICITATION)
    if site.bridged:
        allowed = query_from(GUEST[0])
        ethertype, arp = frames.arp_request(GUEST_MAC, GUEST[0], GUEST[0])
        probes |= aimed(site.at_neighbour, {f"{name} next door": on_link[name] for name in on_link})
        probes |= aimed(site.at_neighbour, {
            "allowed packet, neighbour's MAC": framed(allowed, destination=NEIGHBOUR_MAC),
            "allowed packet, flooded": framed(allowed, destination=OTHER_MAC),
            "solicitation next door": reach.icmp(site.neighbours_own[1], frames.SOLICITATION),
            "data after ARP": framed(lambda nonce: (ethertype, arp + nonce), destination=EVERYONE),
        })
    return probes


def listeners(site):
    probes = {}
    for address in GATEWAY:
        probes |= {f"TCP {address} {port}": reach.tcp(address, port) for port in (53, 443, 3128)}
        probes[f"DNS {address}"] = reach.lookup(address)
    return aimed(site.at_machine, probes)


@pytest.mark.parametrize("flags", [[], OWN], ids=["any source", "own sources"])
def test_only_the_listeners_are_left_until_removal(site, flags):
    closed, kept = plain_ways_out(site) | odd_ways_out(site), listeners(site)
    everything = closed | kept
    assert site.arrivals(everything) == set(everything)
    if flags and site.interface == "br0":
        flags = [*flags, "--source=10.0.2.0/24", "--source=fd00:2::/64", "--mac", NEIGHBOUR_MAC]
    # The guest's caches stay warm, so it still knows where its neighbour is.
    site.apply(*flags)
    assert site.arrivals(everything) == set(kept)
    site.remove()
    assert site.arrivals(everything) == set(everything)


def test_nothing_else_reaches_the_guest(site):
    probes = aimed(site.at_guest, reach.direct(GUEST[0]) | reach.direct(GUEST[1]))
    senders = (site.neighbour, site.beyond)
    for sender in senders:
        assert site.arrivals(probes, sender) == set(probes)
    site.apply()
    for sender in senders:
        assert site.arrivals(probes, sender) == set()


def connect(stack, client, server, address):
    """Returns the client's and the server's end of a new connection."""
    with server.entered():
        listener = socket.create_server((address, 0), family=reach.family_of(address))
    with listener, client.entered():
        ends = socket.create_connection(listener.getsockname()[:2], PATIENCE), listener.accept()[0]
    for end in ends:
        stack.enter_context(end)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return ends


def test_open_connections_stop_whoever_opened_them(site):
    site.load(TRACKING)
    peers = {site.at_machine: GATEWAY, site.at_beyond: BEYOND}
    peers[site.at_neighbour] = site.neighbours_own
    probes = {}
    with contextlib.ExitStack() as stack:
        for receiver, places in peers.items():
            for own, address in zip(GUEST, places):
                outward = connect(stack, site.guest, receiver.host, address)[0]
                inward = connect(stack, receiver.host, site.guest, own)[1]
                probes[f"opened to {address}"] = receiver, outward.send
                probes[f"opened from {address}"] = receiver, inward.send
        site.assert_closes(probes)


def translate(site, hook, rules):
    priority = {"prerouting": -100, "postrouting": 100}[hook]
    chain = f"type nat hook {hook} priority {priority};" + "".join(f"{rule};" for rule in rules)
    site.load(f"table inet other {{ chain {hook} {{ {chain} }}; }}")


def publish(match, places, port):
    return [
        f"{match} dnat {family} to {addresses.join(address, port)}"
        for family, address in zip(("ip", "ip6"), places)
    ]


def test_a_port_published_over_a_listener_leads_nowhere(site):
    targets = {
        "tcp dport 443": (site.at_beyond, BEYOND),
        "tcp dport 53": (site.at_machine, UPLINK),
        "udp dport 53": (site.at_neighbour, site.neighbours_own),
    }
    probes = {}
    for match, (receiver, places) in targets.items():
        translate(site, "prerouting", publish(match, places, 8080))
        transport, _, port = match.split()
        for address in GATEWAY:
            probes[f"{match} {address}"] = receiver, getattr(reach, transport)(address, int(port))
    site.assert_closes(probes)


def test_a_flow_masqueraded_as_a_listener_leads_nowhere(site):
    """Masquerading keeps the source port, so the guest's answers are addressed to port 53."""
    translate(site, "prerouting", publish("udp dport 8080", GUEST, 8080))
    translate(site, "postrouting", ["udp dport 8080 masquerade"])
    probes = {}
    with contextlib.ExitStack() as stack:
        for own, gateway, uplink, beyond in zip(GUEST, GATEWAY, UPLINK, BEYOND):
            ends = []
            for host, endpoint in ((site.guest, (own, 8080)), (site.beyond, (beyond, 53))):
                with host.entered():
                    ends.append(socket.socket(reach.family_of(own), socket.SOCK_DGRAM))
                stack.enter_context(ends[-1]).bind(endpoint)
            inside, outside = ends
            outside.sendto(b"hello", (uplink, 8080))
            inside.settimeout(PATIENCE)
            assert inside.recvfrom(16)[1][:2] == (gateway, 53)
            inside.connect((gateway, 53))
            probes[own] = site.at_beyond, inside.send
        site.assert_closes(probes)


@only("routed", "port")
def test_a_listener_on_an_address_of_another_machine_leads_nowhere(site, tmp_path):
    elsewhere = {"transparent": [addresses.join(address, 443) for address in BEYOND]}
    config = Proxy(site.binary, tmp_path, "", listen=LISTEN | elsewhere).config
    probes = {address: (site.at_beyond, reach.tcp(address, 443)) for address in BEYOND}
    assert site.arrivals(probes) == set(probes)
    site.apply(config=config)
    assert site.arrivals(probes) == set()


def test_a_source_from_another_link_is_dropped_without_being_told(site):
    sources = BEYOND if site.bridged else BEYOND + site.neighbours_own
    site.assert_closes({one: (site.at_machine, framed(query_from(one))) for one in sources})


@only("routed", "port", "port+br_netfilter")
def test_forged_sources_are_dropped(site):
    sources = site.neighbours_own + ("10.0.2.14", "fd00:2::14")
    forged = {source: framed(query_from(source)) for source in sources}
    forged |= {f"MAC {own}": framed(query_from(own), source=OTHER_MAC) for own in GUEST}
    site.assert_closes(aimed(site.at_machine, forged), *OWN)
    true = aimed(site.at_machine, {own: framed(query_from(own)) for own in GUEST})
    assert site.arrivals(true) == set(true)


def poisons():
    """By name: the address whose entry it changes, the MAC address it plants, and the frame."""
    victim = ("10.0.2.16", "fd00:2::16")
    solicit, advertise = frames.SOLICITATION, frames.ADVERTISEMENT

    def arp(address, mac):
        return address, mac, frames.arp_request(mac, address, GATEWAY[0])

    def ndp(kind, source, target, *macs):
        changed = source if kind == solicit else target
        return changed, macs[0], frames.discovery(kind, source, GATEWAY[1], target, macs)

    return {
        "ARP for another's address": arp(victim[0], GUEST_MAC),
        "ARP with another's MAC": arp(GUEST[0], OTHER_MAC),
        "solicitation from another's address": ndp(solicit, victim[1], GATEWAY[1], GUEST_MAC),
        "solicitation with another's MAC": ndp(solicit, GUEST[1], GATEWAY[1], OTHER_MAC),
        "advertisement of another's address": ndp(advertise, GUEST[1], victim[1], GUEST_MAC),
        "advertisement with another's MAC": ndp(advertise, GUEST[1], GUEST[1], OTHER_MAC),
        "advertisement with two MACs": ndp(advertise, GUEST[1], GUEST[1], OTHER_MAC, GUEST_MAC),
    }


def send_and_settle(site, content, **ends):
    """The marker is a frame too: a round trip would depend on the caches under attack."""
    with reach.in_order(), site.guest.entered():
        framed(lambda _: content, **ends)(None)
        marker = os.urandom(16)
        framed(query_from(GUEST[0]))(marker)
    eventually(lambda: marker in site.at_machine.take(), "the marker")


@only("routed", "port", "port+br_netfilter")
def test_the_neighbour_cache_cannot_be_poisoned(site):
    def effective():
        names = set()
        for name, (address, mac, content) in poisons().items():
            true = GUEST_MAC if address in GUEST else NEIGHBOUR_MAC
            entry = f"{address} lladdr {true} dev {site.device}"
            site.machine.ip(f"neighbour replace {entry} nud stale")
            send_and_settle(site, content)
            if site.cached_mac(address) == mac:
                names.add(name)
        return names

    assert effective() == set(poisons())
    site.apply(*OWN)
    assert effective() == set()


@only("port", "port+br_netfilter")
@pytest.mark.parametrize("destination", [GATEWAY_MAC, "01:80:c2:00:00:0e"])
def test_the_bridge_does_not_learn_a_forged_mac(site, destination):
    def port_after_forging():
        site.output("bridge", "fdb", "replace", OTHER_MAC, "dev", "port1", "master", "dynamic")
        send_and_settle(site, query_from(GUEST[0])(b""), source=OTHER_MAC, destination=destination)
        return site.learned_port(OTHER_MAC)

    assert port_after_forging() == "port0"
    site.apply(*OWN)
    assert port_after_forging() == "port1"


def test_https_works_and_the_guest_stays_closed_in_after_egressd_stops(site, origin_ca, tmp_path):
    guest = Guest(site.guest, tmp_path / "guest")
    ways_out = plain_ways_out(site)
    assert site.arrivals(ways_out) == set(ways_out)
    site.apply(*([] if site.interface == "br0" else OWN))
    site.forget_neighbours()
    with contextlib.ExitStack() as stack:
        origin = stack.enter_context(Origin(origin_ca))
        with site.beyond.entered():
            origin.listen(BEYOND)
        with site.machine.entered():
            resolver = stack.enter_context(Resolver(default=[BEYOND[0]]))
            proxy = stack.enter_context(Proxy(
                site.binary, tmp_path, '[[allow]]\nhost = "api.example.com"',
                listen=LISTEN,
                dns={"answer": GATEWAY},
                upstream={"resolvers": [resolver.address], "ca_file": str(origin_ca.certificate)},
            ))
        guest.use_dns(proxy)
        for family in ("-4", "-6"):
            assert guest.output("curl", family, "-sS", "https://api.example.com/direct") == "ok"
        for endpoint in LISTEN["proxy"]:
            guest.environment["https_proxy"] = f"http://{endpoint}"
            assert guest.output("curl", "-sS", "https://api.example.com/proxied") == "ok"
        assert [one.target for one in origin.requests] == 2 * ["/direct"] + 2 * ["/proxied"]
        assert site.arrivals(ways_out) == set()
    assert site.arrivals(ways_out) == set()


@only("routed", "port")
def test_the_machine_finds_the_guest_again(site):
    """The guest remembers its gateway, so only the machine's own ARP and NDP can."""
    site.apply(*OWN)
    assert site.arrivals(listeners(site)) == set(listeners(site))
    site.machine.ip("neighbour flush all")
    assert site.arrivals(listeners(site)) == set(listeners(site))
    assert [site.cached_mac(address) for address in GUEST] == [GUEST_MAC, GUEST_MAC]


@only("routed", "port", "port+br_netfilter")
def test_each_interface_has_rules_of_its_own(site):
    probes = aimed(site.at_beyond, reach.direct(BEYOND[0]) | reach.direct(BEYOND[1]))
    site.apply(*OWN)
    assert site.arrivals(probes, site.neighbour) == set(probes)
    site.apply(interface="port1")
    assert site.arrivals(probes) == site.arrivals(probes, site.neighbour) == set()
    site.remove()
    assert site.arrivals(probes) == set(probes)
    assert site.arrivals(probes, site.neighbour) == set()


@only("routed", "port", "bridge")
def test_applying_and_removing_touch_nothing_else(site, tmp_path):
    site.load(TRACKING + "table bridge egressd {}\ntable ip egressd_port0 {}")
    before = site.ruleset()
    printed = site.output(*site.command(*OWN))
    assert site.ruleset() == before

    site.apply(*OWN)
    applied = site.ruleset()
    assert applied.startswith(before) and applied != before
    site.load(f"insert rule inet egressd_{site.interface} forward accept")
    site.apply(*OWN)
    assert site.ruleset() == applied
    site.load(printed)
    assert site.ruleset() == applied

    site.remove(config=tmp_path / "gone.toml")
    assert site.ruleset() == before
    site.output(site.binary, "firewall", "--interface", site.interface, "--remove")
    assert site.ruleset() == before


@only("routed", "port", "bridge")
def test_a_wildcard_opens_only_the_addresses_of_the_link(site, tmp_path):
    wildcards = {"proxy": [f"0.0.0.0:{PROXY_PORT}", f"[::]:{PROXY_PORT}"]}
    config = Proxy(site.binary, tmp_path, "", listen=wildcards).config
    probes = {one: (site.at_machine, reach.tcp(one, PROXY_PORT)) for one in GATEWAY + UPLINK}
    probes |= {one: (site.at_beyond, reach.tcp(one, PROXY_PORT)) for one in BEYOND}
    assert site.arrivals(probes) == set(probes)
    site.apply(config=config)
    assert site.arrivals(probes) == set(GATEWAY)


@pytest.mark.parametrize("layout", ["routed", "port"])
def test_an_interface_made_again_is_still_closed(new_site, layout):
    site = new_site(layout)
    site.apply(*OWN)
    site.machine.ip("link delete port0")
    site.attach("port0", site.guest, GUEST_MAC, GUEST)
    probes = plain_ways_out(site)
    assert site.arrivals(probes) == set()
    site.machine.ip("link delete port0")
    site.remove()
    assert site.ruleset() == ""
    site.attach("port0", site.guest, GUEST_MAC, GUEST)
    assert site.arrivals(probes) == set(probes)


def test_ports_that_join_a_bridge_later(new_site):
    site = new_site("bridge")
    lists_ports = "until the firewall is applied again" in site.apply()
    first, second = Host("late-first"), Host("late-second")
    places = ("10.0.2.18", "fd00:2::18")
    site.attach("port2", first, "02:00:00:00:00:17", ("10.0.2.17", "fd00:2::17"))
    site.attach("port3", second, "02:00:00:00:00:18", places)
    second_mac = "lladdr 02:00:00:00:00:18 dev eth0"
    first.ip(*(f"neighbour add {address} {second_mac}" for address in places))
    with contextlib.closing(reach.Receiver(second)) as receiver:
        sideways = aimed(receiver, reach.direct(places[0]) | reach.direct(places[1]))
        outwards = aimed(site.at_beyond, reach.direct(BEYOND[0]) | reach.direct(BEYOND[1]))
        probes = sideways | outwards
        assert site.arrivals(probes, first) == (set(sideways) if lists_ports else set())
        site.apply()
        assert site.arrivals(probes, first) == set()
        site.remove()
        assert site.arrivals(probes, first) == set(probes)


@only("port")
def test_it_warns_where_forging_cannot_be_stopped(site):
    said = site.apply()
    assert "forge the IP address" in said and "--source" in said and "--mac" in said
    assert "warning" not in site.apply(*OWN)
    assert "forge each other's addresses" in site.apply(interface="br0")


WITHOUT_NFT = (
    "for nft in {,/usr,/usr/local}/{s,}bin/nft; do"
    ' [[ ! -e $nft ]] || mount --bind /dev/null $nft; done; exec "$@"'
)


@only("routed")
def test_a_failure_names_its_cause_and_leaves_the_rules_alone(site, tmp_path):
    site.apply()
    applied = site.ruleset()
    unreachable = Proxy(site.binary, tmp_path, "", listen={"dns": f"{GATEWAY[0]}:0"}).config
    apply, remove = site.command("--apply"), site.command("--remove")
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    for command, status, words in (
        (powerless + apply, 1, "CAP_NET_ADMIN"),
        (powerless + remove, 1, "CAP_NET_ADMIN"),
        (["unshare", "--mount", "bash", "-c", WITHOUT_NFT, "-", *apply], 1, "install the nftables"),
        (site.command("--apply", config=unreachable), 1, "is on loopback"),
        (site.command("--apply", config=unreachable), 1, "has no fixed port"),
        (site.command("--apply", config=tmp_path / "gone.toml"), 1, "gone.toml"),
        (site.command("--apply", interface="prot0"), 1, "there is no interface prot0"),
        (site.command("--apply", interface="lo"), 1, "loopback"),
        (site.command("--remove", interface="x;flush ruleset"), 64, "cannot name an interface"),
        (site.command("--apply", "--remove"), 64, "not both"),
        (site.command("--apply", "--source", "10.0.2.15/24"), 64, "from its first address"),
        (site.command("--apply", "--source", "0.0.0.0/0"), 64, "not a guest's address"),
        (site.command("--apply", "--mac", "ff:ff:ff:ff:ff:ff"), 64, "not a guest's MAC"),
        ([site.binary, "firewall", "-c", site.config], 64, "--interface is required"),
        ([site.binary, "firewall", "--interface", "port0"], 64, "-c FILE is required"),
    ):
        result = site.run(*command)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        assert words in result.stderr
    assert site.ruleset() == applied


@only("routed")
def test_rules_for_a_tap_or_tun_load_with_any_mix_of_sources(site):
    for mode, sources in (
        ("tap", ["10.0.2.0/24", "10.0.2.15"]),
        ("tap", ["fd00:2::/61", "fe80::15", "fd00:9::1"]),
        ("tun", ["10.0.2.15", "fd00:2::15"]),
    ):
        name = f"0{mode}-a.b_c"
        site.machine.ip(f"tuntap add {name} mode {mode}")
        site.apply(*(f"--source={source}" for source in sources), interface=name)
        assert site.ruleset().count(f" egressd_{name} {{") == 3
        site.remove(interface=name)
        site.machine.ip(f"link delete {name}")
