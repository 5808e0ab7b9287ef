"""Tests a command for a cycle, and keeps a clip of it for the survey's verdict on stiction."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pipeline.compiled import Array, Struct, inlined
from pipeline.method import rhythm
from pipeline.method.tests.base import CYCLE, RINGING, STICK_SLIP, Test

MOST_TURNS = 40
OVERDUE = 4  # usual legs, after which the cycle is taken to have stopped
ALIKE = 1.5  # times one of the last two swings, within which a turn repeats it
CONVINCING = 3  # verdicts that it sticks, or one plain one
CLIP = 256  # points of command, pv and setpoint
CLIP_TURNS = 9  # that the verdict needs


class Cycling(Struct):
    rhythm: rhythm.Rhythm
    turns: float  # in a row that are those of a cycle
    swing: float  # its usual one, in percent of travel
    swings: Annotated[Array, float, 2]  # the last two
    idle: int  # the time since the last turn that was one of them
    usual_leg: float
    errors: float  # of the pv, summed over this leg
    age: int
    sticks: int  # verdicts that it does, less those that it does not
    band: float  # by how much
    judged_swing: float  # at the last verdict
    clipped: int  # samples
    stride: int  # of those, in each point, less one
    clip_turns: int


class Clip(Struct):
    """Kept apart, since a valve whose stem is seen needs none."""

    points: Annotated[Array, np.float32, CLIP, 3]


@dataclass(frozen=True)
class Cycle(Test):
    """A loop that hunts: the turns in a row that repeat a swing, with the pv off its setpoint.

    >>> state = Cycling.zeros(1)[0]
    >>> for command in 50 + 3 * np.sin(np.arange(600) * np.pi / 30):
    ...     _ = cycle(state, command, 1.0, 0.1, 1.5, 0.0, 10**7)
    >>> int(state.turns), round(float(state.swing))
    (18, 6)
    """

    first = CYCLE


@dataclass(frozen=True)
class StickSlip(Test):
    """A cycle of the valve's own making: the clips in a row that `stiction.verdict` finds so.

    >>> state = Cycling.zeros(1)[0]
    >>> state.turns, state.age, state.sticks = 30, 2 * RINGING, CONVINCING
    >>> stick_slip(state)
    True
    """

    first, learned = STICK_SLIP, False


@inlined
def cycle(
    state: Cycling,
    command: float,
    error: float,
    usual_error: float,
    least_swing: float,
    tolerated: float,
    step: int,
) -> bool:
    """Follow the command, in percent of travel, and say whether it has just turned."""
    state.idle += step
    state.errors += abs(error) * step
    if state.turns and state.idle > OVERDUE * state.usual_leg:
        state.turns = max(state.turns - 2 * step / state.usual_leg, 0.0)
    state.age = state.age + step if state.turns else 0
    swing, leg_time = rhythm.follow(state.rhythm, command, least_swing, step), state.rhythm.last_leg
    if not swing:
        return False
    # A load turns the command too, but by any distance and with little error.
    repeats = _alike(swing, state.swings[0]) or _alike(swing, state.swings[1])
    errs = state.errors > leg_time * usual_error
    if repeats and errs and swing > tolerated and 2 * leg_time <= rhythm.SLOWEST:
        state.turns, state.idle = min(state.turns + 1, MOST_TURNS), 0
        gain = 1 / state.turns
        state.swing += gain * (swing - state.swing)
        # The mean of a logarithm, so that the long wait before a burst does not count for much.
        usual = state.usual_leg or leg_time
        state.usual_leg = usual ** (1 - gain) * leg_time**gain
    elif not (repeats or errs) or swing <= tolerated:
        state.turns = max(state.turns - 2, 0.0)
    state.swings[0], state.swings[1], state.errors = swing, state.swings[0], 0.0
    return True


@inlined
def stick_slip(state: Cycling) -> bool:
    return bool(state.age > RINGING and state.sticks >= CONVINCING)


@inlined
def _alike(one: float, other: float) -> bool:
    return one < ALIKE * other and other < ALIKE * one


@inlined
def record(
    state: Cycling, clip: Array, command: float, pv: float, setpoint: float, turned: bool
) -> bool:
    """Add to the clip while there is a cycle, and say whether it is ready for a verdict."""
    if not state.turns:
        state.clipped = state.stride = state.clip_turns = state.sticks = 0
        state.judged_swing = 0.0
        return False
    width = state.stride + 1
    if state.clipped == CLIP * width:  # too few turns so far: make room at half the detail
        for point in range(CLIP // 2):
            for tag in range(3):
                clip[point, tag] = (clip[2 * point, tag] + clip[2 * point + 1, tag]) / 2
        width, state.stride = 2 * width, 2 * width - 1
    point, gain = clip[state.clipped // width], 1 / (state.clipped % width + 1)
    point[0] += gain * (command - point[0])
    point[1] += gain * (pv - point[1])
    point[2] += gain * (setpoint - point[2])
    state.clipped, state.clip_turns = state.clipped + 1, state.clip_turns + turned
    return state.clip_turns >= CLIP_TURNS and (
        state.clipped == CLIP * width or (turned and state.clip_turns >= 4 * CLIP_TURNS)
    )
