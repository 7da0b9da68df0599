"""Origins that do not speak plain HTTP, on the vacant address."""

import contextlib
import socket

from . import addresses, http1
from .waiting import PATIENCE

ADDRESS = addresses.VACANT_V4


def listen(network, port):
    with network.internet.entered():
        listener = socket.create_server((ADDRESS, port))
    listener.settimeout(PATIENCE)
    return listener


class RawOrigin(contextlib.ExitStack):
    """The test plays the origin's side of each connection itself."""

    def __init__(self, network, port):
        super().__init__()
        self._listener = self.enter_context(listen(network, port))

    def accept(self, tls=None):
        connected, _ = self._listener.accept()
        connected.settimeout(PATIENCE)
        stream = http1.Stream(tls.wrap_socket(connected, server_side=True) if tls else connected)
        self.callback(stream.close)
        return stream

    def assert_not_dialled(self):
        self._listener.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            raise AssertionError(f"{self._listener.accept()} reached the origin")
        self._listener.settimeout(PATIENCE)
