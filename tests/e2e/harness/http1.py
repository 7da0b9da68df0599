"""HTTP/1 on a socket: writes whatever it is given, and reads strictly."""

import re
import socket
import ssl

from .waiting import PATIENCE

# How reading or writing shows that the peer is gone. A timeout is deliberately not among them.
GONE = (EOFError, ConnectionError, ssl.SSLError)
LAST_CHUNK = b"0\r\n\r\n"


def as_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def crlf(text):
    """Bytes from text in which `|` stands for CRLF."""
    return as_bytes(text.replace("|", "\r\n"))


def head(start_line, fields):
    """`fields` is a dict, or a list of pairs where names repeat."""
    pairs = fields.items() if isinstance(fields, dict) else fields
    lines = [start_line] + [f"{name}: {value}" for name, value in pairs]
    return as_bytes("\r\n".join(lines) + "\r\n\r\n")


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), as_bytes(data))


class Stream:
    def __init__(self, connected):
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.settimeout(PATIENCE)
        self.socket = connected
        self.received = bytearray()  # Every byte so far, after TLS.
        self._consumed = 0

    def send(self, data):
        self.socket.sendall(as_bytes(data))

    def send_until_stalled(self, data):
        """Sends until the peer has taken nothing for half a second. Returns what is left."""
        rest = memoryview(data)
        self.socket.settimeout(0.5)
        try:
            while rest:
                rest = rest[self.socket.send(rest[:16384]):]
        except TimeoutError:
            pass
        self.socket.settimeout(PATIENCE)
        return rest

    def read_some(self, most=1 << 20):
        if self._consumed == len(self.received):
            self._fill()
        data = bytes(self.received[self._consumed:self._consumed + most])
        self._consumed += len(data)
        return data

    def read_exactly(self, count):
        while len(self.received) - self._consumed < count:
            self._fill()
        return self.read_some(count)

    def read_through(self, delimiter):
        while (position := self.received.find(delimiter, self._consumed)) < 0:
            self._fill()
        return self.read_some(position + len(delimiter) - self._consumed)

    def read_to_end(self):
        """Waits for the peer to close, in any manner. Returns what was still unread."""
        rest = b""
        try:
            while True:
                rest += self.read_some()
        except GONE:
            return rest

    def close(self):
        self.socket.close()

    def _fill(self):
        data = self.socket.recv(1 << 18)
        if not data:
            raise EOFError("the peer closed the connection")
        self.received += data


class Message:
    """A head, read on construction, and a body that grows as it is asked for."""

    def __init__(self, stream):
        self.stream = stream
        self.head = stream.read_through(b"\r\n\r\n")
        self.start_line, *lines = self.head.decode("latin-1").split("\r\n")[:-2]
        self.fields = [self._field(line) for line in lines]
        self.body = bytearray()
        self.trailers = []
        self.complete = False
        self._pieces = self._read_pieces()

    def __repr__(self):
        return f"<{self.head[:600]!r} {bytes(self.body[:300])!r}>"

    def values(self, name):
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def header(self, name):
        values = self.values(name)
        assert len(values) <= 1, f"{name} is repeated in {self}"
        return values[0] if values else None

    def read_body(self, at_least=None):
        """Reads the whole body, or `at_least` bytes of it. Raises one of GONE if it is cut off."""
        while not self.complete and (at_least is None or len(self.body) < at_least):
            piece = next(self._pieces)
            self.complete = piece is None
            self.body += piece or b""
        return self.body

    def _read_pieces(self):
        yield from self._framed_body()
        yield None

    def _framed_body(self):
        coding, length = self.header("Transfer-Encoding"), self.header("Content-Length")
        if coding is not None:
            assert (coding.lower(), length) == ("chunked", None), f"unclear framing in {self}"
            return self._chunks()
        return self._unframed_body() if length is None else self._exactly(int(length))

    def _unframed_body(self):
        return ()

    def _exactly(self, count):
        while count:
            piece = self.stream.read_some(count)
            count -= len(piece)
            yield piece

    def _chunks(self):
        while size := int(self.stream.read_through(b"\r\n").split(b";")[0], 16):
            yield from self._exactly(size)
            assert self.stream.read_through(b"\r\n") == b"\r\n", "a chunk overran its size"
        while (line := self.stream.read_through(b"\r\n")) != b"\r\n":
            self.trailers.append(self._field(line[:-2].decode("latin-1")))

    @staticmethod
    def _field(line):
        match = re.fullmatch(r"([!#-'*+.^-`|~\w-]+):[ \t]*([^\0\r\n]*)", line, re.ASCII)
        assert match, f"not a header field: {line!r}"
        return match.groups()


class Reply(Message):
    def __init__(self, stream, method):
        super().__init__(stream)
        match = re.fullmatch(r"HTTP/1\.[01] ([1-5]\d\d) (.*)", self.start_line)
        assert match, f"not a status line: {self.start_line!r}"
        self.status, self.phrase = int(match[1]), match[2]
        self._method = method

    @property
    def reason(self):
        """Why egressd refused, or None."""
        return self.header("Egressd-Reason")

    def _framed_body(self):
        opens_tunnel = self._method == "CONNECT" and self.status == 200
        if self._method == "HEAD" or self.status < 200 or self.status in (204, 304) or opens_tunnel:
            return ()
        return super()._framed_body()

    def _unframed_body(self):
        # Only an orderly end completes it: a reset, or TLS without close_notify, raises.
        try:
            while True:
                yield self.stream.read_some()
        except EOFError:
            return
