"""Finds a valve that does not move at all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.clock import HOUR, MINUTE, spoken
from pipeline.compiled import Array
from pipeline.method.finding import Finding, finding, written
from pipeline.method.loop import LoopHistory, lasting
from pipeline.method.strokes import PARTS, noise_of, smoothed, spells, step_of, strokes_of

MOVE = 10.0  # % of travel: any valve that moves at all follows this
SWEEP = 20.0  # % of travel: a move that any pv would show
RESTING = 30 * MINUTE  # at a stop, which outlasts the dead time of any loop
FOR_GOOD = 12 * HOUR  # at a stop, which outlasts most overloads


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
    astray = lasting(at_stop & (abs(position - 50) < 50 - SWEEP), loop.samples_in(HOUR))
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


class _Sweep(NamedTuple):
    start: int
    arrives: int
    leaves: int
    high: bool
    lastingly: bool  # the error was still as large well after the command arrived
    plainly: bool  # the error kept its very course


def _by_sweeps(loop: LoopHistory) -> Finding | None:
    """A load can drive a sound valve to a stop too, but then the error changes its course there."""
    command = loop.during(loop.in_use & loop.automatic, "command")
    span = loop.samples_in(RESTING)
    settled = (abs(command - np.roll(command, span)) < MOVE / 2) & (abs(command - 50) < 50 - MOVE)
    free = np.isfinite(command) & ~loop.stops[0] & ~loop.stops[1]

    def recovers(row: int) -> bool:
        """A loop that comes to rest between its stops again has a valve that moves."""
        enough = min(0.15 * (len(command) - row), max(free[row:].sum() / 2, 2 * span))
        return bool(settled[row:].sum() >= enough)

    sweeps = [one for one in _unanswered(loop, command) if not recovers(one.arrives)]
    if not sweeps:
        return None
    for_good = [s for s in sweeps if s.plainly and s.leaves - s.arrives > loop.samples_in(FOR_GOOD)]
    # A load that is too much for a sound valve holds it at one stop, and never at the other.
    since = np.isfinite(command) & (np.arange(len(command)) >= min(sweeps).arrives)
    rests = all(lasting(stop & since, span).any() for stop in loop.stops)
    if rests or (len({one.high for one in sweeps}) == 2 and any(one.lastingly for one in sweeps)):
        went = "to both stops"
    elif sweeps := for_good:
        went = f"to {command[sweeps[0].arrives]:.0f}%"
    else:
        return None
    first, last = min(sweeps), max(sweeps)
    end = min(2 * last.arrives - last.start + span, len(command) - 1)
    evidence = (
        f"From {written(loop.time[first.start])} the command swept {went}, "
        f"and the {loop.controlled} did not answer."
    )
    return finding("stuck", evidence, (loop.time[first.start], loop.time[end]))


def _unanswered(loop: LoopHistory, command: Array) -> Iterator[_Sweep]:
    """Yield the sweeps into a stop that did not bring the pv back towards its setpoint."""
    pv, strokes = loop[loop.controlled], strokes_of(command, SWEEP / 4)
    edges = strokes.edges[abs(strokes.travel) >= SWEEP].round().astype(int)
    noise, resting = noise_of(pv), loop.samples_in(RESTING)
    for high, stop in enumerate(loop.stops):
        for arrives, leaves in spells(lasting(stop & np.isfinite(command), 3)):
            into = edges[(edges[:, 0] < arrives) & (edges[:, -1] >= arrives)]
            for start, middle in into[:, [PARTS // 4, PARTS // 2]]:
                after = min(arrives + max(arrives - start, resting), leaves - 1)
                if not start < middle < arrives or not step_of(pv[start:after]):
                    continue  # too quick to follow, or a frozen transmitter
                error = smoothed(loop.error[start : after + 1], (arrives - start) // 8 | 1)
                marks = np.array([start, middle, arrives, after]) - start
                _, midway, there, later = errors = error[marks] * np.sign(error[marks[1]])
                if midway > noise / 2 and there > midway / 2:
                    lastingly = leaves - arrives >= resting and 0.8 * there < later < 4 * midway
                    bends = np.ptp(np.diff(errors) / np.diff(marks)) * marks[2]
                    # A spike in the pv only kicks the command off its stop for a moment.
                    came_far = not stop[max(arrives - resting, 0) : arrives].any()
                    plainly = lastingly and came_far and bends < there / 2
                    yield _Sweep(start, arrives, leaves, bool(high), lastingly, plainly)
