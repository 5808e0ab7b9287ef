"""What a chart of the condition record shows and says, on a valve's page and on paper alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pipeline.jobs.maintenance.turnaround_record import DAY, is_past
from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.condition.record import ConditionRow

LEAST_AHEAD = timedelta(days=60)  # of a projection that is shown, or as long as the record
LONGEST_JOINED = timedelta(days=3)
MEANINGS = {
    "capacity": "{} than at its baseline, for the same opening",
    "offset": "position less command, in {}",
    "friction": "{} lost at a reversal",
    "leak": "flow while shut, in {}",
}
Point = tuple[datetime, float]


@dataclass(frozen=True)
class Chart:
    """One quantity of one valve."""

    runs: list[list[ConditionRow]]  # of days that are joined by a line

    @property
    def last(self) -> ConditionRow:
        return self.runs[-1][-1]

    @property
    def title(self) -> str:
        return self.last.quantity.replace("-", " ").capitalize()

    @property
    def unit(self) -> str:
        return MEANINGS.get(self.last.quantity, "{}").format(QUANTITIES[self.last.quantity].unit)

    @property
    def limits(self) -> list[float]:
        """Those that it has, the nearer first."""
        if math.isinf(limit := self.last.limit):
            return []
        near = math.copysign(limit, self.last.value)
        return [near, -near] if QUANTITIES[self.last.quantity].signed else [limit]

    @property
    def caption(self) -> str:
        last = self.last
        figure = f"{last.value:z.1f} on {last.time:%Y-%m-%d}"
        if not self.limits:
            return figure
        if is_past(last):
            return f"{figure}, past its limit of {self.limits[0]:.3g}"
        if not last.limit_at:
            return f"{figure}, within its limit of {'±' * len(self.limits[1:])}{last.limit:.3g}"
        return (
            f"{figure}, at its limit of {self.limits[0]:.3g} about {last.limit_at:%Y-%m-%d}"
            f" (90%: {last.limit_earliest:%Y-%m-%d} to {last.limit_latest:%Y-%m-%d})"
        )

    @property
    def projection(self) -> list[Point]:
        return self._towards(self.last.limit_at)

    @property
    def fan(self) -> list[Point]:
        """The outline of the projection's 90% interval."""
        return self._towards(self.last.limit_earliest, self.last.limit_latest)

    def _towards(self, *dates: datetime | None) -> list[Point]:
        ends = [(noon(date), self.limits[0]) for date in dates if date]
        return [(noon(self.last.time), self.last.value), *ends] if ends else []


def charts_of(rows: Sequence[ConditionRow], repairs: Sequence[datetime]) -> list[Chart]:
    """Give those that are past or heading for a limit first. Each quantity's rows are in order."""
    runs: dict[str, list[list[ConditionRow]]] = {name: [] for name in QUANTITIES}
    for row in rows:
        own = runs[row.quantity]
        if not own or row.time - own[-1][-1].time > LONGEST_JOINED:
            own.append([])
        if any(row.time < time for time in repairs):  # which ends its projection
            row = replace(row, limit_at=None, limit_earliest=None, limit_latest=None)
        own[-1].append(row)
    charts = (Chart(own) for own in runs.values() if own)
    return sorted(charts, key=lambda one: (not is_past(one.last), not one.last.limit_at))


def span_of(charts: Sequence[Chart], repairs: Sequence[datetime]) -> tuple[datetime, datetime]:
    """Give the first and last day to show: the record's, and what is not far ahead of it."""
    start, today = min(one.runs[0][0].time for one in charts), max(one.last.time for one in charts)
    farthest = today + max(today - start, LEAST_AHEAD)
    due = [date for one in charts for date in (one.last.limit_at, one.last.limit_latest) if date]
    near = [time for time in (*due, *repairs) if time <= farthest]
    beyond = any(one.last.limit_at and one.last.limit_at > farthest for one in charts)
    return start, farthest if beyond else max([today, *near])


def noon(day: datetime) -> datetime:
    return day + DAY / 2
