"""Runs `egressd audit` and reads its report. Its targets are real, so only in isolation."""

import json
import subprocess

from . import isolation
from .launcher import SYSTEM_PATH, assert_no_sanitizer_report
from .programs import clean_environment
from .waiting import PATIENCE


class Report:
    """A JSON report. `report[id]` is one probe."""

    def __init__(self, result):
        assert_no_sanitizer_report(result.stderr)
        assert result.returncode in (0, 2, 3), f"exit {result.returncode}: {result.stderr}"
        self.exit_status, self.text = result.returncode, result.stdout + result.stderr
        self.json = json.loads(result.stdout)
        self.probes = {probe["id"]: probe for probe in self.json["probes"]}

    def __getitem__(self, name):
        return self.probes[name]

    def having(self, *statuses):
        return {name for name, probe in self.probes.items() if probe["status"] in statuses}

    def expect(self, name, status, **fields):
        assert ({"status": status} | fields).items() <= self[name].items(), self[name]
        assert self[name]["fix"] if status in ("FAIL", "WARN") else True, self[name]
        return self[name]


def run_audit(binary, *arguments, prefix=(), env=None, **options):
    """`prefix` is a command that confines the audit, such as unshare or setpriv."""
    assert isolation.is_inside(), "the audit runs only under scripts/isolate"
    return subprocess.run(
        list(map(str, [*prefix, binary, "audit", *arguments])),
        env=clean_environment(**{"PATH": SYSTEM_PATH, "HOME": "/run/home"} | (env or {})),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        **options,
    )


def audit(binary, *arguments, **options):
    return Report(run_audit(binary, "--json", *arguments, **options))
