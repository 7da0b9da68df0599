"""What is measured. To add a measure, write a function that takes one sample and add a row."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import sandboxes
from .peers import BASELINE, CONTROL, SUBJECT, Proxy
from .testbed import BODY_BYTES, HOST, KIB, MIB, BenchError, Testbed, run

PROBE_TIMEOUT = 0.9  # Seconds; the default.


@dataclass(frozen=True)
class Measure:
    title: str
    sample: Callable[[Testbed, Proxy], float]
    rounds: int
    ratio_at_most: float | None = None  # The target, as a multiple of the baseline.
    value_under: float | None = None  # The target, in the measure's own unit.
    peers: tuple[str, ...] = (SUBJECT, BASELINE, CONTROL)


@dataclass(frozen=True)
class Load:
    requests: int
    bytes: int
    seconds: float
    cpu_seconds: float


def load(bed: Testbed, proxy: Proxy, body: str, options: str) -> Load:
    return Load(**json.loads(run([
        "taskset", "-c", str(bed.load_cpu), bed.generator, "--port", str(proxy.port),
        "--ca", proxy.ca_file, "--host", HOST, "--path", f"/files/{body}",
        "--body-bytes", str(BODY_BYTES[body]), "--cpu-of", *map(str, proxy.pids),
        *(["--tunnel"] if proxy.tunnel else []), *options.split(),
    ])))


def cpu_per_request(bed: Testbed, proxy: Proxy) -> float:
    result = load(bed, proxy, "small", "--connections 16 --warm-up 10 --requests 300")
    return result.cpu_seconds / result.requests * 1e6


def cpu_per_connection(bed: Testbed, proxy: Proxy) -> float:
    result = load(bed, proxy, "small", "--connections 4 --warm-up 1 --requests 25 --reconnect")
    return result.cpu_seconds / result.requests * 1e6


def cpu_per_gigabyte(bed: Testbed, proxy: Proxy) -> float:
    result = load(bed, proxy, "bulk", "--connections 2 --requests 2")
    return result.cpu_seconds / result.bytes * 1e9


def peak_memory(bed: Testbed, proxy: Proxy) -> float:
    load(bed, proxy, "huge", f"--read-rate {200 * MIB} --timeout 180")
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in proxy.pids)
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * KIB / MIB


def start_time(bed: Testbed, _: Proxy) -> float:
    start = time.perf_counter()
    run([bed.egressd, "run", "--use", "pypi", "--use", "github", "--", "true"])
    return (time.perf_counter() - start) * 1e3


def audit_time(bed: Testbed, _: Proxy) -> float:
    """The slower of a guest with a proxy variable and one without, set-up included."""
    resolv_conf = bed.new_home() / "resolv.conf"
    resolv_conf.write_text("nameserver 10.0.2.1\n")
    script = Path(__file__).parent / "configs" / "dropped.sh"
    seconds = []
    guests: list[list[str]] = [[], ["https_proxy=http://10.0.2.1:3128"]]
    for variables in guests:
        start = time.perf_counter()
        result = subprocess.run(
            ["unshare", "--net", "--mount", "sh", script, resolv_conf, "env", *variables,
             bed.egressd, "audit", "--json", "--timeout", f"{PROBE_TIMEOUT}s"],
            capture_output=True, text=True)
        seconds.append(time.perf_counter() - start)
        if '"dropped_timeout"' not in result.stdout:
            raise BenchError(f"the audit met no firewall: {result.stderr.strip()}")
    return max(seconds) / PROBE_TIMEOUT


MEASURES = {
    "request": Measure("CPU µs per 1 KiB request", cpu_per_request, rounds=21, ratio_at_most=1.1),
    "connection": Measure("CPU µs per new connection", cpu_per_connection, rounds=11),
    "bulk": Measure("CPU s per GB", cpu_per_gigabyte, rounds=15),
    "memory": Measure("Peak MiB, 2 GiB to a slow reader", peak_memory, rounds=1, value_under=64,
                      peers=(SUBJECT, BASELINE)),
    "start": Measure("ms for `run -- true`", start_time, rounds=41, value_under=50,
                     peers=(SUBJECT,)),
    "audit": Measure("Probe timeouts for a full audit, all dropped", audit_time, rounds=3,
                     value_under=3, peers=(SUBJECT,)),
    "sandboxes.load": Measure("CPU s to load 1,000 sandboxes", sandboxes.figure("load_seconds"),
                              rounds=3, value_under=2, peers=(SUBJECT,)),
    "sandboxes.one": Measure("CPU ns per decision, one sandbox", sandboxes.figure("one_ns"),
                             rounds=3, peers=(SUBJECT,)),
    "sandboxes.every": Measure("Times that, over 1,000 sandboxes and all their rules",
                               sandboxes.figure("every_rule_ratio"), rounds=3, value_under=1.5,
                               peers=(SUBJECT,)),
    "sandboxes.few": Measure("Times that, over 1,000 sandboxes and one rule of each",
                             sandboxes.figure("one_rule_ratio"), rounds=3, peers=(SUBJECT,)),
    "sandboxes.last": Measure("Times that, over the rules of one sandbox of 1,000",
                              sandboxes.figure("one_sandbox_ratio"), rounds=3, value_under=1.5,
                              peers=(SUBJECT,)),
    "sandboxes.ready": Measure("CPU s until `serve` is ready with them",
                               sandboxes.figure("ready_seconds"), rounds=3, peers=(SUBJECT,)),
    "sandboxes.memory": Measure("Peak MiB with them, after a scrape",
                                sandboxes.figure("peak_mib"), rounds=3, peers=(SUBJECT,)),
    "sandboxes.scrape": Measure("CPU ms per scrape of their metrics",
                                sandboxes.figure("scrape_ms"), rounds=3, peers=(SUBJECT,)),
}
