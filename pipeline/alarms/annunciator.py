"""Keeps a valve's two alarms, one for failure and one for data, and notes when they change."""

from typing import NamedTuple

import numpy as np

from pipeline.align.grid import Samples
from pipeline.align.layout import ABSENT
from pipeline.align.screen import Screened
from pipeline.compiled import Array, Record, compiled, fields
from pipeline.status import ALARM, BAD_DATA, OFF

KINDS = ("failure", "data")
FAILURE, DATA = range(2)
RECOVERY = 10  # good samples in a row that clear a data alarm

ALARM_STATE = fields(standing=bool, raised=int, since=int, seq=int, subject=int, good=int)
CHANGE = fields(
    sample=int,
    kind=int,
    standing=bool,
    raised=int,  # the time of the sample that raised it
    since=int,
    subject=int,  # which of the valve's relations, or for a data alarm which of its tags
)


class Announced(NamedTuple):
    status: Array  # of the valve at each sample
    raised: Array  # when its failure alarm was raised
    changes: Array


class Annunciator:
    def __init__(self, first_relation: Array) -> None:
        self.first_relation = first_relation
        self.state = np.zeros((len(first_relation) - 1, len(KINDS)), ALARM_STATE)

    def announce(
        self, samples: Samples, screened: Screened, first: Array, verdicts: Array
    ) -> Announced:
        count = len(samples.time)
        out = Announced(
            np.empty(count, np.int8),
            np.empty(count, np.int64),
            np.empty(len(KINDS) * count, CHANGE),
        )
        changes = _announce(
            self.first_relation, self.state, samples, screened, first, verdicts, out
        )
        return out._replace(changes=out.changes[:changes])

    def next_number(self, valve: int, kind: int, first: bool) -> int:
        """Number an alarm's events, in the order in which they are given out."""
        alarm = self.state[valve, kind]
        alarm["seq"] = 0 if first else alarm["seq"] + 1
        return int(alarm["seq"])


@compiled
def _announce(
    first_relation: Array,
    states: Array,
    samples: Samples,
    screened: Screened,
    first: Array,
    verdicts: Array,
    out: Announced,
) -> int:
    count = 0
    for index in range(len(samples.time)):
        valve, time = samples.valve[index], samples.time[index]
        status, broken = 0, ABSENT
        for relation in range(first_relation[valve + 1] - first_relation[valve]):
            verdict = verdicts[first[index] + relation]
            status = max(status, verdict["status"])
            if verdict["broken"] and broken == ABSENT:
                broken = relation

        failure, data = states[valve, FAILURE], states[valve, DATA]
        if failure["standing"] != (broken != ABSENT):
            since = verdicts[first[index] + max(broken, 0)]["since"]
            _switch(failure, FAILURE, index, time, since, broken, out.changes[count])
            count += 1

        trouble = screened.trouble[index]
        if trouble != ABSENT or status == BAD_DATA:
            data["good"] = 0
        elif status != OFF:
            data["good"] += 1
        if data["good"] >= RECOVERY if data["standing"] else trouble != ABSENT:
            _switch(data, DATA, index, time, screened.since[index], trouble, out.changes[count])
            count += 1
        out.status[index] = ALARM if failure["standing"] else status
        out.raised[index] = failure["raised"]
    return count


@compiled
def _switch(
    alarm: Record, kind: int, sample: int, time: int, since: int, subject: int, change: Record
) -> None:
    alarm["standing"] = not alarm["standing"]
    if alarm["standing"]:
        alarm["raised"], alarm["since"], alarm["subject"] = time, since, subject
    change["sample"], change["kind"], change["standing"] = sample, kind, alarm["standing"]
    change["raised"], change["since"] = alarm["raised"], alarm["since"]
    change["subject"] = alarm["subject"]
