"""Raises, reviews and clears one valve's alarms, and words each change as an event."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.clock import HOUR, as_datetime
from pipeline.compiled import Array, Rows, Struct
from pipeline.engine.alarms import events, sharing
from pipeline.engine.alarms.cycles import source_of_cycle
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.sharing import Sharing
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


class Alarms(Struct):
    seq: int  # of the failure's last event
    since: int
    review: int  # when it is next diagnosed
    told: Told
    subject: int  # the relation of the process alarm
    process_raised: bool
    data_raised: bool
    excused: int  # an outage that began by this time has been told of already


class Fleet(NamedTuple):
    valves: Sequence[Watched]
    cohorts: Sequence[Array]  # the members of each valve's
    judge: Judge
    record: Record
    alarms: Rows[Alarms]
    process: Sharing
    data: Sharing


class Visit:
    """One look at one valve."""

    def __init__(
        self, fleet: Fleet, valve: int, time: int, judged: Judged, sample: int | None
    ) -> None:
        self._fleet, self._valve, self._time = fleet, valve, time
        self._judged, self._sample = judged, sample
        self._found, self._own = fleet.judge.valves[valve], fleet.alarms[valve]
        self._watched, self._states = fleet.valves[valve], fleet.judge.of_valve(valve)
        self._layout = self._watched.settings[0].layout

    def failure(self, failing: bool) -> Iterator[Event]:
        found, own = self._found, self._own
        if failing and not found.failing:
            own.since = self._states[found.blamed - 1].latch.calm if found.blamed else 0
            own.seq, found.failing = -1, self._time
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
        """`excused` says that the valve would be suspect, but that its plant may explain that."""
        found, own, shares = self._found, self._own, self._fleet.process
        state = shares.state[self._valve]
        if state.noticed and (failing or not (found.broken or excused or trip)):
            message = events.NOW_A_FAILURE if failing else events.CLEARED["process"]
            if not failing and self._states["latch"]["broken"].any():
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
            if cycles and (source := self._source_of_cycle()) is not None:
                name = self._fleet.valves[source].settings[0].layout.valve
                origin, event = (
                    sharing.CYCLE,
                    self._upset("raised", f"{event.message}. {name} is the likeliest source"),
                )
            yield from shares.raise_alarm(self._valve, event, sharing.TRIP if trip else origin)

    def data(self) -> Iterator[Event]:
        blind, own, shares = self._found.blindness, self._own, self._fleet.data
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

    def _source_of_cycle(self) -> int | None:
        return source_of_cycle(self._fleet.judge, self._fleet.cohorts[self._valve], self._valve)

    def _seen(self, place: int) -> Seen:
        judge, state = self._fleet.judge, self._states[place]
        if self._sample is not None:
            row = self._judged.predictions.rows[
                self._judged.predictions.first[self._sample] + place
            ]
        if self._sample is None or not np.isfinite(row.expected):  # go by the last that it judged
            row = Prediction.zeros(1)[0]
            row.expected, row.scale, row.head = state.expected, 1.0, np.nan
            row.measured = state.expected + state.reference + state.recent.residuals[0]
        settings = self._watched.settings
        jumps = zip(self._states["values"][:, JUMP].tolist(), settings, strict=True)
        sudden = any(jump > setting.limits[JUMP] for jump, setting in jumps)
        return Seen(settings[place], state, row, judge.commands[self._valve], sudden)

    def _symptoms(self) -> Symptoms:
        seen = [self._seen(place) for place in range(len(self._watched.settings))]
        return Symptoms(
            seen, self._watched.measures, self._fleet.record.of_valve(self._valve), self._time
        )

    def _upset(self, word: str, message: str = "") -> Event:
        seen = self._seen(self._own.subject)
        kind, fields = kind_of(seen.setting.relation), compared(seen)
        cause = kind.cause(
            self._layout, seen.setting.relation, seen.breach()._replace(blamed=False)
        )
        if cause and cause.name == "supply":
            fields |= {"causes": (cause.name,), "size": cause.size * (word == "raised")}
        check = kind.plant_check
        if seen.state.outpaced_by > 0:
            fields["message"], check = events.OUTPACED, events.OUTPACED_CHECK
        if word == "raised":
            fields |= {"check": check, "category": events.PROCESS_CATEGORY}
        noticed = self._fleet.process.state[self._valve].noticed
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
