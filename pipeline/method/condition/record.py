"""Keeps each valve's last days, and says from them how worn it is. All that is slow reads this."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from pipeline.clock import DAY, as_datetime
from pipeline.compiled import Array, Rows, offsets
from pipeline.method.condition.day import header_change, take_day
from pipeline.method.condition.neighbours import has_neighbours, unshared
from pipeline.method.condition.quantities import (
    QUANTITIES,
    Measure,
    Reading,
    as_log,
    limit_of,
    per_unit,
)
from pipeline.method.condition.track import Track, extend, weigh
from pipeline.method.judge.valve import Judge
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import STEM
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests import rate
from pipeline.method.tests.settings import Setting
from pipeline.method.witnesses.panel import Panel, agreed

WANDERS = 3.0  # times its wander, which a sound valve's figure does not stay past for days
LEAST_INDIRECT = 8.0  # % of the flow: 17% of the pressure drop, which a steady header keeps within
STEEPER = 1.0  # at half its travel, an equal-percentage trim is twice as steep as a linear one
LEAST_WITNESSED = 6.0  # % of the opening: two instruments that are each good to 3%


@dataclass(frozen=True)
class ConditionRow:
    time: datetime  # the day's start
    valve: str
    quantity: str
    value: float
    low: float  # a 90% interval
    high: float
    limit_at: datetime | None = None  # as projected on that day
    limit_earliest: datetime | None = None
    limit_latest: datetime | None = None
    limit: float = math.inf
    odd_witness: str | None = None  # a tag that the valve's other witnesses contradicted that day
    # Of a capacity from witnesses alone: the day's mean, and what they called for, in % of travel.
    opening: float | None = None
    predicted_opening: float | None = None


class Watched(NamedTuple):
    """What the record needs of a valve's model."""

    settings: list[Setting]
    measures: Sequence[Measure]
    panel: Panel | None = None


class Record:
    def __init__(
        self, valves: Sequence[Watched], measures: Iterable[int], groups: Array, judge: Judge
    ) -> None:
        """`measures` counts each valve's, so that no valve need be looked at yet."""
        self._valves, self._groups, self._judge = valves, groups, judge
        self.first = offsets(measures)
        self.tracks = Track.zeros(self.first[-1])
        self.tracks["values"] = np.nan

    def of_valve(self, valve: int) -> Rows[Track]:
        return self.tracks[self.first[valve] : self.first[valve + 1]]

    def worn(self, valve: int) -> list[tuple[Measure, Track]]:
        """List the quantities that have changed for good."""
        tracks = self.of_valve(valve)
        return [
            (self._valves[valve].measures[n], tracks[n])
            for n in np.flatnonzero(tracks["worn"]).tolist()
        ]

    def forgive(self, valve: int) -> None:
        """Drop the evidence against relations whose faults have plainly ended."""
        ended = self._judge.of_valve(valve)["ended"]
        if ended.any():
            for number, measure in enumerate(self._valves[valve].measures):
                if measure.relation != ABSENT and ended[measure.relation]:
                    track = self.tracks[self.first[valve] + number]
                    track.evidence, track.worn = 0.0, False
            ended[:] = False

    def close_day(self, cohort: Array, closing: Array, day: int) -> list[ConditionRow]:
        """End the day of the valves that are marked as `closing`, among those of a cohort."""
        days, rows = {}, []
        changes, headers = np.full((2, len(cohort)), np.nan)
        for place in np.flatnonzero(closing).tolist():
            valve = int(cohort[place])
            settings, measures, panel = self._valves[valve]
            self.forgive(valve)
            headers[place] = header_change(self._judge, valve, settings)
            days[place] = take_day(self._judge, valve, settings, measures)
            if measures and is_indirect(measures[0], settings):
                if panel and panel.needed:
                    hours = self._judge.hours.means(valve, (day + 1) * DAY)
                    days[place][0] = panel.by_opening(hours, days[place][0])
                changes[place] = as_log(days[place][0].beyond_doubt)
        left, by_pressures = (unshared(changes, self._groups[cohort], by) for by in (None, headers))
        explained = changes - np.where(abs(by_pressures) < abs(left), by_pressures, left)

        for place, readings in days.items():
            valve = int(cohort[place])
            for number, reading in enumerate(readings):
                odd = None
                if number == 0:
                    alone = not has_neighbours(changes, self._groups[cohort], place)
                    reading, odd = self._witnessed(valve, reading, explained[place], alone, day)
                if math.isfinite(reading.value):
                    row = replace(self._add(valve, number, reading, day), odd_witness=odd)
                    rows.append(row if number else self._with_openings(valve, row, day))
        return rows

    def _with_openings(self, valve: int, row: ConditionRow, day: int) -> ConditionRow:
        panel = self._valves[valve].panel
        if not panel or not panel.views or panel.of_flow:
            return row
        both = panel.openings(self._judge.hours.means(valve, (day + 1) * DAY))
        return replace(row, opening=both[0], predicted_opening=both[1]) if both else row

    def _witnessed(
        self, valve: int, own: Reading, shared: float, alone: bool, day: int
    ) -> tuple[Reading, str | None]:
        """Leave of a capacity what neither the neighbours nor the witnesses explain."""
        settings, measures, panel = self._valves[valve]
        if abs(shared) > 0:
            own_part = own._replace(value=100 * math.expm1((as_log(own.value) - shared) / 100))
        else:
            own_part = own
        heard: list[Reading] = []
        layout, measure, name = settings[0].layout, measures[0], None
        asked = panel and panel.views and not (panel.of_flow and math.isnan(own.value))
        if panel and asked:
            hours, track = self._judge.hours.means(valve, (day + 1) * DAY), self.of_valve(valve)[0]
            heard, odd = panel.hear(hours, own, track.odd - 1)
            track.odd = 0 if odd is None else odd + 1
            name = None if odd is None else layout.tags[layout.own_tags + odd].name
            own_part = agreed([own_part, *heard])
        lacks = alone or (asked and not heard)
        if lacks and measure.relation != ABSENT and is_indirect(measure, settings):
            # Its bound was narrowed by what those who are missing used to explain.
            whole = 100 * settings[measure.relation].bounds.wander
            wide = replace(measure, wander=panel.wander if panel and heard else whole)
            more = max(bound_of(wide, settings) - bound_of(measure, settings), 0.0)
            own_part = own_part._replace(below=own_part.below + more, above=own_part.above + more)
        return own_part, name

    def _add(self, valve: int, number: int, reading: Reading, day: int) -> ConditionRow:
        settings, measures, _ = self._valves[valve]
        measure, track = measures[number], self.tracks[self.first[valve] + number]
        setting = settings[measure.relation] if measure.relation != ABSENT else None
        blamed = setting and self._judge.of_valve(valve)[measure.relation].latch.blamed
        left = 1 + measure.worn / 100 * (measure.quantity == "capacity")  # the model's own 100%
        reading = reading._replace(value=left * reading.value + measure.worn)
        # A cycle has its own test, which sees it end.
        if not (setting and setting.relation.control):
            weigh(track, measure, setting, reading, bound_of(measure, settings), bool(blamed), day)

        quantity, limit = QUANTITIES[measure.quantity], limit_of(measure.quantity, setting)
        least = LEAST_INDIRECT / WANDERS if is_indirect(measure, settings) else quantity.finest
        figures = extend(track, reading, day, max(measure.wander, least), limit, quantity.signed)
        if not setting:  # its trim is unknown, and may pass far more for each percent of opening
            level, low, high = figures
            figures = level, low + STEEPER * min(level, 0.0), high + STEEPER * max(level, 0.0)
        value, low, high = (round(max(one, -100.0 * quantity.signed), 3) for one in figures)
        earliest, at, latest = (as_datetime(one) if one else None for one in track.dates.tolist())
        name = settings[0].layout.valve
        return ConditionRow(
            as_datetime(day * DAY),
            name,
            quantity.name,
            value,
            low,
            high,
            at,
            earliest,
            latest,
            limit,
        )


def is_indirect(measure: Measure, settings: Sequence[Setting]) -> bool:
    """Say whether it is a capacity that the plant moves too."""
    direct = measure.relation != ABSENT and not settings[measure.relation].policy.indirect
    return measure.quantity == "capacity" and not direct


def bound_of(measure: Measure, settings: Sequence[Setting]) -> float:
    """Give the change that raises an alarm if it lasts."""
    least = QUANTITIES[measure.quantity].worth_acting_on
    least = (
        least
        if not is_indirect(measure, settings)
        else LEAST_INDIRECT
        if measure.relation != ABSENT
        else LEAST_WITNESSED
    )
    if (
        measure.quantity == "friction"
        and kind_of(settings[measure.relation].relation).shows != STEM
    ):
        least = QUANTITIES["friction"].limit  # a flow's noise hides a part of each reversal
    if measure.quantity == "leak":  # a meter's noise or floor may be more
        seat = settings[measure.relation]
        least = max(
            least, seat.least_offset * per_unit("leak", seat) / rate.eagerness(seat.interval)
        )
    return max(WANDERS * measure.wander, least * rate.eagerness(settings[0].interval))
