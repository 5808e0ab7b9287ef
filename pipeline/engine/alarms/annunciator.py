"""Keeps a valve's three alarms, of failure, process and data, and notes when they change."""

from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array, Record, fields, inlined, kernel
from pipeline.method.models.predictor import Predictions
from pipeline.method.signals import troubles
from pipeline.method.signals.grid import Samples, step_to
from pipeline.method.signals.in_use import DOWN
from pipeline.method.signals.layout import ABSENT
from pipeline.status import ALARM, BAD_DATA, HEALTHY, OFF, OUT_OF_RANGE

KINDS = ("failure", "data", "process")
FAILURE, DATA, PROCESS = range(3)
NOTICED, RAISED, CLEARED = range(3)  # once noticed, a process alarm waits for its neighbours
RECOVERY = 10  # good samples in a row that clear a data alarm
FITFUL = 0.25  # of its patience: what a trouble must have used up for its return to count
_PATIENCE = np.array([trouble.patience for trouble in troubles.TROUBLES])
_RECOVERY = np.array([trouble.recovery for trouble in troubles.TROUBLES])

ALARM_STATE = fields(
    standing=bool,
    noticed=int,  # the time of the reading that showed it, until it clears
    raised=int,  # the time of the sample that raised it
    since=int,
    seq=int,
    subject=int,  # which of the valve's relations, or for a data alarm which of its tags
    reason=int,  # the statistic, or the trouble
    **dict.fromkeys(("measured", "expected", "extent"), float),  # when it was noticed
)
BLINDNESS = fields(
    time=int,
    step=int,
    down=bool,
    spent=float,  # the share of its patience that time without a verdict has used up
    since=int,
    good=int,  # the time for which it has been judged again
    fitful=bool,  # the trouble comes and goes, so a good spell does not show that it is over
)
CHANGE = fields(sample=int, kind=int, phase=int, alarm=ALARM_STATE, withdrawn=bool)


class Announced(NamedTuple):
    status: Array  # of the valve at each sample
    failing: Array  # when its failure alarm was raised, or 0 if none stands
    changes: Array


class Annunciator:
    def __init__(self, first_relation: Array, periods: Array, waits: Array) -> None:
        """`waits` is how long each valve's process alarms wait for those of its neighbours."""
        self._valves = first_relation, periods, waits
        self.state = np.zeros((len(periods), len(KINDS)), ALARM_STATE)
        self.blindness = np.zeros(len(periods), BLINDNESS)

    def announce(
        self, samples: Samples, screened: Array, predictions: Predictions, verdicts: Array
    ) -> Announced:
        count = len(samples.time)
        room = np.empty(4 * count, CHANGE)  # seldom touched, and so it takes no memory
        out = Announced(np.empty(count, np.int8), np.empty(count, np.int64), room)
        state = self.state, self.blindness
        changes = _announce(*self._valves, *state, samples, screened, predictions, verdicts, out)
        return out._replace(changes=out.changes[:changes].copy())

    def next_number(self, valve: int, kind: int, first: bool) -> int:
        """Number an alarm's events, in the order in which they are given out."""
        alarm = self.state[valve, kind]
        alarm["seq"] = 0 if first else alarm["seq"] + 1
        return int(alarm["seq"])


@kernel
def _announce(
    first_relation: Array,
    periods: Array,
    waits: Array,
    states: Array,
    blindness: Array,
    samples: Samples,
    screened: Array,
    predictions: Predictions,
    verdicts: Array,
    out: Announced,
) -> int:
    count = 0
    for index in range(len(samples.time)):
        valve, time, first = samples.valve[index], samples.time[index], predictions.first[index]
        status, blamed, upset, broken = screened[index]["status"], ABSENT, ABSENT, False
        for relation in range(first_relation[valve + 1] - first_relation[valve] - 1, -1, -1):
            verdict = verdicts[first + relation]
            status = max(status, verdict["status"] if verdict["vital"] else HEALTHY)
            blamed = relation if verdict["blamed"] else blamed
            upset = relation if verdict["broken"] and verdict["score"] > 1 else upset
            broken |= verdict["broken"]

        failure, process = states[valve, FAILURE], states[valve, PROCESS]
        if process["noticed"] and (blamed != ABSENT or (process["standing"] and not broken)):
            count = _change(process, PROCESS, CLEARED, index, time, out.changes, count)
        if failure["standing"] != (blamed != ABSENT):
            if blamed != ABSENT:
                _notice(failure, blamed, predictions.rows[first + blamed], verdicts[first + blamed])
            phase = CLEARED if blamed == ABSENT else RAISED
            count = _change(failure, FAILURE, phase, index, time, out.changes, count)
            out.changes[count - 1]["withdrawn"] = screened[index]["trouble"] == troubles.SHIFTED
        if upset != ABSENT and not failure["standing"] and not process["noticed"]:
            _notice(process, upset, predictions.rows[first + upset], verdicts[first + upset])
            process["noticed"] = samples.decided[index]
            count = _change(process, PROCESS, NOTICED, index, time, out.changes, count)
        waited = samples.decided[index] >= process["noticed"] + waits[valve]
        if process["noticed"] and waited and not process["standing"]:
            count = _change(process, PROCESS, RAISED, index, time, out.changes, count)

        alarmed = failure["standing"] or process["noticed"] != 0
        data, found = states[valve, DATA], screened[index]
        if _is_news(data, blindness[valve], found, status, alarmed, time, periods[valve]):
            phase = CLEARED if data["standing"] else RAISED
            count = _change(data, DATA, phase, index, time, out.changes, count)
        out.status[index] = ALARM if alarmed else status
        out.failing[index] = failure["raised"] if failure["standing"] else 0
    return count


@inlined
def _notice(alarm: Record, relation: int, row: Record, verdict: Record) -> None:
    alarm["subject"], alarm["reason"], alarm["since"] = (
        relation,
        verdict["statistic"],
        verdict["since"],
    )
    alarm["measured"], alarm["expected"] = row["measured"], verdict["expected"]
    alarm["extent"] = verdict["extent"]


@inlined
def _change(
    alarm: Record, kind: int, phase: int, sample: int, time: int, changes: Array, count: int
) -> int:
    if phase == RAISED:
        alarm["standing"], alarm["raised"] = True, time
    change = changes[count]
    change["sample"], change["kind"], change["phase"], change["alarm"] = sample, kind, phase, alarm
    if phase == CLEARED:
        alarm["standing"], alarm["noticed"] = False, 0
    return count + 1


@inlined
def _is_news(
    alarm: Record, state: Record, found: Record, status: int, alarmed: bool, time: int, period: int
) -> bool:
    """Count the time for which a valve in use is not judged, and say if its data alarm changes."""
    before, was_down = state["time"], state["down"]
    step, state["down"] = step_to(state, time, period), found["use"] == DOWN
    trouble, slot, lost = found["trouble"], found["slot"], step or period
    if trouble == troubles.NONE and not alarmed and HEALTHY < status < OFF:
        trouble, slot = troubles.UNKNOWN if status == OUT_OF_RANGE else troubles.UNSETTLED, ABSENT
    if status == OFF and (state["down"] or trouble == troubles.NONE):
        trouble, lost = troubles.NONE, 0
    # A silence that began while the unit was down is part of the shutdown.
    if before and not step and not was_down and time - before > 5 * period:
        if time - before >= _PATIENCE[troubles.OUTAGE] or trouble == troubles.NONE:
            trouble, slot = troubles.OUTAGE, ABSENT
        lost = time - before

    if trouble == troubles.NONE:
        state["spent"] = max(state["spent"] - 2 * lost / _PATIENCE[troubles.OUTAGE], 0.0)
        state["good"] += lost if status != BAD_DATA else 0
        needed = max(RECOVERY * period, _RECOVERY[alarm["reason"]])
        over = state["good"] >= needed and not (state["fitful"] and state["spent"])
        if alarm["standing"] and over:
            state["spent"] = 0.0
            return True
        return False
    state["since"] = state["since"] if state["spent"] else time - lost
    state["fitful"] = state["spent"] > FITFUL and (state["fitful"] or state["good"] > 0)
    patience = max(_PATIENCE[trouble], RECOVERY * period)
    state["spent"], state["good"] = min(state["spent"] + lost / patience, 1.0), 0
    if alarm["standing"] or state["spent"] < 1:
        return False
    alarm["subject"], alarm["reason"], alarm["since"] = slot, trouble, state["since"]
    alarm["extent"] = found["detail"]
    return True
