"""Running programs, and what the kernel counts for a process and its descendants."""

import os
import select
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

START_SECONDS = 60

Command = Sequence[str | Path]


class BenchError(Exception):
    """No figure could be taken."""


def run(command: Command) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise BenchError(result.stderr.strip() or f"{command[0]} ended with {result.returncode}")
    return result.stdout


def pinned(cpu: int, command: Command) -> Command:
    return ["taskset", "-c", str(cpu), *command]


def tree(root: int) -> list[int]:
    """The process and its descendants. A process that cannot be dumped still shows `stat`."""
    children = defaultdict(list)
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            parent = int(file.read_bytes().rpartition(b")")[2].split()[1])
            children[parent].append(int(file.parent.name))
    found = [root]
    for pid in found:
        found += children[pid]
    return found


def cpu_seconds(root: int) -> float:
    # The clock that clock_getcpuclockid(3) names.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in tree(root))


def peak_mebibytes(root: int) -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in tree(root))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def accepts_connections(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@contextmanager
def server(command: Command, home: Path, cpu: int, address: str, port: int,
           says: str = "") -> Iterator[int]:
    """Run a server on one CPU, and give its process id once it listens and has said `says`."""
    output = home / "output"
    with output.open("w") as file:
        process = subprocess.Popen(pinned(cpu, command), stdout=file, stderr=file, cwd=home,
                                   env={"PATH": os.environ["PATH"], "HOME": str(home)})
    try:
        deadline = time.monotonic() + START_SECONDS
        while says not in output.read_text() or not accepts_connections(address, port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"did not start: {' '.join(map(str, command))}\n"
                                 f"{output.read_text()}")
            time.sleep(0.02)
        yield process.pid
    finally:
        if process.returncode is None:
            for pid in tree(process.pid):
                with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as ended:
                    os.kill(pid, signal.SIGKILL)
                    select.select([ended], [], [], START_SECONDS)  # It may hold the port.
        process.wait()
