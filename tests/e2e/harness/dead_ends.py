"""Listeners that never answer."""

import contextlib
import socket

from . import addresses
from .waiting import PATIENCE


@contextlib.contextmanager
def mute_listener(host, address, port):
    """Completes TCP handshakes and says nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with host.entered():
        listener = socket.create_server((address, port), family=family)
    with listener:
        yield listener


@contextlib.contextmanager
def black_hole(host, address, port):
    """Drops every SYN, because its accept queue is full."""
    assert address in (addresses.VACANT_V4, addresses.VACANT_V6)
    with mute_listener(host, address, port) as listener:
        listener.listen(0)
        with host.entered():
            filler = socket.create_connection((address, port), PATIENCE)
        with filler:
            yield
