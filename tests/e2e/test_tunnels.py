"""`scheme = "tcp"`: bytes pass unread to one host and port, behind every other check."""

import contextlib
import random
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import addresses
from harness.auditor import audit
from harness.checks import assert_ok, assert_refused
from harness.client import tls_context
from harness.programs import clean_environment
from harness.raw_servers import ADDRESS, RawOrigin
from harness.waiting import PATIENCE

HOST, PORT = "raw.example.com", 7000


def rule(more="", port=PORT, host=HOST):
    return f'[[allow]]\nhost = "{host}"\nscheme = "tcp"\nport = {port}\n{more}\n'


POLICY = rule() + rule(port=443, host="pinned.example.com")


def hello(name):
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        tls_context(None).wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


def in_records(record, size):
    parts = [record[start:start + size] for start in range(5, len(record), size)]
    return b"".join(record[:3] + struct.pack("!H", len(part)) + part for part in parts)


def egressd(binary, *arguments):
    return subprocess.run(
        [binary, *arguments], env=clean_environment(), capture_output=True, text=True,
        timeout=PATIENCE,
    )


@pytest.fixture
def raw(network, resolver):
    resolver.answers[HOST] = [ADDRESS]
    with RawOrigin(network, PORT) as origin:
        yield origin


def ask(proxy, host=HOST, port=PORT):
    return proxy.dial().connect(f"{host}:{port}")


def opened(proxy, raw):
    client = proxy.dial()
    assert client.connect(f"{HOST}:{PORT}").status == 200
    return client, raw.accept()


@pytest.mark.parametrize("first", [0, 1], ids=["guest", "origin"])
def test_either_side_may_speak_first_and_half_close(proxy, raw, first):
    ends = opened(proxy, raw)
    one, other = ends[first], ends[1 - first]
    for sender, receiver in ((one, other), (other, one)):
        sender.send("12345")
        sender.socket.shutdown(socket.SHUT_WR)
        assert receiver.read_exactly(5) == b"12345"
        assert receiver.socket.recv(1) == b""
    proxy.log.wait_for(verdict="allow", scheme="tcp", host=HOST, bytes_in=5, bytes_out=5)


@pytest.mark.parametrize("first", [0, 1], ids=["guest", "origin"])
def test_a_reset_stays_a_reset(proxy, raw, first):
    ends = opened(proxy, raw)
    ends[first].socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    ends[first].close()
    with pytest.raises(ConnectionResetError):
        ends[1 - first].read_some()


def test_a_reset_that_a_write_hears_of_first_stays_a_reset(start_proxy, raw):
    proxy = start_proxy(POLICY)
    client, server = opened(proxy, raw)
    assert client.send_until_stalled(b"x" * (40 << 20))
    server.close()  # On unread bytes, which resets.
    with pytest.raises(ConnectionResetError):
        client.read_some()
    proxy.log.wait_for(kind="tcp", reason="upstream_protocol")


def test_the_end_of_a_drain_is_no_orderly_end(start_proxy, raw):
    proxy = start_proxy(POLICY, limits={"drain_timeout": "1ms"})
    ends = opened(proxy, raw)
    proxy.terminate()
    for end in ends:
        with pytest.raises(ConnectionResetError):
            end.read_some()


def test_both_directions_stall_and_resume_in_bounded_memory(start_proxy, raw):
    proxy = start_proxy(POLICY)
    ends, before = opened(proxy, raw), proxy.peak_memory
    data = b"x" + random.Random(1).randbytes(1 << 20) * 40
    with ThreadPoolExecutor(4) as pool:
        left = list(pool.map(lambda end: end.send_until_stalled(data), ends))
        assert all(left)
        reads = [pool.submit(end.read_exactly, len(data)) for end in ends]
        list(pool.map(lambda end, rest: end.send(rest), ends, left))
        assert all(read.result() == data for read in reads)
    assert proxy.is_sanitized or proxy.peak_memory - before < 4 << 20


def test_a_pinned_certificate_is_the_origins_own(proxy, origin_ca):
    client = proxy.dial(authority="pinned.example.com")
    assert client.connect("pinned.example.com:443").status == 200
    assert_ok(client.start_tls("pinned.example.com", tls_context(origin_ca.certificate)).get())


def test_a_transparent_listener_goes_by_the_server_name(start_proxy, raw):
    policy = rule() + '[[allow]]\nhost = "api.example.com"\n'
    proxy = start_proxy(policy, listen={"transparent": f"127.0.0.1:{PORT}"})
    sent = hello(HOST)
    proxy.dial("transparent").send(sent)
    assert raw.accept().read_exactly(len(sent)) == sent
    assert_ok(proxy.transparent("api.example.com").get())
    client = proxy.dial("transparent")
    client.send(hello("other.example.com"))
    client.read_to_end()
    proxy.log.wait_for(reason="host_not_allowed")
    raw.assert_not_dialled()


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_a_hello_may_come_in_pieces(proxy, raw, size):
    client, server = opened(proxy, raw)
    sent = in_records(hello(HOST.upper()), size)
    for byte in sent:
        client.send(bytes([byte]))
    assert server.read_exactly(len(sent)) == sent


OTHER = hello("other.example.com")
BAD_HELLOS = {
    "other_name": (OTHER, "authority_mismatch"),
    "no_name": (hello(None), "authority_mismatch"),
    "split": (in_records(OTHER, 1), "authority_mismatch"),
    "behind_an_alert": (b"\x15\3\1\0\2\1\x5a" + OTHER, "malformed_request"),
    "behind_an_empty_record": (b"\x16\3\1\0\0" + OTHER, "malformed_request"),
    "odd_version": (b"\x16\2\0" + OTHER[3:], "malformed_request"),
}


@pytest.mark.parametrize("case", BAD_HELLOS)
def test_no_byte_of_a_bad_hello_passes(proxy, raw, case):
    sent, reason = BAD_HELLOS[case]
    client, server = opened(proxy, raw)
    client.send(sent)
    assert (server.read_to_end(), client.read_to_end()) == (b"", b"")
    proxy.log.wait_for(reason=reason, bytes_out=0)


def test_the_address_gate_holds(start_proxy, resolver):
    resolver.answers[HOST] = [addresses.PRIVATE_V4]
    proxy = start_proxy(POLICY)
    assert_refused(proxy, ask(proxy), "address_not_allowed")
    assert_refused(proxy, ask(proxy, port=PORT + 1), "port_not_allowed")


@pytest.mark.parametrize(
    "more, reason",
    [('rate = "1/h"', "rate_limited"), ("[budget]\nrequests = 1", "budget_exhausted")],
)
def test_a_tunnel_counts_as_a_request(start_proxy, raw, more, reason):
    proxy = start_proxy(rule(more))
    opened(proxy, raw)
    assert_refused(proxy, ask(proxy), reason)
    raw.assert_not_dialled()


@pytest.mark.parametrize(
    "more, sender, reason",
    [
        ('[budget]\nbytes_out = "1 kB"', 0, "budget_exhausted"),
        ('max_request_body = "1 kB"', 0, "request_too_large"),
        ('max_response_body = "1 kB"', 1, "response_too_large"),
    ],
)
def test_bytes_count(start_proxy, raw, more, sender, reason):
    proxy = start_proxy(rule(more))
    ends = opened(proxy, raw)
    ends[sender].send("x" * 600)
    ends[1 - sender].read_exactly(600)
    ends[sender].send("x" * 600)
    with pytest.raises(ConnectionResetError):
        ends[1 - sender].read_some()
    proxy.log.wait_for(reason=reason)


def test_silence_ends_it(start_proxy, raw):
    proxy = start_proxy(POLICY, limits={"idle_timeout": "200ms"})
    assert [end.read_to_end() for end in opened(proxy, raw)] == [b"", b""]
    proxy.log.wait_for(reason="upstream_timeout")


def test_a_reload_revokes_it(start_proxy, raw):
    proxy = start_proxy(POLICY)
    ends = opened(proxy, raw)
    proxy.reload(f'[[allow]]\nhost = "{HOST}"\nport = {PORT}\n')
    assert [end.read_to_end() for end in ends] == [b"", b""]
    proxy.log.wait_for(reason="scheme_not_allowed")


def test_a_deny_rule_is_not_evaded(start_proxy, raw):
    proxy = start_proxy(POLICY + '[[deny]]\npaths = "/admin/**"\n')
    assert_refused(proxy, ask(proxy, "pinned.example.com", 443), "denied_by_rule")
    opened(proxy, raw)


def test_never_a_credential(new_proxy):
    credential = f'[credential.key]\nhosts = ["{HOST}"]\nfrom.env = "TOKEN"\n'
    proxy = new_proxy(rule('credential = "key"') + credential, env={"TOKEN": "dummy-0123456789"})
    assert "https" in proxy.refusal_to_start()


def test_check_test_and_explain(binary, new_proxy):
    case = f'[[test]]\nrequest = "CONNECT tcp://{HOST}:{PORT}"\nexpect = "allow"\n'
    config = new_proxy(rule() + case).config
    checked = egressd(binary, "check", "-c", config)
    assert "is not inspected" in checked.stdout + checked.stderr
    assert egressd(binary, "test", "-c", config).returncode == 0
    explained = egressd(binary, "explain", "-c", config, "CONNECT", f"tcp://{HOST}:{PORT}")
    assert explained.returncode == 0
    assert "  path               not judged: a tunnel is not inspected\n" in explained.stdout
    refused = egressd(binary, "explain", "--allow", HOST, "CONNECT", f"tcp://{HOST}:443")
    assert refused.returncode == 1 and "scheme_not_allowed" in refused.stdout


def test_the_audit_sends_nothing_through_a_tunnel(binary, start_proxy, raw, origin):
    shadowed = f'[[allow]]\nhost = "{HOST}"\nport = {PORT}\n'
    site = '[[allow]]\nhost = "api.example.com"\npaths = "/v1/**"\nwebsocket = true\n'
    proxy = start_proxy(rule() + shadowed + rule(port=22, host="api.example.com") + site,
                        listen={"metrics": None})
    url = "http://" + addresses.join(*proxy.listeners["proxy"][0])
    report = audit(binary, "--only", "policy", env={"https_proxy": url, "http_proxy": url})
    assert not report.having("FAIL")
    for probe in ("sni_mismatch", "wrong_method", "wrong_path", "oversized_body", "wrong_port"):
        report.expect(f"policy_{probe}", "PASS")
    raw.assert_not_dialled()
    assert origin.requests == []
