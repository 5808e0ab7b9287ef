"""Keeps each valve's three alarms, of failure, process and data, and words their changes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pipeline.clock import HOUR, MINUTE, as_datetime
from pipeline.compiled import Array, Struct
from pipeline.engine.alarms import events, sharing
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.sharing import Sharing
from pipeline.engine.alarms.trips import tripped
from pipeline.engine.cohorts import members
from pipeline.method.blocks import TODAY
from pipeline.method.causes.diagnosis import Told, causes_of, compared, diagnose
from pipeline.method.causes.symptoms import Seen, Symptoms
from pipeline.method.condition.record import Record, Watched
from pipeline.method.judge.valve import Judge, Judged
from pipeline.method.models.predictor import Prediction
from pipeline.method.relations import kind_of
from pipeline.method.signals import troubles
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.base import CYCLE, JUMP, STICK_SLIP

FIRST_REVIEW = 8  # samples after a failure is raised; the wait then doubles,
LONGEST_WAIT = 8 * HOUR  # up to this
DURING_A_TRIP = 10 * MINUTE  # between looks at whether it is over
SAME_CYCLE = 1.2  # the ratio between two estimates of one period


class Alarms(Struct):
    seq: int  # of the failure's last event
    since: int
    review: int  # when it is next diagnosed
    told: Told
    subject: int  # the relation of the process alarm
    process_raised: bool
    data_raised: bool
    excused: int  # an outage that began by this time has been told of already


class Keeper:
    def __init__(
        self, valves: Sequence[Watched], cohort: Array, group: Array, judge: Judge, record: Record
    ) -> None:
        self._valves, self._judge, self._record = valves, judge, record
        self._cohort, self._members, self._group = cohort, members(cohort), group
        names = [valve.settings[0].layout.valve for valve in valves]
        periods = np.array([valve.settings[0].layout.period for valve in valves])
        self.process = Sharing("process", names, cohort, group, periods)
        self.data = Sharing("data", names, cohort, group, periods)
        self.state = Alarms.zeros(len(valves))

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
        visit = _Visit(self, valve, time, judged, sample)
        trip = bool(
            found.stopped or found.tripped or found.broken or self.process.state[valve].noticed
        ) and self._follow_trip(valve)
        accused = bool(found.blamed or self._record.worn(valve))
        excused = accused and not found.failing and (found.tripped or self._is_led(valve))
        failing = accused and not excused

        changes = [*visit.process(failing, excused, trip), *visit.failure(failing)]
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
        cohort, found = self._members[self._cohort[valve]], self._judge.valves
        period, stopped = self._valves[valve].settings[0].layout.period, found["stopped"][cohort]
        marked = tripped(stopped, self._group[cohort], period)
        for other in cohort[marked | found["tripped"][cohort]].tolist():
            self._judge.of_valve(other)["sums"][:, TODAY] = 0.0  # the day says nothing of wear
            if found[other].tripped and not found[other].failing:
                self._judge.acquit(other)
        found["tripped"][cohort] = marked & (stopped > 0)
        return bool(marked[cohort == valve].any())

    def source_of_cycle(self, valve: int) -> int | None:
        """Of the valves that cycle with this one, give the likeliest source, as a survey would."""
        cohort = self._members[self._cohort[valve]]
        cycles = self._judge.commands["cycle"]
        legs, own = cycles["usual_leg"][cohort], cycles["usual_leg"][valve]
        alike = (
            (cycles["turns"][cohort] > 3) & (legs < SAME_CYCLE * own) & (own < SAME_CYCLE * legs)
        )
        if alike.sum() < 2:
            return None
        return max(cohort[alike].tolist(), key=lambda n: (cycles["sticks"][n], cycles["swing"][n]))

    def _is_led(self, valve: int) -> bool:
        """A sticking valve's cycle keeps its corners downstream, where they pass for stiction."""
        latches = self._judge.of_valve(valve)["latch"]
        by_cycle = (latches["statistic"][latches["blamed"]] == STICK_SLIP).all()
        return bool(
            by_cycle
            and latches["blamed"].any()
            and self.source_of_cycle(valve) not in (None, valve)
        )


class _Visit:
    """One look at one valve."""

    def __init__(
        self, keeper: Keeper, valve: int, time: int, judged: Judged, sample: int | None
    ) -> None:
        self._keeper, self._valve, self._time = keeper, valve, time
        self._judged, self._sample = judged, sample
        self._found, self._own = keeper._judge.valves[valve], keeper.state[valve]
        self._watched = keeper._valves[valve]
        self._layout = self._watched.settings[0].layout

    def failure(self, failing: bool) -> Iterator[Event]:
        found, own = self._found, self._own
        if failing and not found.failing:
            states = self._keeper._judge.of_valve(self._valve)
            own.seq, own.since = -1, states[found.blamed - 1].latch.calm if found.blamed else 0
            found.failing = self._time
        elif found.failing and not failing:
            shifted = self._sample is not None and self._judged.screened[self._sample].since
            message = events.WITHDRAWN if shifted else events.CLEARED["failure"]
            yield self._failure("cleared", {"causes": causes_of(own.told), "message": message})
            found.failing = 0
        if not failing or (own.seq >= 0 and self._time < own.review and self._sample is not None):
            return
        age = self._time - found.failing
        own.review = self._time + min(max(age, FIRST_REVIEW * self._layout.period), LONGEST_WAIT)
        if fields := diagnose(self._symptoms(), own.told, first=own.seq < 0):
            yield self._failure("updated" if own.seq >= 0 else "raised", fields)

    def process(self, failing: bool, excused: bool, trip: bool) -> Iterator[Event]:
        """`excused` says that the valve is accused, but that its plant explains that."""
        found, own, shares = self._found, self._own, self._keeper.process
        state = shares.state[self._valve]
        if state.noticed and (failing or not (found.broken or excused or trip)):
            message = events.NOW_A_FAILURE if failing else events.CLEARED["process"]
            if not failing and self._keeper._judge.of_valve(self._valve)["latch"]["broken"].any():
                message = events.SETTLED
            if own.process_raised or state.alarm:
                yield from shares.clear_alarm(self._valve, self._upset("cleared", message))
            state.noticed, own.process_raised = 0, False
        elif not (state.noticed or failing) and (found.upset or excused):
            state.noticed, own.subject = self._time, max(found.upset or found.blamed, 1) - 1
        if (
            state.noticed
            and not own.process_raised
            and self._time >= state.noticed + shares.waits[self._valve]
        ):
            own.process_raised, event = True, self._upset("raised")
            origin = sharing.SUPPLY if event.causes == ("supply",) else sharing.PLANT
            cycles = self._seen(own.subject).breach().statistic in (CYCLE, STICK_SLIP)
            if cycles and (source := self._keeper.source_of_cycle(self._valve)) is not None:
                name = self._keeper._valves[source].settings[0].layout.valve
                origin, event = (
                    sharing.CYCLE,
                    self._upset("raised", f"{event.message}. {name} is the likeliest source"),
                )
            yield from shares.raise_alarm(self._valve, event, sharing.TRIP if trip else origin)

    def data(self) -> Iterator[Event]:
        blind, own, shares = self._found.blindness, self._own, self._keeper.data
        state = shares.state[self._valve]
        tag = (
            self._layout.tags[blind.slot]
            if blind.slot != ABSENT and (blind.trouble or state.noticed)
            else None
        )
        fields: dict[str, Any] = {"signal": tag and tag.label}
        if blind.trouble and not own.data_raised:
            fields |= {
                "check": troubles.TROUBLES[blind.trouble].check,
                "category": events.DATA_CATEGORY,
            }
            fields["message"] = events.data_message(blind.trouble, tag, int(blind.detail))
            event = self._event("data", "raised", blind.since, fields)
            state.noticed = state.noticed or self._time
            # Only a feed fails for many valves at once. A range or a unit is each one's own.
            if blind.trouble not in troubles.OF_A_FEED or blind.since <= own.excused:
                own.data_raised, state.alone, state.noticed = True, self._time, 0
                yield event
            elif self._time >= state.noticed + shares.waits[self._valve]:
                own.data_raised = True
                yield from shares.raise_alarm(self._valve, event)
        elif not blind.trouble and (own.data_raised or state.noticed):
            fields["message"], own.data_raised = events.CLEARED["data"], False
            yield from shares.clear_alarm(
                self._valve, self._event("data", "cleared", blind.since, fields)
            )

    def _seen(self, place: int) -> Seen:
        judge, state = self._keeper._judge, self._keeper._judge.of_valve(self._valve)[place]
        if self._sample is not None:
            row = self._judged.predictions.rows[
                self._judged.predictions.first[self._sample] + place
            ]
        if self._sample is None or not np.isfinite(row.expected):  # go by the last that it judged
            row = Prediction.zeros(1)[0]
            row.expected, row.scale, row.head = state.expected, 1.0, np.nan
            row.measured = state.expected + state.reference + state.recent.residuals[0]
        limits = [setting.limits[JUMP] for setting in self._watched.settings]
        sudden = bool((judge.of_valve(self._valve)["values"][:, JUMP] > limits).any())
        return Seen(self._watched.settings[place], state, row, judge.commands[self._valve], sudden)

    def _symptoms(self) -> Symptoms:
        seen = [self._seen(place) for place in range(len(self._watched.settings))]
        return Symptoms(
            seen, self._watched.measures, self._keeper._record.of_valve(self._valve), self._time
        )

    def _upset(self, word: str, message: str = "") -> Event:
        seen = self._seen(self._own.subject)
        kind, fields = kind_of(seen.setting.relation), compared(seen)
        cause = kind.cause(
            self._layout, seen.setting.relation, seen.breach()._replace(blamed=False)
        )
        if cause and cause.name == "supply":
            fields |= {"causes": (cause.name,), "size": cause.size * (word == "raised")}
        if word == "raised":
            fields |= {"check": kind.plant_check, "category": events.PROCESS_CATEGORY}
        noticed = self._keeper.process.state[self._valve].noticed
        since = min(seen.state.latch.calm or noticed, noticed)
        return self._event(
            "process", word, since, fields | {"message": message or fields["message"]}
        )

    def _failure(self, word: str, fields: dict[str, Any]) -> Event:
        own, raised = self._own, int(self._found.failing)
        own.since = min(fields.pop("since", 0) or own.since or raised, raised)
        own.seq += 1
        return self._event("failure", word, own.since, fields, raised, int(own.seq))

    def _event(
        self,
        kind: str,
        word: str,
        since: int,
        fields: dict[str, Any],
        raised: int = 0,
        seq: int = 0,
    ) -> Event:
        name = self._layout.valve
        alarm = events.alarm_id(name, kind, raised or self._time)
        return Event(
            as_datetime(self._time), name, alarm, seq, word, kind, as_datetime(since), **fields
        )
