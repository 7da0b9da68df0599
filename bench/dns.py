"""DNS load: bursts of queries over UDP, with every answer checked."""

import os
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .peers import Proxy
from .processes import BenchError, cpu_seconds
from .testbed import HOST, Testbed

# Under 2,000 queries in all: past that, egressd merges its log lines and dnsmasq does not.
BURST, WARM_UP_BURSTS, BURSTS = 16, 4, 120
PATIENCE_SECONDS = 5
HEADER = struct.Struct("!6H")
QUESTION = b"".join(bytes([len(label)]) + label for label in HOST.encode().split(b".")) \
    + b"\0" + struct.pack("!2H", 1, 1)
RECURSION_DESIRED, IS_REPLY, RCODE = 0x0100, 0x8000, 0x000F
A_RECORD_BYTES = 16


def check_answer(reply: bytes, number: int) -> None:
    if len(reply) == HEADER.size + len(QUESTION) + A_RECORD_BYTES:
        answered, flags, questions, answers, _, _ = HEADER.unpack_from(reply)
        if (answered, flags & (IS_REPLY | RCODE), questions, answers) == (number, IS_REPLY, 1, 1):
            return
    raise BenchError(f"expected one address for query {number}, got {reply.hex()}")


def ask(client: socket.socket, bursts: int) -> None:
    queries = [HEADER.pack(number, RECURSION_DESIRED, 1, 0, 0, 0) + QUESTION
               for number in range(BURST)]
    try:
        for _ in range(bursts):
            for query in queries:
                client.send(query)
            for number in range(BURST):
                check_answer(client.recv(512), number)
    except OSError as error:
        raise BenchError(f"a query got no answer: {error}") from error


def cpu_once_logged(proxy: Proxy, bursts: int) -> float:
    """A log that is written later still counts."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while proxy.dns_log.read_text().count(HOST) < bursts * BURST:
        if time.monotonic() > deadline:
            raise BenchError("not every query was logged")
        time.sleep(0.02)
    return cpu_seconds(proxy.pid)


@contextmanager
def on_cpu(cpu: int) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def sample(bed: Testbed, proxy: Proxy) -> dict[str, float]:
    with on_cpu(bed.load_cpu), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE_SECONDS)
        client.connect(("127.0.0.1", proxy.dns_port))
        ask(client, WARM_UP_BURSTS)
        start = cpu_once_logged(proxy, WARM_UP_BURSTS)
        ask(client, BURSTS)
        seconds = cpu_once_logged(proxy, WARM_UP_BURSTS + BURSTS) - start
    return {"thousands": BURSTS * BURST / seconds / 1e3}
