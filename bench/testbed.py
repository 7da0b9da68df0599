"""The scratch folder, the certificates, and the processes that a run starts."""

import base64
import os
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

HOST = "origin.example"
ORIGIN_ADDRESS = "127.0.0.2"
TOKEN = "bench-dummy-token-5f0c2a9e71d4b8360c1e"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
BODY_BYTES = {"small": KIB, "bulk": 32 * MIB, "huge": 2 * GIB}
START_SECONDS = 10


class BenchError(Exception):
    """No figure could be taken."""


def run(command: Sequence[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise BenchError(result.stderr.strip() or f"{command[0]} ended with {result.returncode}")
    return result.stdout


def accepts_connections(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@dataclass(frozen=True)
class Testbed:
    folder: Path
    egressd: Path
    generator: Path
    proxy_cpu: int
    load_cpu: int  # The generator and the origin share it.

    def new_home(self) -> Path:
        """An empty folder for one server's files."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def render(self, template: str, **values: object) -> str:
        """A file of bench/configs, with its @{NAME} marks filled in."""
        class Marks(Template):
            delimiter = "@"

        return Marks((Path(__file__).parent / "configs" / template).read_text()).substitute(
            values, folder=self.folder, host=HOST, origin=ORIGIN_ADDRESS, token=TOKEN)

    @contextmanager
    def server(self, command: Sequence[str | Path], home: Path, cpu: int, address: str,
               port: int) -> Iterator[int]:
        """Run a server on one CPU, and give its process id once it listens."""
        output = home / "output"
        with output.open("w") as file:
            process = subprocess.Popen(["taskset", "-c", str(cpu), *command], stdout=file,
                                       stderr=file, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})
        try:
            deadline = time.monotonic() + START_SECONDS
            while not accepts_connections(address, port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{command[0]} did not start:\n{output.read_text()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def nginx(self, template: str, home: Path, cpu: int, address: str, port: int) -> Iterator[int]:
        configuration = home / "nginx.conf"
        configuration.write_text(self.render("nginx.conf", body=self.render(template, port=port)))
        command: list[str | Path] = ["nginx", "-p", home, "-c", configuration]
        with self.server(command, home, cpu, address, port) as pid:
            yield pid

    @contextmanager
    def origin(self) -> Iterator[None]:
        self.make_certificates()
        self.make_bodies()
        # A real name server, because a line in /etc/hosts has no lifetime for a proxy to cache.
        dnsmasq = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                   f"--local=/{HOST}/", f"--host-record={HOST},{ORIGIN_ADDRESS},300"]
        with (
            self.server(dnsmasq, self.new_home(), self.load_cpu, "127.0.0.1", 53),
            self.nginx("origin.conf", self.new_home(), self.load_cpu, ORIGIN_ADDRESS, 443),
        ):
            yield

    def make_certificates(self) -> None:
        new = ["openssl", "req", "-x509", "-days", "1", "-noenc", "-newkey", "ec",
               "-pkeyopt", "ec_paramgen_curve:P-256"]
        ca, leaf = self.folder / "ca", self.folder / "leaf"
        run([*new, "-subj", "/CN=Benchmark CA", "-keyout", f"{ca}.key", "-out", f"{ca}.pem"])
        run([*new, "-subj", f"/CN={HOST}", "-keyout", f"{leaf}.key", "-out", f"{leaf}.pem",
             "-CA", f"{ca}.pem", "-CAkey", f"{ca}.key", "-addext", f"subjectAltName=DNS:{HOST}",
             "-addext", "basicConstraints=CA:FALSE"])

    def make_bodies(self) -> None:
        files = self.folder / "www" / "files"
        files.mkdir(parents=True)
        # Text, not zeros, which would flatter the search for the secret in replies.
        text = base64.b64encode(random.Random(0).randbytes(BODY_BYTES["bulk"]))
        for name, size in BODY_BYTES.items():
            with open(files / name, "wb") as file:
                file.write(text[:size])
                file.truncate(size)  # Most of the huge one is a hole, which takes no disk.
