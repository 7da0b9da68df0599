"""From samples to medians, verdicts and a Markdown table."""

from dataclasses import dataclass
from statistics import median

from .measures import Measure
from .peers import BASELINE, CONTROL, SUBJECT

CONTROL_TOLERANCE = 0.05


@dataclass(frozen=True)
class Result:
    measure: Measure
    samples: dict[str, list[float]]  # For each peer, one sample per round.

    def ratio(self, peer: str) -> float:
        rounds = zip(self.samples[peer], self.samples[BASELINE], strict=True)
        return median(sample / baseline for sample, baseline in rounds)

    def targets(self) -> dict[str, bool]:
        """Each target in words, and whether it was met."""
        targets = {}
        if (ratio := self.measure.ratio_at_most) is not None:
            targets[f"at most {ratio}x"] = self.ratio(SUBJECT) <= ratio
        if (value := self.measure.value_under) is not None:
            targets[f"under {value}"] = median(self.samples[SUBJECT]) < value
        return targets

    def noisy(self) -> bool:
        return CONTROL in self.samples and abs(self.ratio(CONTROL) - 1) > CONTROL_TOLERANCE

    def cell(self, peer: str) -> str:
        if peer not in self.samples:
            return ""
        if peer == CONTROL:
            return f"{self.ratio(peer):.2f}x"
        value = median(self.samples[peer])
        text = f"{value:.3g}" if value < 100 else f"{value:.0f}"
        has_ratio = peer != BASELINE and BASELINE in self.samples
        return f"{text} ({self.ratio(peer):.2f}x)" if has_ratio else text


def table(results: list[Result], peers: list[str]) -> str:
    rows = [["Measure", *peers, "Target"]]
    for result in results:
        targets = result.targets().items()
        verdicts = (f"{text}: {'met' if met else 'MISSED'}" for text, met in targets)
        rows.append([result.measure.title, *map(result.cell, peers), "; ".join(verdicts)])
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    lines += [
        f"\n{result.measure.title}: the control is far from 1.00x. Run again on a quiet machine."
        for result in results if result.noisy()
    ]
    return "\n".join(lines)
