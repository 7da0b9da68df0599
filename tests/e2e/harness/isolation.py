"""Proof that this process is inside scripts/isolate, checked before any test uses a network."""

import json
import os
import subprocess
from pathlib import Path

MARKER = Path("/run/isolate/network")


def is_inside():
    """Also after the tests have built hosts of their own, and on any of those."""
    return MARKER.is_file() and MARKER.read_text().strip() == os.readlink("/proc/1/ns/net")


def problem():
    """Says why this process may be able to reach a real network, or returns None."""
    if not MARKER.is_file() or MARKER.read_text().strip() != os.readlink("/proc/self/ns/net"):
        return "this is not an isolated network namespace"
    listing = subprocess.run(["ip", "-json", "link"], check=True, capture_output=True).stdout
    for link in json.loads(listing):
        # Some kernel modules put an idle tunnel device, such as sit0, into every namespace.
        idle_tunnel = link["link_type"] != "ether" and "UP" not in link["flags"]
        if link["link_type"] != "loopback" and not idle_tunnel:
            return f"the interface {link['ifname']} may lead outside"
    return None
