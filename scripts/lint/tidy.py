"""clang-tidy, over every translation unit that changed."""

import re
from collections.abc import Sequence
from pathlib import Path

from .batches import group, inclusions
from .sources import ROOT, Sources, complaints, output_of
from .units import BUILD, Unit, check_each, units_of

TOOL = "clang-tidy-19"


def configurations(unit: Unit) -> list[Path]:
    candidates = (ROOT / folder / ".clang-tidy" for folder in unit.source.parents)
    return [path for path in candidates if path.exists()]


def examine(units: Sequence[Unit]) -> list[str] | None:
    command = [TOOL, "--quiet", f"-p={BUILD}", *inclusions(units)]
    output = "".join(complaints(command, [units[0].source]))
    if len(units) > 1 and "clang-diagnostic-error" in output:
        return None
    if not output:
        return []
    diagnostics = re.sub(r"(?m)^\d+ warnings? .*generated\.\n", "", output)
    parts = re.split(r"(?m)^(?=\S+: error: )", diagnostics.replace(f"{ROOT}/", ""))
    return [part for part in parts if part] or [output]


def check(sources: Sources) -> list[str]:
    units = units_of(sources)
    # Left to itself, clang-tidy skips a broken configuration and passes.
    for path in {path for unit in units for path in configurations(unit)}:
        output_of([TOOL, "--verify-config", f"--config-file={path}"])
    return check_each(
        units, TOOL, lambda unit: [Path(__file__), *configurations(unit)], group, examine
    )
