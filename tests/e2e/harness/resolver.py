"""The resolver that egressd asks about origins. It records every question."""

import socket
import threading

from . import addresses, dns

SILENCE = object()


class Resolver:
    """`answers` maps a name to a list of addresses, a DNS error code, or SILENCE.

    A function in their place is called for each query, with the record type.
    """

    def __init__(self, default, endpoint=("127.0.0.1", 0)):
        self._default = default
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(endpoint)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self.address = addresses.join(*self._socket.getsockname())
        self.reset()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def reset(self):
        self.answers = {}
        self.ttl = 300
        self.queries = []  # (name, record type)

    @property
    def names(self):
        return {name for name, _ in self.queries}

    def _serve(self):
        while True:
            message, peer = self._socket.recvfrom(4096)
            if not message:
                return
            name, record_type, _ = dns.question(message)
            self.queries.append((name, record_type))
            result = self.answers.get(name, self._default)
            if callable(result):
                result = result(record_type)
            if result is not SILENCE:
                code, found = (result, []) if isinstance(result, int) else (dns.NOERROR, result)
                self._socket.sendto(dns.answer(message, code, found, self.ttl), peer)
