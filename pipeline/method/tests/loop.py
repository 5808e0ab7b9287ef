"""Tests of a loop whose load is not measured, by what its command does."""

from dataclasses import dataclass

import numpy as np

from pipeline.clock import DAY, HOUR, MINUTE
from pipeline.compiled import Array, Struct, inlined
from pipeline.method.ranks import median
from pipeline.method.tests.base import NO_ANSWER, STALL, Test

ASTRAY = 3.0  # usual errors, past which the pv is off its setpoint
LEAST_STALL = 10 * MINUTE  # a sound loop answers a large step of its load from a stop
LOOP_GAIN = 0.1  # no controller is tuned so feebly that its gain times the valve's is under this
TO_ANSWER = 20 * MINUTE  # at the second stop; longer than the dead time of any usual loop
IN_CONTROL = HOUR  # at rest, after which the valve has proved itself
LONGEST_SWEEP = 8 * HOUR  # off the stops, which proves the valve of a loop that never rests
FORGOTTEN = 30 * DAY  # the time constant with which past stalls fade
PROOF_OF_REPAIR = 3  # times as long, once it has been found stuck
# In percent of travel.
SHAKE = 3.0  # by which noise moves a command that is at its stop
AT_REST = 5.0
SWEPT_BACK = 50.0


class Stay(Struct):
    stop: int  # at which the command is: -1, 1, or 0 for neither
    stalled: int  # for so long, with the pv away from its setpoint
    longest: int  # that this stay has been so
    habit: float  # the longest of those before it, which fades


@dataclass(frozen=True)
class Stall(Test):
    """Lost control: the seconds for which the command is at a stop and the pv off its setpoint.

    >>> stay = Stay.zeros(1)[0]
    >>> for command, astray in [(90, True), (100, True), (100, True), (98, True), (100, False)]:
    ...     stall(stay, command, 1.0, 99.0, astray, 60)
    ...     print(stay.stalled, end=" ")
    0 0 60 120 60
    """

    first, learned = STALL, False


@inlined
def stall(stay: Stay, command: float, low: float, high: float, astray: bool, step: int) -> None:
    """The command and its two stops are in percent of travel."""
    stop = -1 if command <= low + SHAKE * (stay.stop < 0) else 0
    stop = 1 if command >= high - SHAKE * (stay.stop > 0) else stop
    stays = stop == stay.stop != 0
    stay.stalled = max(stay.stalled + (step if astray else -step), 0) if stays else 0
    stay.habit = max(stay.habit * (1 - step / FORGOTTEN), stay.longest * (not stays))
    stay.stop, stay.longest = stop, max(stay.longest, stay.stalled) * stays


class Sweep(Struct):
    lost_at: int  # the stop at which the loop last lost control, until it has regained it
    lost_above: bool  # with the pv above its setpoint
    away: float  # how far the command has come back from there
    resting_at: float
    rested: int
    longest_rest: int
    free: int  # the time since any stop
    stuck: bool
    pv: float  # smoothed; and since the command left that stop:
    lowest: float
    highest: float
    rose: float
    fell: float


@dataclass(frozen=True)
class NoAnswer(Test):
    """A seized stem: the command stalls, sweeps its travel and stalls again, and the pv never
    turns towards its setpoint. No load explains that.

    >>> stay, sweep = Stay.zeros(1)[0], Sweep.zeros(1)[0]
    >>> for command, error in [(100, -5)] * 30 + [(50, 5)] + [(0, 5)] * 30:
    ...     stall(stay, command, 1.0, 99.0, True, MINUTE)
    ...     no_answer(sweep, stay, command, 50.0, error, 2.0, 10 * MINUTE, MINUTE)
    >>> bool(sweep.stuck)
    True
    """

    first, learned = NO_ANSWER, False


def least_answer(command: Array, pv: Array, travel: float, usual_error: float) -> float:
    """Give the least that a sound valve moves the pv, from one stop to the other.

    The controller's gain shows in how its command moves with the pv from sample to sample.
    """
    moves, steps = (median(np.abs(np.diff(series))) for series in (command, pv))
    answer = LOOP_GAIN * travel * max(steps, 1e-12) / max(moves, 1e-12)
    return float(np.clip(answer, 6 * usual_error, 40 * usual_error))


@inlined
def no_answer(
    sweep: Sweep,
    stay: Stay,
    command: float,
    pv: float,
    error: float,
    answer: float,
    longest_stall: float,
    step: int,
) -> None:
    # Only a valve that answers lets its command come to rest between the stops.
    if stay.stop or abs(command - sweep.resting_at) > AT_REST:
        sweep.resting_at, sweep.rested = command, 0
    sweep.rested += step
    sweep.free = 0 if stay.stop else sweep.free + step
    sweep.longest_rest = max(sweep.longest_rest, sweep.rested)
    proof = PROOF_OF_REPAIR if sweep.stuck else 1
    if sweep.rested > IN_CONTROL * proof or sweep.free > LONGEST_SWEEP * proof:
        sweep.lost_at, sweep.stuck = 0, False

    sweep.pv += (pv - sweep.pv) * min(step / MINUTE, 1.0)
    lost = stay.stalled > longest_stall
    came_back = sweep.away > SWEPT_BACK and sweep.longest_rest < IN_CONTROL / 2
    # At both stops with the same error, it is the controller's action that has been changed over.
    reverses = stay.stop == -sweep.lost_at and sweep.lost_above != (error > 0)
    came_back &= stay.stop == sweep.lost_at
    waiting = lost and sweep.lost_at != 0 and (reverses or came_back)
    if waiting and stay.stalled > TO_ANSWER:
        sweep.stuck |= (sweep.rose if error < 0 else sweep.fell) < answer
        waiting = False
    if lost and not waiting:
        sweep.lost_above = sweep.lost_above if sweep.lost_at == stay.stop else error > 0
        sweep.lost_at, sweep.away, sweep.longest_rest = stay.stop, 0.0, 0
        sweep.lowest = sweep.highest = sweep.pv
        sweep.rose = sweep.fell = 0.0
    elif sweep.lost_at and not stay.stop:
        sweep.away = max(sweep.away, 100 - command if sweep.lost_at > 0 else command)
    sweep.lowest, sweep.highest = min(sweep.lowest, sweep.pv), max(sweep.highest, sweep.pv)
    sweep.rose = max(sweep.rose, sweep.pv - sweep.lowest)
    sweep.fell = max(sweep.fell, sweep.highest - sweep.pv)
