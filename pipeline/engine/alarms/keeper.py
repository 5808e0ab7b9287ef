"""Keeps each valve's three alarms, of failure, process and data, and decides which stand."""

from collections.abc import Sequence

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array
from pipeline.engine.alarms.cycles import source_of_cycle
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.sharing import Sharing
from pipeline.engine.alarms.trips import tripped
from pipeline.engine.alarms.visit import Alarms, Fleet, Visit
from pipeline.engine.cohorts import members
from pipeline.method.condition.record import Record, Watched
from pipeline.method.judge.valve import ROUTINE, Judge, Judged
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.tests.base import STICK_SLIP

DURING_A_TRIP = 10 * MINUTE  # between looks at whether it is over


class Keeper:
    def __init__(
        self,
        valves: Sequence[Watched],
        layouts: Sequence[Layout],
        cohort: Array,
        group: Array,
        judge: Judge,
        record: Record,
    ) -> None:
        self._valves, self._judge, self._record = valves, judge, record
        self._group, whole = group, members(cohort)
        names = [layout.valve for layout in layouts]
        periods = np.array([layout.period for layout in layouts])
        self.process = Sharing("process", names, cohort, group, periods)
        self.data = Sharing("data", names, cohort, group, periods)
        self.state = Alarms.zeros(len(valves))
        neighbours = [whole[number] for number in cohort]
        self._fleet = Fleet(valves, neighbours, judge, record, self.state, self.process, self.data)

    def stands(self, valve: int, kind: str) -> bool:
        own = self.state[valve]
        standing = {"process": own.process_raised, "data": own.data_raised}
        return bool(standing.get(kind, self._judge.valves[valve].failing))

    def start_afresh(self, valves: Array) -> None:
        """End these valves' failure and process alarms, with no event."""
        for field in ("failing", "alarmed", "blamed", "upset", "broken"):
            self._judge.valves[field][valves] = 0
        self.state["process_raised"][valves] = False
        self.process.withdraw(valves)

    def take_over(self, valve: int) -> None:
        """Go on with other relations. A failure stands until those that usually speak have held."""
        self.state[valve].subject = 0
        settings, states = self._valves[valve].settings, self._judge.of_valve(valve)
        for place in range(len(settings) if self._judge.valves[valve].failing else 0):
            if settings[place].bounds.span:
                latch = states[place].latch
                latch.broken = latch.blamed = True
                latch.debt = self._judge.tests[self._judge.first_relation[valve] + place].short_wait

    def attend(self, valve: int, time: int, judged: Judged, sample: int | None) -> list[Event]:
        """Bring a valve's alarms up to a time: after one of its samples, or at the day's end."""
        self._record.forgive(valve)
        found, own = self._judge.valves[valve], self.state[valve]
        visit = Visit(self._fleet, valve, time, judged, sample)
        trip = bool(
            found.stopped or found.tripped or found.broken or self.process.state[valve].noticed
        ) and self._follow_trip(valve)
        accused = bool(found.blamed or self._record.worn(valve))
        excused = accused and not found.failing and (found.tripped or self._is_led(valve))
        failing = accused and not excused

        upset = excused or (found.tripped and self._is_left_behind(valve, time))
        changes = [*visit.process(failing, upset, trip), *visit.failure(failing)]
        changes += visit.data()
        waits = [own.review * failing, (time + DURING_A_TRIP) * (excused or trip)]
        for shares, raised in ((self.process, own.process_raised), (self.data, own.data_raised)):
            noticed = shares.state[valve].noticed
            waits.append((noticed + shares.waits[valve]) * bool(noticed and not raised))
        found.wake = min(filter(None, waits), default=0)
        found.alarmed = failing or self.process.state[valve].noticed > 0
        return changes

    def _follow_trip(self, valve: int) -> bool:
        """Say whether a trip concerns this valve. Those that it has stopped are not judged."""
        cohort, found = self._fleet.cohorts[valve], self._judge.valves
        period, stopped = self._valves[valve].settings[0].layout.period, found["stopped"][cohort]
        marked = tripped(stopped, self._group[cohort], period)
        before, now = found["tripped"][cohort], marked & (stopped > 0)
        self._judge.forget_day(cohort[marked | before])  # which says nothing of wear
        for other in cohort[now & ~before & (found["failing"][cohort] == 0)].tolist():
            self._judge.acquit(other)
        asleep = cohort[now & (found["wake"][cohort] == 0)]
        found["tripped"][cohort], found["wake"][asleep] = now, found["stopped"][asleep] + ROUTINE
        return bool(marked[cohort == valve].any())

    def _is_left_behind(self, valve: int, time: int) -> bool:
        """A shutdown stops every loop. One that stays down while others work may have seized,
        unless its stem is seen to have gone with its command."""
        own, cohort = self._judge.valves[valve], self._fleet.cohorts[valve]
        unseen = self._valves[valve].settings[0].layout.slot("position") == ABSENT
        lasts = own.restarted + ROUTINE < own.stopped <= time - ROUTINE
        return bool(unseen and lasts and (self._judge.valves["worked"][cohort] >= ROUTINE).any())

    def _is_led(self, valve: int) -> bool:
        """A sticking valve's cycle keeps its corners downstream, where they pass for stiction."""
        latches = self._judge.of_valve(valve)["latch"]
        by_cycle = (latches["statistic"][latches["blamed"]] == STICK_SLIP).all()
        return bool(
            by_cycle
            and latches["blamed"].any()
            and source_of_cycle(self._judge, self._fleet.cohorts[valve], valve) not in (None, valve)
        )
