"""Measure egressd beside its peers. Exits 1 if a target is missed, 2 if nothing can be measured."""

import argparse
import os
import random
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .measures import MEASURES, Measure
from .peers import PEERS
from .report import Result, table
from .testbed import BenchError, Testbed

ROOT = Path(__file__).resolve().parents[1]
FIRST_PORT = 8001


def isolated() -> bool:
    marker = Path("/run/isolate/network")
    return marker.exists() and marker.read_text().strip() == os.readlink("/proc/self/ns/net")


def take(measure: Measure, bed: Testbed) -> Result:
    """Start every peer afresh, then sample each once per round, in a new order each time."""
    names = measure.peers
    samples: dict[str, list[float]] = {name: [] for name in names}
    with ExitStack() as stack:
        proxies = {}
        for port, name in enumerate(names, FIRST_PORT):
            proxies[name] = stack.enter_context(PEERS[name](bed, bed.new_home(), port))
        for _ in range(measure.rounds):
            for name in random.sample(names, len(names)):
                try:
                    samples[name].append(measure.sample(bed, proxies[name]))
                except BenchError as error:
                    raise BenchError(f"{name}: {error}") from error
    return Result(measure, samples)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    groups = {name: name.partition(".")[0] for name in MEASURES}
    parser.add_argument("--only", action="append", choices=dict.fromkeys(groups.values()),
                        help="repeatable")
    parser.add_argument("--egressd", type=Path, default=ROOT / "build" / "egressd",
                        metavar="FILE", help="the binary to measure (default: build/egressd)")
    arguments = parser.parse_args()
    if not isolated():
        raise BenchError("this runs only inside scripts/isolate; use ./dev bench")
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise BenchError("two CPUs are needed, one for the proxy and one for the load")

    results = []
    with tempfile.TemporaryDirectory(prefix="egressd-bench-") as folder:
        bed = Testbed(Path(folder), arguments.egressd.resolve(), ROOT / "build" / "egressd-load",
                      proxy_cpu=cpus[-1], load_cpu=cpus[0])
        with bed.origin():
            for name in MEASURES:
                if arguments.only and groups[name] not in arguments.only:
                    continue
                print(f"Measuring: {MEASURES[name].title}", file=sys.stderr)
                results.append(take(MEASURES[name], bed))
    print(table(results, list(PEERS)))
    return 0 if all(met for result in results for met in result.targets().values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as failure:
        print(f"bench: {failure}", file=sys.stderr)
        sys.exit(2)
