"""Run libFuzzer on each parser, starting from the corpus in tests/fuzz."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

SOURCE = Path("tests/fuzz")
BUILD = Path("build-fuzz")
ROW = "{:<10} {:>6} {:>11} {:>6} {:>9}  {}"


@dataclass(frozen=True)
class Outcome:
    target: str
    seconds: float
    log: Path
    passed: bool

    def row(self) -> str:
        text = self.log.read_text(errors="replace")

        def last(pattern: str) -> str:
            return str(["-", *re.findall(pattern, text)][-1])

        saved = last(r"Test unit written to (\S+)")
        finding = "none" if self.passed else f"{saved} (see {self.log})"
        return ROW.format(self.target, round(self.seconds), last(r"executed_units: (\d+)"),
                          last(r" cov: (\d+)"), last(r" ft: (\d+)"), finding)


def command_for(target: str) -> list[str | Path]:
    grown, findings = BUILD / "corpus" / target, BUILD / "findings" / target
    for folder in grown, findings:
        folder.mkdir(parents=True, exist_ok=True)
    dictionary = SOURCE / "dictionaries" / f"{target}.dict"
    # libFuzzer writes new inputs to the first folder only.
    return [BUILD / "egressd-fuzz", "-max_len=2048", "-timeout=20", "-print_final_stats=1",
            f"-artifact_prefix={findings}/",
            *([f"-dict={dictionary}"] if dictionary.exists() else []),
            grown, SOURCE / "corpus" / target]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: int) -> Outcome:
    """libFuzzer's own limit is by the clock, under which a busy machine would fuzz less."""
    log = BUILD / f"{target}.log"
    environment = {**os.environ, "EGRESSD_FUZZ_TARGET": target}
    used = 0.0
    with log.open("wb") as output, subprocess.Popen(
        command_for(target), env=environment, stdout=output, stderr=output
    ) as process:
        while process.poll() is None and (used := cpu_seconds(process.pid)) < seconds:
            time.sleep(0.2)
        process.send_signal(signal.SIGUSR1)  # It prints its figures, and exits with 0.
    return Outcome(target, used, log, process.returncode == 0)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exits as ./dev does for a usage error."""
        self.exit(os.EX_USAGE, f"{self.format_usage()}fuzz: {message}\n")


def main() -> int:
    known = sorted(folder.name for folder in (SOURCE / "corpus").iterdir())
    parser = Parser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(known))
    parser.add_argument("--seconds", type=int, default=300, metavar="N",
                        help="CPU time for each target (default: 300)")
    arguments = parser.parse_args()
    if unknown := [target for target in arguments.targets if target not in known]:
        parser.error(f"there is no target '{unknown[0]}'; choose from {', '.join(known)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")

    print(ROW.format("Target", "CPU s", "Runs", "Edges", "Features", "Finding"), flush=True)
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    passed = True
    with ThreadPoolExecutor(jobs) as pool:
        targets = dict.fromkeys(arguments.targets or known)
        for outcome in pool.map(lambda target: fuzz(target, arguments.seconds), targets):
            print(outcome.row(), flush=True)
            passed = passed and outcome.passed
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
