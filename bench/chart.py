"""The results as an SVG of bars. It has no background, and its colours suit light and dark."""

from html import escape
from statistics import median

from .peers import CONTROL, SUBJECT
from .results import Result, rounded

TEXT, OURS, THEIRS = "#787f87", "#2f81f7", "#8c959f"
COLUMNS, PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH, ROW = 2, 420, 85, 240, 20
LONGEST = 4  # Times egressd's bar. A longer one is cut, or the rest could not be told apart.


def bars(result: Result) -> dict[str, float]:
    return {peer: median(samples) for peer, samples in result.samples.items() if peer != CONTROL}


def panel(result: Result, left: int, top: int) -> list[str]:
    values = bars(result)
    full = min(max(values.values()), values[SUBJECT] * LONGEST)
    parts = [f'<g transform="translate({left} {top})">',
             f'<text y="{ROW}" font-weight="bold">{escape(result.figure.title)}</text>']
    for row, (peer, value) in enumerate(values.items(), 2):
        y, width = row * ROW, round(BAR_WIDTH * min(value / full, 1))
        parts += [
            f'<text y="{y}">{peer}</text>',
            f'<rect x="{NAME_WIDTH}" y="{y - 12}" width="{width}" height="14" '
            f'fill="{OURS if peer == SUBJECT else THEIRS}"/>',
            f'<text x="{NAME_WIDTH + width + 5}" y="{y}">'
            f'{"… " if value > full else ""}{rounded(value)}</text>',
        ]
    return [*parts, "</g>"]


def chart(results: list[Result]) -> str:
    """One panel for each figure that has a peer to compare with."""
    compared = [result for result in results if len(bars(result)) > 1]
    parts, top = [], 0
    for first in range(0, len(compared), COLUMNS):
        line = compared[first:first + COLUMNS]
        for column, result in enumerate(line):
            parts += panel(result, 10 + column * PANEL_WIDTH, top)
        top += (max(len(bars(result)) for result in line) + 2) * ROW
    width, height = COLUMNS * PANEL_WIDTH, top + 2 * ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="13" '
        f'fill="{TEXT}">',
        "<title>egressd beside its peers</title>",
        *parts,
        f'<text x="10" y="{top + ROW}">Shorter is better, except for DNS answers. '
        'A bar that ends in … is cut short.</text>',
        "</svg>\n",
    ])
