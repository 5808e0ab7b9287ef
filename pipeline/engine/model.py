"""Everything that is learned about one valve."""

import math
from dataclasses import dataclass, field

from pipeline.align.layout import ABSENT, Layout
from pipeline.detection import rate
from pipeline.detection.bounds import Bounds
from pipeline.detection.detector import ROUGHNESS, Watched
from pipeline.diagnosis.norms import Norms
from pipeline.models.relation import Relation


@dataclass(frozen=True)
class Validation:
    """Mean absolute errors, in the target's units."""

    errors: dict[str, float] = field(default_factory=dict)  # cross-validated, by family
    chosen: str = "trend"
    final_error: float = 0.0  # on the last block, which took no part in the choice
    pruned: tuple[str, ...] = ()
    histogram: tuple[tuple[float, int], ...] = ()  # of the out-of-fold residuals: centre, count


@dataclass(frozen=True)
class Watch:
    """A relation with the bounds on its residual."""

    relation: Relation
    bounds: Bounds
    validation: Validation = Validation()


@dataclass(frozen=True)
class LeftOut:
    start: int
    end: int
    reason: str


@dataclass(frozen=True)
class ValveModel:
    layout: Layout
    watches: tuple[Watch, ...]
    start: int  # of the history
    end: int
    samples: int  # that were learned from
    left_out: tuple[LeftOut, ...] = ()
    family: str | None = None  # if the user forced one
    false_alarms: str = rate.DEFAULT
    stiction: str = "unknown"  # whether it already stuck in its history: yes, no or unknown
    norms: Norms = field(default_factory=Norms)

    @property
    def valve(self) -> str:
        return self.layout.valve

    @property
    def supported_rate(self) -> str:
        """The lowest rate of false alarms that the history can show without extrapolation."""
        return rate.rate_of(min(watch.bounds.span for watch in self.watches))

    def watched(self) -> list[Watched]:
        """Share the valve's false alarms equally among its relations."""
        interval = rate.interval_of(self.false_alarms)
        # A relation's means rise together, and so do its spreads.
        # A group that stays far under its floors needs no share.
        shares = sum(
            any(tail and tail.learned(interval) > 0.7 * tail.bound(interval) for tail in group)
            for watch in self.watches
            for group in (watch.bounds.tails[:ROUGHNESS], watch.bounds.tails[ROUGHNESS:])
        )
        return [
            Watched(
                watch.relation,
                watch.bounds,
                [
                    tail.bound(max(shares, 1) * interval) if tail else math.inf
                    for tail in watch.bounds.tails
                ],
                self.layout.period,
                interval,
                commanded=watch.relation.trend.driver == self.layout.slot("command") != ABSENT,
            )
            for watch in self.watches
        ]
