"""Finds a valve that does not move at all."""

import numpy as np

from pipeline.clock import HOUR, MINUTE, spoken
from pipeline.compiled import Array, Rows, kernel
from pipeline.method.finding import Finding, finding, written
from pipeline.method.loop import LoopHistory, lasting
from pipeline.method.strokes import noise_of, step_of, strokes_of
from pipeline.method.tests.loop import (
    ASTRAY,
    IN_CONTROL,
    LEAST_STALL,
    SHAKE,
    Stay,
    Sweep,
    least_answer,
    no_answer,
    stall,
)

FINEST = 0.002  # of the pv: an error under this is usual, though compression has hidden its noise
MOVE = 10.0  # % of travel: any valve that moves at all follows this
ASIDE = 20.0  # % of travel: no stem that follows is so far from a stop at which its command rests


def find_stuck(loop: LoopHistory, cycles: bool) -> Finding | None:
    """A loop that `cycles` from stop to stop is being answered, however late."""
    if "command" not in loop or not loop.scaled:
        return None
    if "position" in loop and not np.allclose(loop["command"], loop["position"], equal_nan=True):
        return _by_position(loop)
    return None if cycles else _by_sweeps(loop)


def _by_position(loop: LoopHistory) -> Finding | None:
    rows = loop.in_use & np.isfinite(loop["position"])
    command, position = loop.during(rows, "command"), loop.during(rows, "position")
    moves = strokes_of(command, MOVE)
    # A move's first part may reach back through days in which the valve still followed.
    starts, stops = moves.edges[:, [1, -1]].T.astype(int)
    ends = stops + loop.samples_in(2 * MINUTE) + 1  # time for the slowest actuator
    reach = [
        np.ptp(np.nanquantile(position[a:b], [0.02, 0.98]))
        for a, b in zip(starts, ends, strict=True)
    ]
    ignored = np.array(reach) < 0.1 * abs(moves.travel)
    at_stop = rows & loop.automatic & (loop.stops[0] | loop.stops[1])
    # With no move to judge by, the position may be read from either end.
    astray = lasting(at_stop & (abs(position - 50) < 50 - ASIDE), loop.samples_in(HOUR))
    if ignored.any() and (ignored.mean() >= 0.5 or ignored[-2:].all()):
        first, last = starts[ignored][0], stops[ignored][-1]
        asked = f"moved by up to {abs(moves.travel[ignored]).max():.0f}% of travel"
    elif not len(moves) and astray.any():
        first, last = np.flatnonzero(astray)[[0, -1]]
        asked = f"stood at {command[last]:.0f}% for {spoken(astray.sum() * loop.period)}"
    else:
        return None
    # A loop that still controls has a dead position transmitter, and no stuck valve.
    flow = loop["flow"][first : last + 1]
    known = np.isfinite(flow + command[first : last + 1])
    if known.sum() > 2 and np.ptp(flow[known]) > 0.2 * loop.high_flow and not astray.any():
        follows = np.corrcoef(flow[known], command[first : last + 1][known])[0, 1]
        if abs(follows) > 0.7:
            return None
    if "setpoint" in loop and loop.automatic[first:].mean() > 0.5 > 20 * at_stop[first:].mean():
        return None
    evidence = f"The position stayed at {position[last]:.0f}% while the command {asked}."
    shown = max(first - min((last - first) // 2, loop.samples_in(HOUR)), 0)
    return finding("stuck", evidence, (loop.time[shown], loop.time[last]))


def _by_sweeps(loop: LoopHistory) -> Finding | None:
    """Run the monitor's test. A loop that may never have worked shows only its noise as usual."""
    rows = np.flatnonzero(loop.in_use & loop.automatic & np.isfinite(loop.error))
    command, pv = (
        np.select(loop.stops, (0.0, 100.0), loop["command"])[rows],
        loop[loop.controlled][rows],
    )
    if not len(rows) or not step_of(pv):  # a frozen transmitter answers nothing
        return None
    usual = max(noise_of(pv), step_of(pv) / 2, FINEST * abs(float(np.median(pv))))
    answer, longest = least_answer(command, pv, 100.0, usual), max(LEAST_STALL, 2 * loop.period)
    stays, sweeps, error = Stay.zeros(1), Sweep.zeros(1), loop.error[rows]
    first, last = _unanswered(
        stays, sweeps, command, pv, error, usual, answer, longest, loop.period
    )
    if not sweeps[0].stuck:
        return None
    start, end = loop.time[rows[[first, last]]]
    evidence = (
        f"From {written(start)} the command swept its travel to a stop, "
        f"and the {loop.controlled} did not answer."
    )
    return finding("stuck", evidence, (start, end))


@kernel
def _unanswered(
    stays: Rows[Stay],
    sweeps: Rows[Sweep],
    command: Array,
    pv: Array,
    error: Array,
    usual: float,
    answer: float,
    longest_stall: int,
    period: int,
) -> tuple[int, int]:
    """Give the rows at which the command last rested in control, and was then found stuck."""
    stay, sweep, first, last = stays[0], sweeps[0], 0, 0
    for row in range(len(command)):
        stall(stay, command[row], SHAKE, 100 - SHAKE, abs(error[row]) > ASTRAY * usual, period)
        last = last if sweep.stuck else row
        no_answer(sweep, stay, command[row], pv[row], error[row], answer, longest_stall, period)
        first = row if sweep.rested > IN_CONTROL and not sweep.stuck else first
    return first, last
