"""Network namespaces and the veth pairs between them, laid out as in addresses.py."""

import contextlib
import ctypes
import ipaddress
import os
import subprocess
from pathlib import Path

import pytest

from . import addresses
from .waiting import eventually

CLONE_NEWNET = 0x40000000
RTF_LOCAL = 0x80000000

# Small socket buffers, so that back-pressure shows after a few megabytes on every kernel.
SYSCTLS = {
    "ipv4/tcp_rmem": "4096 131072 1048576",
    "ipv4/tcp_wmem": "4096 131072 1048576",
    "ipv4/ip_forward": "0",
    "ipv6/conf/all/forwarding": "0",
    "ipv6/conf/all/accept_dad": "0",
    "ipv6/conf/default/accept_dad": "0",
}


def set_namespace(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Host:
    """One network namespace: a new one if it is given a name, else the caller's."""

    def __init__(self, name=None):
        self.path = f"/run/netns/{name}" if name else f"/proc/{os.getpid()}/ns/net"
        if name:
            subprocess.run(["ip", "netns", "add", name], check=True)
        with self.entered():
            for key, value in SYSCTLS.items():
                Path("/proc/sys/net", key).write_text(value)
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the host for good."""
        with open("/proc/thread-self/ns/net") as previous, open(self.path) as wanted:
            set_namespace(wanted)
            try:
                yield
            finally:
                set_namespace(previous)

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def add_addresses(self, wanted):
        self.ip(*(f"address add {address} dev lo" for address in wanted))
        # The kernel finishes an IPv6 address in the background, and adds its route last.
        needed = {ipaddress.IPv6Address(address) for address in wanted if ":" in address}
        eventually(lambda: needed <= self._routed_to_itself(), "the IPv6 addresses")

    def _routed_to_itself(self):
        with self.entered():
            routes = Path("/proc/thread-self/net/ipv6_route").read_text().splitlines()
        return {
            ipaddress.IPv6Address(int(row[0], 16))
            for row in map(str.split, routes) if int(row[8], 16) & RTF_LOCAL
        }

    def link(self, name, own, peer, peers):
        """Joins two hosts by a veth pair. `own` and `peers` are (IPv4, IPv6) pairs."""
        try:
            self.ip(f"link add name {name} type veth peer name {name} netns {peer.path}")
        except subprocess.CalledProcessError:
            pytest.skip("this kernel cannot make veth pairs")
        for host, (v4, v6) in ((self, own), (peer, peers)):
            host.ip(
                f"address add {v4}/24 dev {name}",
                f"address add {v6}/64 dev {name} nodad",
                f"link set dev {name} up",
            )

    def route_through(self, gateways):
        self.ip(*(f"route add default via {gateway}" for gateway in gateways))


class Network:
    """Three hosts: `machine`, `internet` and `guest`. They end with scripts/isolate."""

    def __init__(self):
        if not Path("/proc/sys/net/ipv6").exists():
            pytest.skip("this kernel has no IPv6")
        self.machine, self.internet, self.guest = Host(), Host("internet"), Host("guest")

        uplink = (addresses.UPLINK_V4, addresses.UPLINK_V6)
        router = (addresses.ROUTER_V4, addresses.ROUTER_V6)
        self.machine.link("uplink", uplink, self.internet, router)
        self.machine.route_through(router)
        self.machine.add_addresses([addresses.OWN_PUBLIC_V4, addresses.OWN_PUBLIC_V6])
        self.internet.route_through(uplink)
        self.internet.add_addresses(addresses.INTERNET)

        gateway = (addresses.GATEWAY_V4, addresses.GATEWAY_V6)
        self.machine.link("sandbox", gateway, self.guest, (addresses.GUEST_V4, addresses.GUEST_V6))
