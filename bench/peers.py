"""The programs under test. To add one, write a function that starts it and add a row to PEERS.

Each proxy must do the same work: terminate TLS, check the host, set the Authorization header, log
a line to a file, and encrypt again to an origin whose certificate it verifies.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .processes import Command, run, server
from .testbed import HOST, TOKEN, Testbed, dnsmasq_command

SUBJECT, CONTROL, AGAINST, TWO_WORKERS = "egressd", "control", "against", "two-workers"
OTHER_HOSTS = 88  # They bring the policy to 100 rules.


@dataclass(frozen=True)
class Proxy:
    pid: int
    port: int
    ca_file: Path
    tunnel: bool = False  # Reached through CONNECT.
    masks: bool = False
    share: float = 1  # Of the load. A slow peer gets less.
    transparent_port: int = 0
    dns_port: int = 0
    dns_log: Path = Path()
    binary: Path = Path()


def write_policy(bed: Testbed, home: Path, port: int, other_hosts: int = OTHER_HOSTS,
                 workers: int = 1) -> Path:
    """The first rules do not match, and nine of those are on the origin's own host."""
    hosts = [f"service-{number}.example" for number in range(other_hosts)] + [HOST] * 9
    rules = "".join(f'[[allow]]\nhost = "{host}"\npaths = ["/v{number}/*/items/**"]\n'
                    for number, host in enumerate(hosts))
    (home / "token").touch(mode=0o600)
    (home / "token").write_text(TOKEN)
    return bed.write(home, "egressd.toml", port=port, dns_port=port + 1,
                     transparent_port=port + 2, rules=rules, workers=workers)


@contextmanager
def egressd(bed: Testbed, home: Path, port: int, workers: int = 1) -> Iterator[Proxy]:
    command: Command = [bed.egressd, "serve", "-c", write_policy(bed, home, port, workers=workers)]
    # It listens before its proxy process exists, which a measure would then leave out.
    with server(command, home, bed.proxy_cpu, "127.0.0.1", port, "egressd: ready") as pid:
        yield Proxy(pid, port, home / "ca" / "ca.pem", tunnel=True, masks=True,
                    transparent_port=port + 2, dns_port=port + 1, dns_log=home / "decisions.jsonl",
                    binary=bed.egressd)


def other_egressd(bed: Testbed, home: Path, port: int) -> AbstractContextManager[Proxy]:
    assert bed.against
    return egressd(replace(bed, egressd=bed.against), home, port)


@contextmanager
def nginx(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    with bed.nginx("proxy.conf", home, bed.proxy_cpu, "127.0.0.1", port) as pid:
        yield Proxy(pid, port, bed.folder / "ca.pem")


@contextmanager
def peer_server(bed: Testbed, home: Path, port: int, command: Command) -> Iterator[Proxy]:
    settings = f"OPENSSL_CONF={bed.write(home, 'openssl.cnf')}"
    with server(["env", settings, *command], home, bed.proxy_cpu, "127.0.0.1", port) as pid:
        yield Proxy(pid, port, bed.folder / "ca.pem")


def haproxy(bed: Testbed, home: Path, port: int) -> AbstractContextManager[Proxy]:
    configuration = bed.write(home, "haproxy.cfg", port=port)
    return peer_server(bed, home, port, ["haproxy", "-db", "-f", configuration])


@contextmanager
def squid(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    # Its shared memory would outlive it in the machine's own folder.
    run(["mount", "-t", "tmpfs", "squid", "/dev/shm"])
    # As root it changes to a user that cannot read our files, and that may not exist here.
    command: Command = ["unshare", "--map-user=1", "--map-group=1",
                        "squid", "-N", "-d1", "-f", bed.write(home, "squid.conf", port=port)]
    with peer_server(bed, home, port, command) as proxy:
        yield replace(proxy, tunnel=True, share=0.3)


@contextmanager
def mitmproxy(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    bed.write(home, "mitmproxy.yaml", port=port).rename(home / "config.yaml")
    with peer_server(bed, home, port, ["mitmdump", "--set", f"confdir={home}"]) as proxy:
        yield replace(proxy, tunnel=True, share=0.05)


@contextmanager
def dnsmasq(bed: Testbed, home: Path, port: int) -> Iterator[Proxy]:
    command = [*dnsmasq_command(port), "--log-queries", "--log-facility=-"]
    with peer_server(bed, home, port, command) as proxy:
        yield replace(proxy, dns_port=port, dns_log=home / "output")


# Each may use its port and the next two.
PEERS: dict[str, Callable[[Testbed, Path, int], AbstractContextManager[Proxy]]] = {
    SUBJECT: egressd,
    CONTROL: egressd,
    AGAINST: other_egressd,
    TWO_WORKERS: partial(egressd, workers=2),
    "nginx": nginx,
    "haproxy": haproxy,
    "squid": squid,
    "mitmproxy": mitmproxy,
    "dnsmasq": dnsmasq,
}
