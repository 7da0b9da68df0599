"""Includes point one way between the source folders, and the lowest two do no I/O."""

import re
from pathlib import Path

from .sources import ROOT, Sources

# Each folder may include itself, these, and whatever these may include.
BELOW: dict[str, list[str]] = {
    "wire": [],
    "policy": ["wire"],
    "certs": ["policy"],
    "broker": ["policy"],
    "proxy": ["broker", "certs"],
    "sandbox": ["proxy"],
    "audit": ["policy"],
    "cli": ["sandbox", "audit"],
    "bench": ["cli"],
    "tests": ["cli"],
    "scripts": [],
}
WITHOUT_IO = ("wire", "policy")
IO_HEADER = re.compile(
    r"fstream|iostream|(unistd|fcntl|netdb|poll|ares)\.h"
    r"|boost/asio(/io_context|/ip/tcp|/ip/udp)?\.hpp"
)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(lower) for lower in BELOW[layer]))


def objection(path: Path, header: str, quoted: bool) -> str | None:
    folder, target = path.parts[0], header.split("/")[0]
    if ".." in header.split("/") or (quoted and target not in BELOW):
        return "include project headers by their path from the repository's root"
    if folder in WITHOUT_IO and IO_HEADER.fullmatch(header):
        return f"{folder}/ does no I/O; let the caller pass the bytes in"
    # A layer's unit tests are held to that layer.
    layer = path.parts[1] if folder == "tests" and path.parts[1] in BELOW else folder
    if target in BELOW and target not in reachable(layer) | {folder}:
        return f"{layer}/ may not depend on {target}/"
    return None


def check(sources: Sources) -> list[str]:
    findings = []
    for path in sources.cpp:
        if path.parts[0] not in BELOW:
            findings.append(f"{path}: its folder has no place in scripts/lint/layers.py")
            continue
        for number, line in enumerate((ROOT / path).read_text(errors="replace").split("\n"), 1):
            include = INCLUDE.match(line)
            if include and (reason := objection(path, include[2], include[1] == '"')):
                findings.append(f"{path}:{number}: {line.strip()}: {reason}")
    return findings
