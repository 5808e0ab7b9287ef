"""Everything that is learned about one valve."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.clock import as_datetime
from pipeline.method.condition.quantities import QUANTITIES, Measure
from pipeline.method.condition.record import bound_of, is_indirect
from pipeline.method.models.relation import Relation
from pipeline.method.relations import kind_of
from pipeline.method.signals.layout import Layout
from pipeline.method.tests import rate
from pipeline.method.tests.bounds import Bounds, Tolerated
from pipeline.method.tests.settings import Setting, settings_of
from pipeline.method.witnesses.panel import Panel

CLEARLY = 1.3  # bounds: an offset at its bound passes it only when the valve's wander helps


class Sensitivity(NamedTuple):
    text: str
    weak: bool  # a fault past its limit could hide


@dataclass(frozen=True)
class Validation:
    """Mean absolute errors, in the target's units."""

    errors: dict[str, float] = field(default_factory=dict)  # cross-validated, by family
    chosen: str = "trend"
    final_error: float = 0.0  # on the last block, which took no part in the choice
    pruned: tuple[str, ...] = ()
    histogram: tuple[tuple[float, int], ...] = ()  # of the out-of-fold residuals: centre, count


@dataclass(frozen=True, slots=True)
class Watch:
    """A relation with the bounds on its residual."""

    relation: Relation
    bounds: Bounds
    validation: Validation = Validation()
    tolerated: Tolerated = field(default_factory=Tolerated)


@dataclass(frozen=True)
class LeftOut:
    start: int
    end: int
    reason: str
    suspect: bool = False  # it looked like a fault
    step: float = 0.0  # if it ends at a step in the flow, that step as a share


def step_in_words(step: float, time: int) -> str:
    return (
        f"its flow at the same opening stepped {'up' if step > 0 else 'down'} by "
        f"{abs(step):.0%} on {as_datetime(time):%Y-%m-%d %H:%M}; it learned from what followed"
    )


@dataclass(frozen=True, slots=True)
class ValveModel:
    layout: Layout
    watches: tuple[Watch, ...]
    start: int  # of the history
    end: int
    samples: int  # that were learned from
    left_out: tuple[LeftOut, ...] = ()
    family: str | None = None  # if the user forced one
    false_alarms: str = rate.DEFAULT
    measures: tuple[Measure, ...] = ()  # of its condition; a capacity comes first
    panel: Panel | None = None  # of its witnesses

    @property
    def valve(self) -> str:
        return self.layout.valve

    @property
    def supported_rate(self) -> str:
        """The lowest rate of false alarms that the history can show without extrapolation."""
        return rate.rate_of(self.span)

    @property
    def span(self) -> int:
        """The time that it learned from."""
        return max(watch.bounds.span for watch in self.watches)

    @property
    def is_complete(self) -> bool:
        """Say whether it has all that today's `fit` would learn, and needs no refit."""
        learned = all(kind_of(one.relation).is_complete(one.relation) for one in self.watches)
        return learned and any(tag.longest_line for tag in self.layout.tags)

    def watched(self) -> list[Setting]:
        watches = [(watch.relation, watch.bounds, watch.tolerated) for watch in self.watches]
        return settings_of(self.layout, watches, rate.interval_of(self.false_alarms))

    def limit_of(self, watch: Watch) -> float | None:
        """The offset, in its target's units, at which a relation's fault must be acted on."""
        stick = kind_of(watch.relation).yardstick(self.layout, watch.relation)
        return stick and stick.percent * stick.limit

    def sensitivity(self) -> Sensitivity:
        """Give the smallest lasting faults that would be noticed, in the plant's terms."""
        found, weak = [], False
        settings = self.watched()
        slow = [bound_of(one, settings) for one in self.measures if is_indirect(one, settings)]
        for setting in settings:
            relation, tolerated = setting.relation, setting.tolerated
            stick = kind_of(relation).yardstick(self.layout, relation)
            if stick and stick.percent:
                least = CLEARLY * setting.least_offset
                if setting.policy.indirect:
                    least = 100 * -math.expm1(-CLEARLY * slow.pop() / 100) * stick.percent
                least += max(tolerated.below, tolerated.above)
                # A controller answers a fault by going where a slope that was guessed is in doubt.
                least /= 1.0 if relation.trend.measured else relation.trend.response[0]
                percent = math.ceil(2 * least / stick.percent) / 2
                size = f"{percent:.{0 if percent > 10 else 1}f}".removesuffix(".0")
                if percent < 100:
                    found.append(stick.words.format(size))
                weak |= percent > stick.limit
            elif words := kind_of(relation).notices(setting.policy):
                found.append(words)
        for bound in slow:
            percent = math.ceil(100 * -math.expm1(-CLEARLY * bound / 100))
            found.append(f"{percent}% less capacity within days")
            weak |= percent > QUANTITIES["capacity"].limit
        measured = bool(slow) or any(self.limit_of(watch) for watch in self.watches)
        text = "would notice " + (", ".join(dict.fromkeys(found)) or "only a gross change")
        return Sensitivity(text, weak or not (measured or self.layout.action.on_off))
