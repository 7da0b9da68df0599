"""Hand-made Ethernet frames, for what a guest's own network stack would not send."""

import ipaddress
import socket
import struct

from .reach import checksum

IPV4, ARP, VLAN, IPV6, EXPERIMENTAL = 0x0800, 0x0806, 0x8100, 0x86DD, 0x88B5
SOLICITATION, ADVERTISEMENT = 135, 136


def packed(address):
    return ipaddress.ip_address(address).packed


def packed_mac(mac):
    return bytes.fromhex(mac.replace(":", ""))


def send(device, source, destination, content):
    """`content` is an ethertype and a payload, as the functions below return."""
    ethertype, payload = content
    head = packed_mac(destination) + packed_mac(source) + struct.pack("!H", ethertype)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as out:
        out.sendto(head + payload, (device, 0))


def tagged(vlan, content):
    return VLAN, struct.pack("!HH", vlan, content[0]) + content[1]


def ip(source, destination, protocol, message, checksum_at):
    ends = packed(source) + packed(destination)
    total = checksum(ends + struct.pack("!HH", protocol, len(message)) + message)
    message = message[:checksum_at] + total + message[checksum_at + 2:]
    if ":" in source:
        return IPV6, struct.pack("!IHBB", 6 << 28, len(message), protocol, 255) + ends + message
    head = struct.pack("!BBHIBB", 0x45, 0, 20 + len(message), 0, 64, protocol)
    return IPV4, head + checksum(head + ends) + ends + message


def udp(source, destination, port, data):
    message = struct.pack("!4H", 40000, port, 8 + len(data), 0) + data
    return ip(source, destination, socket.IPPROTO_UDP, message, 6)


def arp_request(mac, address, wanted):
    head = struct.pack("!HHBBH", 1, IPV4, 6, 4, 1)
    return ARP, head + packed_mac(mac) + packed(address) + bytes(6) + packed(wanted)


def discovery(kind, source, destination, target, macs):
    """A solicitation, or an advertisement that overrides what is cached."""
    flags, option = (0, b"\1\1") if kind == SOLICITATION else (0x20, b"\2\1")
    message = struct.pack("!BxxxBxxx", kind, flags) + packed(target)
    message += b"".join(option + packed_mac(mac) for mac in macs)
    return ip(source, destination, socket.IPPROTO_ICMPV6, message, 2)
