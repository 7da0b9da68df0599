"""The guest's DNS server."""

import random
import re
import socket
import subprocess

import pytest

from harness import addresses, dns
from harness.programs import clean_environment, require_program
from harness.waiting import PATIENCE

HOST = "api.example.com"
POLICY = f'[[allow]]\nhost = ["{HOST}", "*.wild.example.com"]'


def dig(endpoint, *arguments):
    """Returns the status and the answers' values."""
    command = [require_program("dig"), f"@{endpoint[0]}", "-p", str(endpoint[1]), *arguments]
    options = ["+noall", "+comments", "+answer", "+tries=1", f"+time={PATIENCE}"]
    text = subprocess.check_output(command + options, env=clean_environment(), text=True)
    assert "malformed" not in text and "mismatch" not in text
    answers = [line.split()[-1] for line in text.splitlines() if line and line[0] != ";"]
    return re.search(r"status: (\w+)", text)[1], answers


def framed(message):
    return len(message).to_bytes(2, "big") + message


@pytest.mark.parametrize(
    "name, record_type, status, answers",
    [
        (HOST, "A", "NOERROR", ["127.0.0.1"]),
        ("API.Example.COM.", "A", "NOERROR", ["127.0.0.1"]),
        ("one.wild.example.com", "A", "NOERROR", ["127.0.0.1"]),
        ("egressd.internal", "A", "NOERROR", ["127.0.0.1"]),
        (HOST, "AAAA", "NOERROR", []),
        (HOST, "HTTPS", "NOERROR", []),
        (HOST, "TXT", "NOERROR", []),
        ("marker.unlisted.example", "A", "NXDOMAIN", []),
        ("marker.unlisted.example", "TXT", "NXDOMAIN", []),
        (f"marker.{HOST}", "A", "NXDOMAIN", []),
        (f"{HOST}.corp.example", "A", "NXDOMAIN", []),
        ("wild.example.com", "A", "NXDOMAIN", []),
    ],
)
def test_answer_over_udp_and_tcp(proxy, resolver, name, record_type, status, answers):
    for transport in ("+notcp", "+tcp"):
        arguments = ["-b", proxy.log.client, name, record_type, transport]
        assert dig(proxy.listeners["dns"][0], *arguments) == (status, answers)
    verdict = "allow" if status == "NOERROR" else "deny"
    proxy.log.wait_for_all(2, kind="dns", host=name.lower().rstrip("."), verdict=verdict)
    assert resolver.queries == []


def test_dot_inside_a_label_is_not_a_listed_name(proxy):
    assert dig(proxy.listeners["dns"][0], r"api\.example.com")[0] == "NXDOMAIN"


def test_wildcard_listener_answers_with_the_address_asked(start_proxy):
    proxy = start_proxy(POLICY, listen={"dns": ["0.0.0.0:0", "[::1]:0"]})
    (_, port), ipv6 = proxy.listeners["dns"]
    for transport in ("+notcp", "+tcp"):
        for address in ("127.0.0.9", addresses.GATEWAY_V4):
            assert dig((address, port), HOST, transport) == ("NOERROR", [address])
        assert dig(ipv6, HOST, "AAAA", transport) == ("NOERROR", ["::1"])


def test_configured_answers(start_proxy):
    proxy = start_proxy(POLICY, dns={"answer": [addresses.GATEWAY_V4, addresses.GATEWAY_V6]})
    assert dig(proxy.listeners["dns"][0], HOST, "A") == ("NOERROR", [addresses.GATEWAY_V4])
    assert dig(proxy.listeners["dns"][0], HOST, "AAAA") == ("NOERROR", [addresses.GATEWAY_V6])


def test_several_queries_on_one_connection_byte_by_byte(proxy):
    client = proxy.dial("dns")
    for byte in framed(dns.query(HOST, 1)) + framed(dns.query("unlisted.example", 2)):
        client.send(bytes([byte]))
    for expected in [(1, dns.NOERROR, 1), (2, dns.NXDOMAIN, 0)]:
        size = int.from_bytes(client.read_exactly(2), "big")
        assert dns.summary(client.read_exactly(size)) == expected


def test_malformed_queries_get_no_address_and_disturb_nothing(proxy, resolver):
    whole, generator = dns.query(HOST, 1), random.Random(1)
    messages = [whole[:size] for size in range(len(whole))]
    messages.append(whole[:12] + b"\xc0\x0c\0\1\0\1")  # A name that points at itself.
    messages.append(whole[:2] + b"\x81\x80" + whole[4:])  # A reply.
    messages += [whole[:12] + generator.randbytes(40) for _ in range(20)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE)
        client.connect(proxy.listeners["dns"][0])
        for message in messages + [dns.query(HOST, 2)]:
            client.send(message)
        while (reply := dns.summary(client.recv(4096)))[0] != 2:
            assert reply[1] != dns.NOERROR and reply[2] == 0
    assert reply == (2, dns.NOERROR, 1)
    assert resolver.queries == []
