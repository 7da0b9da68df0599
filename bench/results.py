"""From samples to medians, ratios and verdicts."""

import operator
from dataclasses import dataclass
from statistics import median, quantiles

from .measures import Figure, Target
from .peers import CONTROL, SUBJECT

CONTROL_TOLERANCE = 0.05
RELATIONS = {"under": operator.lt, "at most": operator.le, "at least": operator.ge}


def spread(values: list[float]) -> float:
    """Half the distance between the quartiles of two or more values."""
    lower, _, upper = quantiles(values, method="inclusive")
    return (upper - lower) / 2


def rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


@dataclass(frozen=True)
class Result:
    figure: Figure
    samples: dict[str, list[float]]  # For each peer, one sample per round.

    def ratios(self, peer: str) -> list[float]:
        """egressd's sample over the peer's, round by round."""
        rounds = zip(self.samples[SUBJECT], self.samples[peer], strict=True)
        return [ours / theirs for ours, theirs in rounds]

    def meets(self, target: Target) -> bool | None:
        """None if the target's peer was left out."""
        if target.peer and target.peer not in self.samples:
            return None
        values = self.ratios(target.peer) if target.peer else self.samples[SUBJECT]
        return bool(RELATIONS[target.relation](median(values), target.bound))

    def missed(self) -> bool:
        return any(self.meets(target) is False for target in self.figure.targets)

    def noisy(self) -> bool:
        return CONTROL in self.samples and abs(median(self.ratios(CONTROL)) - 1) > CONTROL_TOLERANCE
