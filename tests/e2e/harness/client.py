"""A guest's connection, under the test's control byte by byte."""

import socket
import ssl

from . import http1


def tls_context(ca_file):
    """A strict client's settings. With no `ca_file` it takes any certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    if ca_file:
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(ca_file)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


class Client(http1.Stream):
    """`authority` is its default Host; `prefix` goes before each target, for absolute form."""

    def __init__(self, endpoint, source=None, authority=None, prefix=""):
        super().__init__(socket.create_connection(endpoint, http1.PATIENCE, source and (source, 0)))
        self.authority, self.prefix = authority, prefix

    def connect(self, target, headers=None):
        self.send(http1.head(f"CONNECT {target} HTTP/1.1", {"Host": target} | (headers or {})))
        return self.read_reply("CONNECT")

    def start_tls(self, name, context):
        self.socket = context.wrap_socket(
            self.socket, server_hostname=name, suppress_ragged_eofs=False
        )
        return self

    def format(self, method, target, headers=None, body=None):
        """A request's bytes. A list as `body` is sent as chunks; None has no framing header."""
        fields = {"Host": self.authority}
        if isinstance(body, list):
            fields["Transfer-Encoding"] = "chunked"
            body = b"".join(map(http1.chunk, body)) + http1.LAST_CHUNK
        elif body is not None:
            fields["Content-Length"] = len(body)
        start_line = f"{method} {self.prefix}{target} HTTP/1.1"
        return http1.head(start_line, fields | (headers or {})) + http1.as_bytes(body or b"")

    def send_request(self, method, target, headers=None, body=None):
        self.send(self.format(method, target, headers, body))

    def read_head(self, method="GET"):
        return http1.Reply(self, method)

    def read_reply(self, method="GET"):
        reply = self.read_head(method)
        reply.read_body()
        return reply

    def request(self, method, target, headers=None, body=None):
        self.send_request(method, target, headers, body)
        return self.read_reply(method)

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)
