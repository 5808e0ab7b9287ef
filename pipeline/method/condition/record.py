"""Keeps each valve's last days, and says from them how worn it is. All that is slow reads this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, NamedTuple

import numpy as np

from pipeline.clock import DAY, as_datetime
from pipeline.compiled import Array, Rows, Struct, offsets
from pipeline.method.condition.course import Z90, Course, course_of, days_to
from pipeline.method.condition.day import take_day
from pipeline.method.condition.neighbours import has_neighbours, unshared
from pipeline.method.condition.quantities import (
    QUANTITIES,
    Measure,
    Reading,
    as_log,
    limit_of,
    per_unit,
)
from pipeline.method.judge.valve import Judge
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests import rate, wear
from pipeline.method.tests.latch import RELEASE
from pipeline.method.tests.settings import Setting
from pipeline.method.witnesses.panel import Panel, agreed

KEPT = 90  # days
WANDERS = 3.0  # times its wander, which a sound valve's figure does not stay past for days
LEAST_INDIRECT = 8.0  # % of the flow: 17% of the pressure drop, which a steady header keeps within
UNMETERED_DAY = 0.34  # with no flow to go by, it takes three days: longer than a weekend
LEAST_WITNESSED = 6.0  # % of the opening: two instruments that are each good to 3%
DOUBT_SHARE = 0.3  # of the doubt, which is a bound, that is a usual error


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


class Track(Struct):
    """One quantity of one valve."""

    day: int  # the number of the last that it holds
    values: Annotated[Array, np.float32, KEPT]
    noise: Annotated[Array, np.float32, KEPT]
    evidence: float  # of wear, with its sign
    worn: bool
    level: float  # today's course
    onset: int  # a time, or 0
    dates: Annotated[Array, int, 3]  # of its limit, or 0


class Record:
    def __init__(self, valves: Sequence[Watched], groups: Array, judge: Judge) -> None:
        self._valves, self._groups, self._judge = valves, groups, judge
        self.first = offsets(len(valve.measures) for valve in valves)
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
        changes = np.full(len(cohort), np.nan)
        for place in np.flatnonzero(closing).tolist():
            valve = int(cohort[place])
            settings, measures, panel = self._valves[valve]
            self.forgive(valve)
            days[place] = take_day(self._judge, valve, settings, measures)
            if measures and is_indirect(measures[0], settings):
                if panel and panel.needed:
                    hours = self._judge.hours.means(valve, (day + 1) * DAY)
                    days[place][0] = panel.by_opening(hours, days[place][0])
                changes[place] = as_log(days[place][0].beyond_doubt)
        explained = changes - unshared(changes, self._groups[cohort])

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
            heard, odd = panel.hear(self._judge.hours.means(valve, (day + 1) * DAY), own)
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
        quantity, layout = QUANTITIES[measure.quantity], settings[0].layout
        setting = settings[measure.relation] if measure.relation != ABSENT else None
        bound, limit = bound_of(measure, settings), limit_of(measure.quantity, setting)

        if track.worn or (setting and self._judge.of_valve(valve)[measure.relation].latch.blamed):
            bound *= RELEASE / wear.NEUTRAL  # what is hovering about its bound is one fault

        def in_bounds(one: Reading) -> float:
            tolerated = [0.0, 0.0]
            if setting and measure.quantity in ("capacity", "offset", "leak"):
                unit = per_unit(measure.quantity, setting)
                tolerated = [unit * setting.tolerated.below, unit * setting.tolerated.above]
            elif setting and setting.tolerated.swing:
                return 0.0
            change = one.value + measure.worn - measure.healthy
            doubted = not track.worn  # doubt does not accuse, but nor does it clear
            sides = one.below * doubted + tolerated[0], one.above * doubted + tolerated[1]
            change = Reading(change, *sides).beyond_doubt
            change = as_log(change) if measure.quantity == "capacity" else change
            return change / bound if quantity.signed else max(change, 0.0) / bound

        # Where the model could not have seen the wear, not seeing it proves little.
        doubt = reading.above if track.evidence > 0 else reading.below
        weight = reading.weight / (1 + track.worn * (doubt / bound) ** 2)
        weight *= 1.0 if setting else UNMETERED_DAY
        track.evidence = _signed(track.evidence, in_bounds(reading), weight)
        track.worn = abs(track.evidence) >= wear.ENOUGH or (track.worn and track.evidence != 0)

        wander = max(
            measure.wander,
            quantity.finest,
            LEAST_INDIRECT / WANDERS * is_indirect(measure, settings),
        )
        low, high = (
            math.hypot(wander, DOUBT_SHARE * side) for side in (reading.above, reading.below)
        )
        values, noise, gone = track.values, track.noise, min(day - track.day, KEPT)
        values[: KEPT - gone], noise[: KEPT - gone] = values[gone:], noise[gone:]
        values[KEPT - gone :], track.day = np.nan, day
        values[-1], noise[-1] = (
            reading.value + measure.worn,
            (low + high) / 2 / math.sqrt(max(reading.weight, 0.25)),
        )
        course = course_of(values, noise)
        if track.worn and abs(course.level) < abs(values[-1]) / 2:  # one day has been enough
            course = Course(float(values[-1]), 0.0, 0.0, 0)
        # Until it is found worn, what the doubt could explain is not held against it.
        level = course.level if track.worn else reading._replace(value=course.level).beyond_doubt
        left = (
            days_to(limit, course, wander, quantity.signed)
            if abs(level) > abs(course.level) / 2
            else ()
        )
        dates = [round(day + 0.5 + days) * DAY for days in left]
        track.level, track.dates = level, dates or 0
        track.onset = (day - course.onset) * DAY if course.onset >= 0 else 0

        earliest, at, latest = tuple(map(as_datetime, dates)) or (None, None, None)
        lowest = min(course.level - Z90 * low, level - Z90 * wander)
        highest = max(course.level + Z90 * high, level + Z90 * wander)
        figures = np.maximum([level, lowest, highest], -100.0 * quantity.signed).round(3).tolist()
        return ConditionRow(
            as_datetime(day * DAY),
            layout.valve,
            quantity.name,
            *figures,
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
    if measure.quantity == "leak":  # a meter's noise or floor may be more
        seat = settings[measure.relation]
        least = max(
            least, seat.least_offset * per_unit("leak", seat) / rate.eagerness(seat.interval)
        )
    return max(WANDERS * measure.wander, least * rate.eagerness(settings[0].interval))


def _signed(evidence: float, bounds: float, weight: float) -> float:
    """Evidence of a change one way is none of a change the other way."""
    way = math.copysign(1.0, evidence or bounds)
    if found := wear.wear(abs(evidence), way * bounds, weight):
        return way * found
    return -way * wear.wear(0.0, -way * bounds, weight)
