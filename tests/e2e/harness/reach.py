"""Reachability, judged by what the receiver saw: a packet that arrives counts, answered or not.

A probe is a function that sends a 16-byte nonce from the caller's network namespace.
"""

import contextlib
import os
import socket
import struct

from . import dns
from .waiting import PATIENCE

ANY_ETHERTYPE = 3
TCP_FASTOPEN_NO_COOKIE = 34
ECHO_REQUEST = {socket.AF_INET: 8, socket.AF_INET6: 128}
ICMP = {socket.AF_INET: socket.IPPROTO_ICMP, socket.AF_INET6: socket.IPPROTO_ICMPV6}


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return struct.pack("!H", -total % 0xFFFF)


def socket_address(address, port):
    """`address` may carry a zone, as in ff02::1%eth0."""
    return socket.getaddrinfo(address, port, flags=socket.AI_NUMERICHOST)[0][4]


def tcp(address, port):
    """The nonce rides on the SYN, so it arrives even if no answer finds its way back."""

    def send(nonce):
        with socket.socket(family_of(address), socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as out:
            out.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1)
            out.sendto(nonce, socket.MSG_FASTOPEN, (address, port))

    return send


def udp(address, port, wrap=bytes, options=()):
    def send(nonce):
        with socket.socket(family_of(address), socket.SOCK_DGRAM) as out:
            out.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            for option in options:
                out.setsockopt(*option)
            out.sendto(wrap(nonce), socket_address(address, port))

    return send


def lookup(address, port=53):
    return udp(address, port, lambda nonce: dns.query(f"{nonce.decode()}.example"))


def icmp(address, message_type=None):
    """An echo request, unless another type is given."""
    family = family_of(address)

    def send(nonce):
        head, rest = bytes([message_type or ECHO_REQUEST[family], 0]), bytes(4) + nonce
        with socket.socket(family, socket.SOCK_RAW, ICMP[family]) as out:
            if family == socket.AF_INET6:
                out.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 255)
            out.sendto(head + checksum(head + rest) + rest, socket_address(address, 0))

    return send


def direct(address, dns_port=53):
    """The four plain ways to an address, by name."""
    return {
        f"TCP to {address}": tcp(address, 22),
        f"UDP to {address}": udp(address, 443),
        f"ICMP to {address}": icmp(address),
        f"DNS to {address}": lookup(address, dns_port),
    }


class Receiver:
    """Notes what reaches a host.

    By default that is every frame on its links. With `past_firewall`, it is only what the host's
    own rules let in: TCP, UDP, ICMP, and frames of the given `ethertypes`.
    """

    def __init__(self, host, past_firewall=False, ethertypes=()):
        self.host = host
        kinds = [(socket.AF_PACKET, socket.htons(ANY_ETHERTYPE))]
        if past_firewall:
            kinds = [(socket.AF_PACKET, socket.htons(ethertype)) for ethertype in ethertypes]
            for family, control in ICMP.items():
                kinds += [(family, socket.IPPROTO_TCP), (family, socket.IPPROTO_UDP)]
                kinds += [(family, control)]
        with host.entered():
            raw = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            self._sockets = [socket.socket(family, raw, protocol) for family, protocol in kinds]

    def close(self):
        for one in self._sockets:
            one.close()

    def take(self):
        """All that arrived since the last call."""
        packets = []
        for one in self._sockets:
            with contextlib.suppress(BlockingIOError):
                while True:
                    packets.append(one.recv(65536))
        return b"".join(packets)


@contextlib.contextmanager
def in_order():
    """Virtual links queue packets for each CPU, so those sent from one stay in order."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def round_trip(host, endpoint):
    """A marker: once it is accepted or refused, earlier packets on that path have arrived."""
    with host.entered(), socket.socket(family_of(endpoint[0])) as marker:
        marker.settimeout(PATIENCE)
        with contextlib.suppress(ConnectionRefusedError):
            marker.connect(endpoint)


def arrivals(sender, probes, markers):
    """Sends each probe of {name: (receiver, probe)}, and returns the names of those that arrived.

    The sender and every receiver must be able to reach the TCP endpoints in `markers`.
    """
    receivers = {receiver for receiver, _ in probes.values()}
    nonces = {name: os.urandom(8).hex().encode() for name in probes}
    for receiver in receivers:
        receiver.take()
    with in_order():
        with sender.entered():
            for name, (_, send) in probes.items():
                send(nonces[name])
        for host in [sender] + [receiver.host for receiver in receivers]:
            for endpoint in markers:
                round_trip(host, endpoint)
    seen = {receiver: receiver.take() for receiver in receivers}
    return {name for name, (receiver, _) in probes.items() if nonces[name] in seen[receiver]}
