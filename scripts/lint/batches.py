"""Groups of units that can be read as one.

Nearly all of clang-tidy's time goes on the libraries' headers, which a group reads only once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from .sources import ROOT
from .units import Unit

LARGEST = 12
ANONYMOUS = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# The first name on an unindented line that a declaration's punctuation follows.
DECLARED = re.compile(
    r"^(?!TEST|template)[\w\[].*?(?<![\w:])(\w+)(?:\(| =| ?\{| final| : |;)", re.MULTILINE
)


@dataclass
class Batch:
    units: list[Unit] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def private_names(unit: Unit) -> set[str]:
    """A guess. If it misses a clash, the group does not compile, and is then split."""
    blocks = ANONYMOUS.findall((ROOT / unit.source).read_text())
    return {name for block in blocks for name in DECLARED.findall(block)}


def group(units: Sequence[Unit]) -> list[list[Unit]]:
    """The units of a group have the same flags, and no private name in common."""
    by_kind: dict[tuple[str, str], list[Batch]] = {}
    for unit in sorted(units, key=lambda unit: unit.source):
        flags = unit.command.partition(" -o ")[0]
        batches = by_kind.setdefault((unit.source.parts[0], flags), [])
        names = private_names(unit) | ({"main"} if unit.source.name == "main.cpp" else set())
        fitting = (one for one in batches if len(one.units) < LARGEST and not one.names & names)
        if (batch := next(fitting, None)) is None:
            batches.append(batch := Batch())
        batch.units.append(unit)
        batch.names |= names
    return [batch.units for batches in by_kind.values() for batch in batches]


def inclusions(units: Sequence[Unit]) -> list[str]:
    """The arguments that make a tool read the other units before the first."""
    return [f"--extra-arg=-include{ROOT / unit.source}" for unit in units[1:]]
