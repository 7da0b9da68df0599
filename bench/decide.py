"""The gate alone, under the benchmark's policy and under one of 10,000 hosts."""

import json

from .peers import Proxy, write_policy
from .processes import pinned, run
from .testbed import Testbed


def sample(bed: Testbed, proxy: Proxy) -> dict[str, float]:
    small = write_policy(bed, bed.new_home(), proxy.port)
    large = write_policy(bed, bed.new_home(), proxy.port, other_hosts=10_000)
    figures: dict[str, float] = json.loads(
        run(pinned(bed.proxy_cpu, [bed.programs / "egressd-decide", small, large])))
    return figures
