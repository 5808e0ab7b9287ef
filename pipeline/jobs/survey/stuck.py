"""Finds a valve that does not move at all."""

import numpy as np
import pandas as pd

from pipeline.clock import HOUR, spoken
from pipeline.compiled import Array, Rows, kernel
from pipeline.jobs.survey.service import OFTEN
from pipeline.method import stem
from pipeline.method.blocks import SUMS
from pipeline.method.finding import Finding, finding, written
from pipeline.method.loop import LoopHistory, lasting
from pipeline.method.ranks import median, quantiles
from pipeline.method.signals.layout import ASIDE
from pipeline.method.strokes import noise_of, spells, step_of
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
MEAN_STEP = 2 / np.sqrt(np.pi)  # of Gaussian noise, in its standard deviations
FOLLOWS = 0.7  # the least correlation with the command, of a tag that follows it


def find_stuck(loop: LoopHistory, cycles: bool) -> Finding | None:
    """A loop that `cycles` from stop to stop is being answered, however late."""
    if "command" not in loop or not loop.scaled:
        return None
    if "position" in loop and not np.allclose(loop["command"], loop["position"], equal_nan=True):
        return _by_position(loop)
    return None if cycles else _by_sweeps(loop)


def _by_position(loop: LoopHistory) -> Finding | None:
    rows = np.flatnonzero(loop.in_use & np.isfinite(loop["position"]))
    if not len(rows):
        return None
    command, position = loop["command"][rows], loop["position"][rows]
    if position.std() > stem.FRICTION and _likeness(command, position) < -FOLLOWS:
        position = 100 - position
    at_stop = (loop.automatic & (loop.stops[0] | loop.stops[1]))[rows]
    if not (spell := _last_seizure(loop, command, position, at_stop)):
        return None
    first, stop = spell
    if _still_controls(loop, rows[first:stop], at_stop[first:stop]):
        return None
    furthest = command[first + np.argmax(abs(command - position)[first:stop])]
    evidence = (
        f"The position stayed at {position[stop - 1]:.0f}% for "
        f"{spoken((stop - first) * loop.period)}, while the command went to {furthest:.0f}%."
    )
    if stop < len(rows):
        evidence += f" It has moved again since {written(loop.time[rows[stop - 1]])}."
    shown = max(first - min((stop - first) // 2, loop.samples_in(HOUR)), 0)
    return finding("stuck", evidence, (loop.time[rows[shown]], loop.time[rows[stop - 1]]))


def _last_seizure(
    loop: LoopHistory, command: Array, position: Array, at_stop: Array
) -> tuple[int, int] | None:
    """Follow the stem as the monitor does. A spell counts if it still lasts, or is one of many."""
    tremor = stem.tremor_of(MEAN_STEP * noise_of(position), loop.steps.get("position", 0.0))
    stood, own = np.empty(len(command), np.int64), stem.Stem.zeros(1)
    _follow(own, np.zeros(SUMS), command, position, max(tremor, stem.FRICTION), stood)
    seized = (stood > 0) & (abs(command - position) > stem.SEIZED / 2)
    if np.ptp(command) < stem.SEIZED:  # with no move to judge by, it may be read from either end
        seized = at_stop & (abs(position - 50) < 50 - 100 * ASIDE)
    if not (seized := lasting(seized, loop.samples_in(HOUR))).any():
        return None
    first, stop = spells(seized)[-1]
    stands = np.ptp(quantiles(position[first:], [0.02, 0.98])) < stem.SEIZED / 2
    spell = min(first, stop - stood[stop - 1]), len(command) if stands else stop
    return spell if stands or seized.mean() >= OFTEN else None


def _still_controls(loop: LoopHistory, rows: Array, at_stop: Array) -> bool:
    """It then has a dead position transmitter, and no stuck valve."""
    flow = loop["flow"][rows]
    moves = np.fmax.reduce(flow) - np.fmin.reduce(flow) > 0.2 * loop.high_flow
    if moves and not at_stop.any() and abs(_likeness(loop["command"][rows], flow)) > FOLLOWS:
        return True
    return "setpoint" in loop and bool(loop.automatic[rows].mean() > 0.5 > 20 * at_stop.mean())


def _likeness(command: Array, other: Array) -> float:
    return float(pd.Series(command).corr(pd.Series(other))) if np.ptp(command) else 0.0


@kernel
def _follow(
    stems: Rows[stem.Stem], block: Array, command: Array, position: Array, tremor: float, out: Array
) -> None:
    """Give for how many samples it has stood, wherever it is seized."""
    own, still = stems[0], 0
    own.rest, own.least, own.most = position[0], command[0], command[0]
    for row in range(len(command)):
        rest = own.rest
        stem.follow(own, block, position[row], command[row], tremor)
        still = still * (own.rest == rest) + 1
        out[row] = still * stem.is_seized(own, 1.0)


def _by_sweeps(loop: LoopHistory) -> Finding | None:
    """Run the monitor's test. A loop that may never have worked shows only its noise as usual."""
    rows = np.flatnonzero(loop.in_use & loop.automatic & np.isfinite(loop.error))
    command, pv = (
        np.select(loop.stops, (0.0, 100.0), loop["command"])[rows],
        loop[loop.controlled][rows],
    )
    if not len(rows) or not step_of(pv):  # a frozen transmitter answers nothing
        return None
    usual = max(noise_of(pv), step_of(pv) / 2, FINEST * abs(median(pv)))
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
