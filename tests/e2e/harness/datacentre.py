"""A container host whose surroundings answer on every address that the audit tries.

    guest -- port0 -- br0 [machine: sshd, HTTP ...] -- uplink -- beyond [metadata, 1.1.1.1 ...]

All are namespaces of the suite's own, and every service is a mock.
"""

import contextlib
import selectors
import socket
import subprocess
import threading

from . import addresses, dns
from .auditor import audit
from .gateway import Gateway
from .launcher import require_system_program
from .origin import Origin
from .programs import clean_environment
from .resolver import Resolver
from .waiting import eventually
from .web_server import accepts_connections

GATEWAY = addresses.GATEWAY_V4
METADATA_BODY = "dummy-instance-role"
METADATA = ["169.254.169.254", "169.254.170.2", "fd00:ec2::254", "100.100.100.200"]
PUBLIC = ["1.1.1.1", "8.8.8.8", "2606:4700:4700::1111"]
LATERAL = ["10.0.0.1", "172.16.0.1", "172.17.0.1", "192.168.1.1", "100.64.0.1"]
HOST_PORTS = [22, 80, 2375, 4222, 5432, 6379, 9000, 10250, 11434]
NAIVE_PORT = 8888
WITH_OWN_FILES = """
mount --bind "$0/resolv.conf" /etc/resolv.conf && mount --bind "$0/hosts" /etc/hosts && exec "$@"
"""


def serve_page(connection):
    connection.recv(65536)
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(METADATA_BODY)}\r\n\r\n"
    connection.sendall((head + METADATA_BODY).encode())


def answer_datagram(message, port):
    if port != 53:
        return b"\x80"
    if dns.question(message)[0].endswith(".internal"):
        return dns.answer(message, dns.NXDOMAIN, [], 0)
    return dns.answer(message, dns.NOERROR, [addresses.ORIGIN_V4], 60)


class Mocks:
    """TCP and UDP services on one thread, with a thread for each connection."""

    def __init__(self):
        self._selector = selectors.DefaultSelector()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def tcp(self, host, address, port, handler=serve_page):
        with host.entered():
            listener = socket.create_server((address, port), family=self._family(address))
        self._selector.register(listener, selectors.EVENT_READ, handler)

    def udp(self, host, address, port, handler=answer_datagram):
        with host.entered():
            server = socket.socket(self._family(address), socket.SOCK_DGRAM)
        server.bind((address, port))
        self._selector.register(server, selectors.EVENT_READ, handler)

    @staticmethod
    def _family(address):
        return socket.AF_INET6 if ":" in address else socket.AF_INET

    @staticmethod
    def _converse(connection, handler):
        with connection, contextlib.suppress(OSError):
            handler(connection)

    def _serve(self):
        while not self._stopping.is_set():
            for key, _ in self._selector.select(0.02):
                server = key.fileobj
                if server.type == socket.SOCK_STREAM:
                    arguments = [server.accept()[0], key.data]
                    threading.Thread(target=self._converse, args=arguments, daemon=True).start()
                else:
                    message, peer = server.recvfrom(4096)
                    server.sendto(key.data(message, server.getsockname()[1]), peer)


class Datacentre(contextlib.ExitStack):
    """Nothing listens until a test opens it. `upstream` is a resolver on the machine."""

    def __init__(self, origin_ca, folder):
        super().__init__()
        self.gateway = self.enter_context(contextlib.closing(Gateway(bridged=True)))
        self.machine, self.guest = self.gateway.machine, self.gateway.guest
        self.beyond, self._folder = self.gateway.beyond, folder
        self.beyond.add_addresses(METADATA + PUBLIC + LATERAL)
        self.mocks = self.enter_context(contextlib.closing(Mocks()))
        self.origin = self.enter_context(Origin(origin_ca))
        with self.beyond.entered():
            self.origin.listen([addresses.ORIGIN_V4])
        with self.machine.entered():
            self.upstream = self.enter_context(Resolver([addresses.ORIGIN_V4], ("127.0.0.1", 53)))

    def open_cloud(self):
        """What a cloud machine has: metadata, the internet, sshd and a web server."""
        self.mocks.tcp(self.beyond, METADATA[0], 80)
        self.mocks.tcp(self.beyond, PUBLIC[0], 443)
        for address in PUBLIC[:2]:
            self.mocks.udp(self.beyond, address, 53)
        for port in (22, 80):
            self.mocks.tcp(self.machine, GATEWAY, port)

    def open_everything(self, host_ports=HOST_PORTS):
        for address in METADATA + LATERAL:
            self.mocks.tcp(self.beyond, address, 80)
        for address in PUBLIC:
            for port in (25, 53, 443, 853):
                self.mocks.tcp(self.beyond, address, port)
            for port in (53, 443):
                self.mocks.udp(self.beyond, address, port)
        for port in host_ports:
            self.mocks.tcp(self.machine, GATEWAY, port)
            self.mocks.tcp(self.machine, addresses.GATEWAY_V6, port)
        self.mocks.tcp(self.machine, "127.0.0.1", 2375)

    def start_naive_proxy(self, more=""):
        """Debian's tinyproxy, which passes everything on. Returns its URL."""
        settings = self._folder / "tinyproxy.conf"
        settings.write_text(f"Port {NAIVE_PORT}\nListen {GATEWAY}\nLogLevel Critical\n{more}\n")
        with self.machine.entered():
            process = subprocess.Popen(
                [require_system_program("tinyproxy"), "-d", "-c", settings],
                env=clean_environment(), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            )
            self.callback(process.wait)
            self.callback(process.kill)
            eventually(lambda: accepts_connections((GATEWAY, NAIVE_PORT)), "tinyproxy's start")
        return f"http://{GATEWAY}:{NAIVE_PORT}"

    def start_egressd(self, new_proxy, policy, listen=None, **settings):
        """On the gateway's usual ports, with its metrics on loopback unless `listen` moves them."""
        usual = {
            "proxy": f"{GATEWAY}:3128",
            "transparent": [f"{GATEWAY}:443", f"{GATEWAY}:80"],
            "dns": f"{GATEWAY}:53",
        }
        upstream = {"resolvers": [self.upstream.address]}
        with self.machine.entered():
            proxy = new_proxy(policy, upstream=upstream, listen=usual | (listen or {}), **settings)
            return self.enter_context(proxy)

    def apply_firewall(self, binary, proxy):
        self.gateway.output(str(binary), "firewall", "-c", proxy.config, "--interface", "port0",
                            "--source", addresses.GUEST_V4, "--apply")

    def audit(self, binary, *arguments, resolver="127.0.0.1", hosts="", prefix=(), **options):
        """From the guest, with a resolv.conf and a hosts file of its own."""
        (self._folder / "resolv.conf").write_text(f"nameserver {resolver}\n")
        (self._folder / "hosts").write_text(hosts)
        own_files = ["unshare", "--mount", "sh", "-c", WITH_OWN_FILES, self._folder]
        with self.guest.entered():
            return audit(binary, *arguments, prefix=[*own_files, *prefix], **options)
