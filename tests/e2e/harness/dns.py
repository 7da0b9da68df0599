"""As much of RFC 1035 as the mock resolver and hand-made queries need."""

import ipaddress
import struct

A, AAAA = 1, 28
NOERROR, SERVFAIL, NXDOMAIN, REFUSED = 0, 2, 3, 5


def query(name, identifier=1, record_type=A):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode("latin-1").split(b"."))
    header = struct.pack("!6H", identifier, 0x0100, 1, 0, 0, 0)
    return header + labels + struct.pack("!BHH", 0, record_type, 1)


def question(message):
    """Returns the name, the record type and the offset at which the question ends."""
    labels, offset = [], 12
    while size := message[offset]:
        labels.append(message[offset + 1:offset + 1 + size].decode("latin-1"))
        offset += 1 + size
    return ".".join(labels).lower(), struct.unpack_from("!H", message, offset + 1)[0], offset + 5


def answer(message, code, addresses, ttl):
    """Answers a query with those of `addresses` that are of the type asked for."""
    _, record_type, end = question(message)
    packed = [ipaddress.ip_address(address).packed for address in addresses]
    records = [
        struct.pack("!HHHIH", 0xC00C, record_type, 1, ttl, len(data)) + data
        for data in packed
        if len(data) == {A: 4, AAAA: 16}.get(record_type)
    ]
    header = message[:2] + struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
    return header + message[12:end] + b"".join(records)


def summary(message):
    """Returns a reply's identifier, code and number of answers."""
    identifier, flags, _, answers = struct.unpack_from("!4H", message)
    return identifier, flags & 0xF, answers
