"""The proxies under test. To add one, write a function that starts it and add a row to PEERS.

Each must do the same work: terminate TLS, check the host, set the Authorization header, log a
line to a file, and encrypt again to an origin whose certificate it verifies.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .testbed import HOST, TOKEN, Testbed

SUBJECT, BASELINE, CONTROL = "egressd", "nginx", "nginx (control)"


@dataclass(frozen=True)
class Proxy:
    pids: list[int]
    port: int
    ca_file: Path
    tunnel: bool  # Reached through CONNECT.


def filler_rules() -> str:
    """98 rules that do not match, nine of them on the origin's own host."""
    hosts = [f"service-{number}.example" for number in range(89)] + [HOST] * 9
    return "".join(
        f'[[allow]]\nhost = "{host}"\npaths = ["/v{number}/*/items/**"]\n'
        for number, host in enumerate(hosts)
    )


@contextmanager
def egressd(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    (home / "token").touch(mode=0o600)
    (home / "token").write_text(TOKEN)
    (home / "egressd.toml").write_text(bed.render("egressd.toml", port=port, rules=filler_rules()))
    command: list[str | Path] = [bed.egressd, "serve", "-c", home / "egressd.toml"]
    with bed.server(command, home, bed.proxy_cpu, "127.0.0.1", port) as pid:
        yield Proxy([pid], port, home / "ca" / "ca.pem", tunnel=True)


@contextmanager
def nginx(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    with bed.nginx("proxy.conf", home, bed.proxy_cpu, "127.0.0.1", port) as pid:
        yield Proxy([pid], port, bed.folder / "ca.pem", tunnel=False)


PEERS: dict[str, Callable[[Testbed, Path, int], AbstractContextManager[Proxy]]] = {
    SUBJECT: egressd,
    BASELINE: nginx,
    CONTROL: nginx,
}
