"""The wall time of egressd's own commands."""

import subprocess
import time
from pathlib import Path

from .peers import Proxy
from .processes import BenchError, run
from .testbed import Testbed

PROBE_TIMEOUT = 0.9  # Seconds; the default.


def start_time(bed: Testbed, _: Proxy) -> dict[str, float]:
    start = time.perf_counter()
    run([bed.egressd, "run", "--use", "pypi", "--use", "github", "--", "true"])
    return {"ms": (time.perf_counter() - start) * 1e3}


def audit_time(bed: Testbed, _: Proxy) -> dict[str, float]:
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
    return {"timeouts": max(seconds) / PROBE_TIMEOUT}
