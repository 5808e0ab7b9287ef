"""Follows a command from turn to turn, and says whether it cycles, and with what shape.

A sticking stem holds until its command has moved far enough and then jumps, so the command runs
straight into each turn. A cycle from tuning, or from upstream, is a sine, which slows down first.
"""

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array, Record, fields, inlined
from pipeline.method.relations.policy import RINGING

MOST_TURNS = 40
LONGEST_LEG = 3 * HOUR  # anything slower is the day's load
OVERDUE = 4  # usual legs, after which the cycle is taken to have stopped
ALIKE = 1.5  # times one of the last two swings, within which a turn repeats it
TRACEABLE = 4  # samples from one turn to the next, under which no shape can be seen
SHORTEST_STICK = MINUTE  # a controller needs longer to work through a sticking stem's band
LEAST_STICK = 2.25  # percent of travel; turns that only just count are alike, whatever made them
WIDEST_STICK = 15.0  # percent of travel; a wider cycle is a schedule's, or an unstable loop's
SINE = 0.185  # the curl of half a cosine; that of a line is 0
STRAIGHT = 0.4 * SINE  # noise makes any leg look straighter
CROOKED = 0.25  # a leg that curls more than this has a step in it
REGULAR = 0.65  # the share of turns that repeat the last; load steps spoil some
POWERS = 4

STATE = fields(
    way=int,  # of the present leg; 0 before the first
    **dict.fromkeys(("turned_at", "extreme", "errors"), float),
    # Sums of the command times each power of time: since the last turn, from then until the
    # furthest point so far, and since that point.
    **dict.fromkeys(("sums", "leg", "rest"), (float, POWERS)),
    **dict.fromkeys(("samples", "leg_samples", "leg_time", "age"), int),
    **dict.fromkeys(("turns", "swing", "usual_leg", "curl", "regularity"), float),
    swings=(float, 2),
)


@inlined
def follow(setting: Record, state: Record, command: float, error: float, step: int) -> None:
    """Count the turns in a row that are those of a cycle."""
    if state["way"] == 0:
        state["way"], state["turned_at"], state["extreme"] = 1, command, command
        state["samples"] = state["leg_samples"] = 0
        state["sums"][:] = state["leg"][:] = state["rest"][:] = 0.0
    _add(state["sums"], state["samples"], command - state["turned_at"])
    _add(state["rest"], state["samples"] - state["leg_samples"], command - state["extreme"])
    state["samples"], state["leg_time"] = state["samples"] + 1, state["leg_time"] + step
    state["errors"] += abs(error) * step
    if state["turns"] and state["leg_time"] > OVERDUE * state["usual_leg"]:
        state["turns"] = max(state["turns"] - 2 * step / state["usual_leg"], 0.0)
    state["age"] = state["age"] + step if state["turns"] else 0
    back = state["way"] * (state["extreme"] - command)
    if back < 0:
        state["extreme"], state["leg_samples"] = command, state["samples"]
        for power in range(POWERS):
            state["leg"][power], state["rest"][power] = state["sums"][power], 0.0
    if back > setting["swing"]:
        _turn(setting, state, step)
        state["way"], state["turned_at"], state["extreme"] = (
            -state["way"],
            state["extreme"],
            command,
        )
        state["samples"] = state["leg_samples"] = state["samples"] - state["leg_samples"]
        for power in range(POWERS):
            state["sums"][power] = state["leg"][power] = state["rest"][power]
            state["rest"][power] = 0.0


@inlined
def _turn(setting: Record, state: Record, step: int) -> None:
    """A load turns the command too, but by any distance, along any path and with little error."""
    swing, swings = abs(state["extreme"] - state["turned_at"]) * setting["percent"], state["swings"]
    repeats = _alike(swing, swings[0]) or _alike(swing, swings[1])
    curl = SINE
    if state["leg_samples"] >= TRACEABLE:
        curl = curl_of(state["leg"], state["leg_samples"])
    elif state["leg_samples"] * step >= SHORTEST_STICK:
        curl = 0.0
    errs = state["errors"] > state["leg_time"] * setting["error"]
    signs = int(repeats) + int(errs) + int(abs(curl) < CROOKED)
    if setting["tolerated"][2] and swing <= setting["tolerated"][2]:
        signs = 0  # or the few larger turns of a tolerated cycle would add up
    if signs == 3 and state["leg_time"] <= LONGEST_LEG:
        state["turns"] = min(state["turns"] + 1, MOST_TURNS)
        gain = 1 / state["turns"]
        state["swing"] += gain * (swing - state["swing"])
        state["curl"] += gain * (curl - state["curl"])
        # The mean of a logarithm, so that the long wait before a burst does not count for much.
        usual = state["usual_leg"] or state["leg_time"]
        state["usual_leg"] = usual ** (1 - gain) * state["leg_time"] ** gain
    elif signs < 2:
        state["turns"] = max(state["turns"] - 2, 0.0)
    state["regularity"] += (repeats - state["regularity"]) / max(state["turns"], 1.0)
    swings[0], swings[1], state["leg_time"], state["errors"] = swing, swings[0], 0, 0.0


@inlined
def _alike(one: float, other: float) -> bool:
    return one < ALIKE * other and other < ALIKE * one


@inlined
def _add(sums: Array, time: int, value: float) -> None:
    for power in range(POWERS):
        sums[power] += value
        value *= time


@inlined
def curl_of(sums: Array, count: int) -> float:
    """Give a leg's cubic Legendre term, against its linear one, from its sums.

    >>> import numpy as np
    >>> time = np.arange(200.0)
    >>> for leg in (time, np.cos(time * np.pi / 199)):
    ...     print(f"{abs(curl_of(leg @ np.vander(time, 4, True), 200)):.2f}")
    0.00
    0.19
    """
    n, mid = float(count), (count - 1) / 2
    first = sums[1] - mid * sums[0]
    third = sums[3] - 3 * mid * sums[2] + 3 * mid**2 * sums[1] - mid**3 * sums[0]
    slope = first / (n * (n * n - 1) / 12)
    norm = n * (n * n - 1) * (n * n - 4) * (n * n - 9) / 2800
    cubic = (third - first * (3 * n * n - 7) / 20) / norm
    return float(-0.4 * cubic * (n / 2) ** 2 / slope) if slope else 0.0


@inlined
def is_stick_slip(state: Record) -> bool:
    """Noise turns sharply too, but not after the same distance each time."""
    lasts = state["age"] > RINGING and LEAST_STICK < state["swing"] < WIDEST_STICK
    return bool(lasts and state["curl"] < STRAIGHT and state["regularity"] > REGULAR)
