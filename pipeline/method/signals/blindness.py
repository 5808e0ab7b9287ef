"""Counts the time for which a valve in use is not judged, and says when that is worth an alarm."""

import numpy as np

from pipeline.compiled import Struct, inlined
from pipeline.method.signals import troubles
from pipeline.method.signals.in_use import DOWN
from pipeline.method.signals.layout import ABSENT
from pipeline.method.signals.screen import Screened
from pipeline.status import BAD_DATA, OFF, OUT_OF_RANGE

RECOVERY = 10  # good samples in a row that clear a data alarm
FITFUL = 0.25  # of its patience: what a trouble must have used up for its return to count
_PATIENCE = np.array([trouble.patience for trouble in troubles.TROUBLES])
_RECOVERY = np.array([trouble.recovery for trouble in troubles.TROUBLES])


class Blindness(Struct):
    time: int
    step: int
    down: bool
    spent: float  # the share of its patience that time without a verdict has used up
    since: int
    good: int  # the time for which it has been judged again
    fitful: bool  # the trouble comes and goes, so a good spell does not show that it is over
    trouble: int  # that has used up its patience, until it is over
    slot: int
    detail: int


@inlined
def follow(state: Blindness, found: Screened, status: int, time: int, period: int) -> bool:
    """Take a sample, and say whether `trouble` has changed."""
    away, fresh, was_down = time - state.time, state.time == 0, state.down
    steady = away == period or away == state.step
    state.time, state.step, state.down = time, away, found.use == DOWN
    trouble, slot, lost = int(found.trouble), int(found.slot), away if steady else period
    if trouble == troubles.NONE and status in (OUT_OF_RANGE, BAD_DATA):
        trouble, slot = troubles.UNKNOWN if status == OUT_OF_RANGE else troubles.UNSETTLED, ABSENT
    if status == OFF and (state.down or trouble == troubles.NONE):
        trouble, lost = troubles.NONE, 0
    # A silence that began while the unit was down is part of the shutdown.
    if not (fresh or steady or was_down) and away > 5 * period:
        if away >= _PATIENCE[troubles.OUTAGE] or trouble == troubles.NONE:
            trouble, slot = troubles.OUTAGE, ABSENT
        lost = away

    if trouble == troubles.NONE:
        if not (state.spent or state.trouble):
            return False
        state.spent = max(state.spent - 2 * lost / _PATIENCE[troubles.OUTAGE], 0.0)
        state.good += lost
        needed = max(min(RECOVERY * period, _PATIENCE[troubles.OUTAGE]), _RECOVERY[state.trouble])
        if state.trouble and state.good >= needed and not (state.fitful and state.spent):
            state.spent, state.trouble = 0.0, troubles.NONE
            return True
        return False

    state.since = state.since if state.spent else time - lost
    state.fitful = state.spent > FITFUL and (state.fitful or state.good > 0)
    patience = max(_PATIENCE[trouble], RECOVERY * period)
    state.spent, state.good = min(state.spent + lost / patience, 1.0), 0
    if state.trouble or state.spent < 1:
        return False
    state.trouble, state.slot, state.detail = trouble, slot, found.detail
    return True
