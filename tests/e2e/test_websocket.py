"""WebSocket: the handshake is a request like any other, and frames flow only after a real 101."""

import asyncio
import base64
import hashlib

import pytest

from harness import http1
from harness.checks import assert_refused
from harness.programs import require_module
from harness.raw_servers import ADDRESS, RawOrigin, listen
from harness.waiting import PATIENCE

HOST, PORT = "ws.example.com", 9443
SECRET = "canary-0123456789abcdef"
RULE = f'[[allow]]\nhost = "{HOST}"\nport = {PORT}\ncredential = "key"\n'
CREDENTIAL = f'[credential.key]\nhosts = ["{HOST}"]\nfrom.env = "TOKEN"\n'
KEY = base64.b64encode(b"0123456789abcdef")
ACCEPT = base64.b64encode(hashlib.sha1(KEY + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE = UPGRADE | {"Sec-WebSocket-Key": KEY.decode(), "Sec-WebSocket-Version": "13"}


def policy(rule="", more=""):
    return f"{RULE}websocket = true\n{rule}\n{CREDENTIAL}{more}\n"


def switch(**changes):
    fields = UPGRADE | {"Sec-WebSocket-Accept": ACCEPT.decode()} | changes
    return http1.head("HTTP/1.1 101 Switching Protocols", fields)


def frame(text):
    return bytes([0x81, len(text)]) + text.encode()


@pytest.fixture
def start(start_proxy, resolver):
    resolver.answers[HOST] = [ADDRESS]
    return lambda text: start_proxy(text, env={"TOKEN": SECRET})


@pytest.fixture
def shake(network, origin_ca):
    """Sends a handshake. Returns the guest's end, and the origin's with the head read."""
    with RawOrigin(network, PORT) as raw:

        def shake(proxy, early=b""):
            client = proxy.tunnel(HOST, PORT)
            client.send(client.format("GET", "/chat", HANDSHAKE) + early)
            server = raw.accept(origin_ca.server_context([HOST]))
            server.read_through(b"\r\n\r\n")
            return client, server

        yield shake


def opened(shake, proxy):
    client, server = shake(proxy)
    server.send(switch())
    assert client.read_through(b"\r\n\r\n").startswith(b"HTTP/1.1 101 ")
    return client, server


@pytest.mark.parametrize("place", ["", 'as.query = "auth"'], ids=["bearer", "query"])
def test_a_real_client_and_server(start, network, origin_ca, place):
    require_module("websockets")
    import websockets

    proxy, seen = start(policy(more=place)), []
    large = bytes(range(256)) * 3000

    async def serve(peer):
        seen.append((peer.path, peer.request_headers.get("Authorization")))
        await peer.send(f"your key is {SECRET}.")
        async for message in peer:
            await peer.send(message)

    async def talk():
        tls = origin_ca.server_context([HOST])
        async with websockets.serve(serve, sock=listen(network, PORT), ssl=tls):
            tunnel = proxy.dial()
            assert tunnel.connect(f"{HOST}:{PORT}").status == 200
            way = {"sock": tunnel.socket, "ssl": proxy.trust, "server_hostname": HOST}
            async with websockets.connect(f"wss://{HOST}:{PORT}/chat", **way) as peer:
                assert await peer.recv() == f"your key is {'*' * len(SECRET)}."
                # The second ends as the secret starts, and must not be held back for that.
                for message in ("hello", f"a {SECRET[:9]}", "", large):
                    await peer.send(message)
                    assert await peer.recv() == message
                await (await peer.ping())
            assert peer.close_code == 1000

    asyncio.run(asyncio.wait_for(talk(), PATIENCE))
    assert seen == [(f"/chat?auth={SECRET}", None) if place else ("/chat", f"Bearer {SECRET}")]
    record = proxy.log.wait_for(status=101, verdict="allow", credential="key")
    assert min(record["bytes_in"], record["bytes_out"]) > len(large)


def test_the_first_frame_may_come_with_the_101(start, shake):
    client, server = shake(start(policy()))
    server.send(switch() + frame(SECRET))
    assert b"Sec-WebSocket-Accept: " + ACCEPT in client.read_through(b"\r\n\r\n")
    assert client.read_exactly(2 + len(SECRET)) == frame("*" * len(SECRET))


def test_early_frames_wait_for_the_101(start, shake):
    client, server = shake(start(policy()), early=frame("early"))
    assert server.received.endswith(b"\r\n\r\n")
    server.socket.settimeout(0.2)
    with pytest.raises(TimeoutError):
        server.read_some()
    server.socket.settimeout(PATIENCE)
    server.send(switch())
    assert server.read_exactly(7) == frame("early")


def test_after_another_status_the_guest_still_speaks_to_the_gate(start, shake):
    smuggled = f"DELETE / HTTP/1.1\r\nHost: {HOST}:{PORT}\r\n\r\n".encode()
    proxy = start(policy())
    client, server = shake(proxy, early=smuggled)
    server.send(http1.head("HTTP/1.1 200 OK", {"Content-Length": 0}))
    assert client.read_reply().status == 200
    assert_refused(proxy, client.read_reply(), "method_not_allowed")
    proxy.stop()
    assert server.read_to_end() == b""


@pytest.mark.parametrize(
    "flaw", [{"Sec-WebSocket-Accept": "AAAA"}, {"Upgrade": "h2c"}, {"Connection": "keep-alive"}]
)
def test_a_false_101_opens_nothing(start, shake, flaw):
    proxy = start(policy())
    client, server = shake(proxy, early=frame("early"))
    server.send(switch(**flaw))
    assert_refused(proxy, client.read_reply(), "upstream_protocol")
    assert server.read_to_end() == b""


@pytest.mark.parametrize(
    "text, fields",
    [
        (RULE + CREDENTIAL, HANDSHAKE),
        (policy(), HANDSHAKE | {"Upgrade": "irc"}),
        (policy(), UPGRADE),
    ],
    ids=["not_in_the_rule", "another_protocol", "no_key"],
)
def test_other_upgrades_are_refused(start, resolver, text, fields):
    proxy = start(text)
    assert_refused(proxy, proxy.tunnel(HOST, PORT).get("/", fields), "upgrade_not_allowed")
    assert not resolver.names


@pytest.mark.parametrize(
    "text, reason",
    [
        (policy(more='[budget]\nbytes_out = "1 kB"'), "budget_exhausted"),
        (policy('max_request_body = "1 kB"'), "request_too_large"),
    ],
    ids=["budget", "size"],
)
def test_frames_count(start, shake, text, reason):
    proxy = start(text)
    client, server = opened(shake, proxy)
    client.send(frame("small"))
    assert server.read_exactly(7) == frame("small")
    client.send(frame("x" * 100) * 10)
    assert (server.read_to_end(), client.read_to_end()) == (b"", b"")
    proxy.log.wait_for(reason=reason, status=101)


def test_a_reload_keeps_or_revokes_it(start, shake):
    proxy = start(policy())
    client, server = opened(shake, proxy)
    proxy.reload(policy('paths = "/chat"'))
    client.send(frame("still"))
    assert server.read_exactly(7) == frame("still")
    proxy.reload(RULE + CREDENTIAL)
    assert (server.read_to_end(), client.read_to_end()) == (b"", b"")
    proxy.log.wait_for(reason="upgrade_not_allowed", status=101)
