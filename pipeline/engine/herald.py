"""Puts each change of an alarm into words, as an event."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pipeline.clock import as_datetime
from pipeline.compiled import Array, Record
from pipeline.engine.alarms import events
from pipeline.engine.alarms.annunciator import (
    CLEARED,
    DATA,
    FAILURE,
    KINDS,
    NOTICED,
    RAISED,
    Annunciator,
)
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.sharing import Sharing
from pipeline.engine.model import ValveModel
from pipeline.method.diagnosis.diagnoser import Diagnoser
from pipeline.method.diagnosis.evidence import Judged
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import Breach
from pipeline.method.relations.policy import LASTING
from pipeline.method.signals.layout import ABSENT
from pipeline.method.signals.troubles import TROUBLES


class Herald:
    def __init__(
        self,
        models: Sequence[ValveModel],
        annunciator: Annunciator,
        sharing: Sharing,
        diagnoser: Diagnoser,
    ) -> None:
        self._models, self._annunciator = models, annunciator
        self._sharing, self._diagnoser = sharing, diagnoser

    def events(self, judged: Judged, changes: Array) -> Iterator[Event]:
        """Gather evidence up to each change and no further, so that no diagnosis looks ahead."""
        done = 0
        for change in changes:
            yield from self._updates(judged, done, change["sample"] + 1)
            done = change["sample"] + 1
            if change["kind"] == FAILURE:
                yield self._failure(judged, change)
            elif change["kind"] == DATA:
                yield self._data(judged, change)
            else:
                yield from self._process(judged, change)
        yield from self._updates(judged, done, len(judged.failing))

    def _updates(self, judged: Judged, start: int, stop: int) -> Iterator[Event]:
        for sample in self._diagnoser.evidence.gather(judged, start, stop):
            raised, valve = judged.failing[sample], judged.samples.valve[sample]
            if diagnosis := self._diagnoser.review(judged, sample, raised):
                first = judged.predictions.first[sample]
                own = judged.verdicts[first : first + len(self._models[valve].watches)]
                worst = int(np.argmax(own["blamed"] * (1 + np.nan_to_num(own["score"]))))
                details = self._now(judged, sample, worst) | vars(diagnosis)
                details["seq"] = self._annunciator.next_number(valve, FAILURE, first=False)
                yield self._event(judged, sample, FAILURE, raised, "updated", details)

    def _failure(self, judged: Judged, change: Record) -> Event:
        sample, alarm = change["sample"], change["alarm"]
        details = self._now(judged, sample, alarm["subject"])
        if change["phase"] == RAISED:
            diagnosis = self._diagnoser.open(judged, sample, alarm["since"])
        else:
            diagnosis = self._diagnoser.close(judged.samples.valve[sample], alarm["since"])
        ending = events.WITHDRAWN if change["withdrawn"] else ""
        return self._change(judged, change, details | vars(diagnosis), ending)

    def _process(self, judged: Judged, change: Record) -> Iterator[Event]:
        sample, alarm = change["sample"], change["alarm"]
        valve = judged.samples.valve[sample]
        if change["phase"] == NOTICED:
            self._sharing.notice(valve, alarm["noticed"])
            return
        model = self._models[valve]
        relation = model.watches[alarm["subject"]].relation
        residual = alarm["measured"] - alarm["expected"]
        breach = Breach(alarm["reason"], residual, alarm["extent"], blamed=False)
        details = self._compared(valve, alarm["subject"], breach, alarm["measured"])
        details["since"] = as_datetime(alarm["since"])
        if cause := kind_of(relation).cause(model.layout, relation, breach):
            details["causes"] = (cause.name,)
        if change["phase"] == CLEARED:
            now = self._now(judged, sample, alarm["subject"])
            message = events.NOW_A_FAILURE if judged.failing[sample] else events.CLEARED["process"]
            own = self._change(judged, change, details | now, message)
            yield from self._sharing.clear_alarm(valve, own)
            return
        details["size"] = cause.size if cause else ""
        details |= {"check": kind_of(relation).plant_check, "category": events.PROCESS_CATEGORY}
        if lasting := breach.statistic == LASTING:  # of half a day, which no one sample shows
            details["measured"] = details["expected"] = None
        own = self._change(judged, change, details)
        yield from self._sharing.raise_alarm(valve, own, alarm["raised"], lasting)

    def _data(self, judged: Judged, change: Record) -> Event:
        alarm, layout = change["alarm"], self._models[judged.samples.valve[change["sample"]]].layout
        tag = None if alarm["subject"] == ABSENT else layout.tags[alarm["subject"]]
        details: dict[str, Any] = {
            "since": as_datetime(alarm["since"]),
            "signal": tag and tag.label,
            "message": events.data_message(alarm["reason"], tag, int(alarm["extent"])),
        }
        if change["phase"] == RAISED:
            details |= {"check": TROUBLES[alarm["reason"]].check, "category": events.DATA_CATEGORY}
        return self._change(judged, change, details)

    def _now(self, judged: Judged, sample: int, subject: int) -> dict[str, Any]:
        row = judged.predictions.first[sample] + subject
        breach, measured = judged.breach(row), judged.predictions.rows[row]["measured"]
        return self._compared(judged.samples.valve[sample], subject, breach, measured)

    def _compared(
        self, valve: int, subject: int, breach: Breach, measured: float
    ) -> dict[str, Any]:
        layout, relation = self._models[valve].layout, self._models[valve].watches[subject].relation
        return {
            "signal": relation.signal,
            "measured": _rounded(measured),
            "expected": _rounded(measured - breach.residual),
            "message": kind_of(relation).message(layout, relation, breach),
        }

    def _change(
        self, judged: Judged, change: Record, details: dict[str, Any], ending: str = ""
    ) -> Event:
        sample, kind, raised = change["sample"], change["kind"], change["phase"] == RAISED
        if not raised:
            details["message"] = ending or events.CLEARED[KINDS[kind]]
        details["seq"] = self._annunciator.next_number(judged.samples.valve[sample], kind, raised)
        word = "raised" if raised else "cleared"
        return self._event(judged, sample, kind, change["alarm"]["raised"], word, details)

    def _event(
        self,
        judged: Judged,
        sample: int,
        kind: int,
        raised: int,
        word: str,
        details: dict[str, Any],
    ) -> Event:
        valve = self._models[judged.samples.valve[sample]].valve
        return Event(
            time=as_datetime(judged.samples.decided[sample]),
            valve=valve,
            alarm=events.alarm_id(valve, KINDS[kind], raised),
            event=word,
            kind=KINDS[kind],
            **details,
        )


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
