"""Counts what each valve does, hour by hour: its travel, reversals, time at a stop, and cycling.

The counts add up to daily figures. They need no model, and work from readings as they come.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Rows, Struct, inlined, kernel
from pipeline.method import rhythm
from pipeline.method.signals.in_use import MOST_MODES
from pipeline.method.signals.layout import AT_STOP, Layout, Tag
from pipeline.method.signals.routing import Readings
from pipeline.method.stem import FRICTION
from pipeline.method.strokes import Leg, turns

DRIVE, PV, SETPOINT, MODE, RUNNING, OTHER = range(6)


class Counts(Struct):
    """Of one valve and hour. Durations are in µs."""

    valve: int
    first: int
    last: int
    in_use: float
    automatic: float
    at_low: float
    at_high: float
    aimed: float
    error: float  # weighted by `aimed`
    travel: float
    reversals: float
    cycling: float
    periods: float  # weighted by `cycling`


SUMS = tuple(name for name, kind in Counts.__annotations__.items() if kind is float)


class _Valve(Struct):
    low: float
    span: float
    largest: float
    silence: int
    auto: Annotated[Array, float, MOST_MODES]


class _State(Struct):
    values: Annotated[Array, float, OTHER]
    driven: int  # the time of the drive's last reading
    leg: Leg
    rhythm: rhythm.Rhythm


@dataclass(frozen=True)
class Gauge:
    """How to read one valve's channels."""

    roles: Sequence[str]
    travel: tuple[float, float] = (0.0, 100.0)
    auto: Sequence[float] = (1.0,)
    silence: int = HOUR  # a longer time without readings is not counted
    largest: float = np.inf  # a pv or setpoint beyond this is a code

    @classmethod
    def of(cls, layout: Layout) -> "Gauge":
        def first(*roles: str) -> list[Tag]:
            return [tag for role in roles for tag in layout.tags if tag.role == role]

        drives, controlled = first("command", "position"), first("pv", "setpoint", "flow")
        largest = 30 * max((max(abs(tag.least), abs(tag.most)) for tag in controlled), default=0)
        travel = drives[0].travel if drives else (0.0, 100.0)
        roles = [tag.role for tag in layout.tags]
        return cls(roles, travel, layout.auto, layout.silence, largest or np.inf)

    def kinds(self) -> list[int]:
        drive = "command" if "command" in self.roles else "position"
        pv = "pv" if "pv" in self.roles else "flow"
        kinds = {drive: DRIVE, pv: PV, "setpoint": SETPOINT, "mode": MODE, "running": RUNNING}
        return [kinds.get(role, OTHER) for role in self.roles]


class Duty:
    """Channels number the valves' tags end to end, as the engine's do.

    >>> duty = Duty([Gauge(["command"])])
    >>> commands = np.array([40.0, 45.0, 42.0, 42.1, 41.9, 50.0])
    >>> _ = duty.add(Readings(np.zeros(6, np.int32), 10**6 * np.arange(1, 7), commands))
    >>> [(round(one["travel"].item(), 1), one["reversals"].item()) for one in duty.take()]
    [(16.2, 2.0)]
    """

    def __init__(self, gauges: Sequence[Gauge]) -> None:
        self._kind = np.array([kind for gauge in gauges for kind in gauge.kinds()], np.int8)
        self._valve_of = np.repeat(np.arange(len(gauges)), [len(gauge.roles) for gauge in gauges])
        self._valves = _Valve.rows(map(_settings, gauges))
        self._counts = Counts.zeros(len(gauges))
        self._counts["valve"] = np.arange(len(gauges))
        self._state = _State.zeros(len(gauges))
        self._state["values"] = np.nan

    def add(self, readings: Readings) -> Array:
        """Take readings in order of time within each valve, and return the hours that closed."""
        settings = self._kind, self._valve_of, self._valves
        closed = Counts.empty(len(readings.time))
        count = _add(*settings, self._counts, self._state, *readings, closed)
        return np.array(closed[:count])

    def take(self) -> Array:
        """Return the counts of the open hours, which then start afresh."""
        taken = np.asarray(self._counts[self._counts["in_use"] > 0])
        self._counts["first"] = self._counts["last"]
        for name in SUMS:
            self._counts[name] = 0
        return taken

    def succeed(self, earlier: "Duty", new: Array, old: Array) -> None:
        """Go on from another, in which the valves `new` had the numbers `old`."""
        self._counts[new], self._state[new] = earlier._counts[old], earlier._state[old]
        self._counts["valve"][new] = new


def _settings(gauge: Gauge) -> dict[str, object]:
    low, high = gauge.travel
    auto = [*gauge.auto, *[np.nan] * MOST_MODES][:MOST_MODES]
    return vars(gauge) | {"low": low, "span": high - low, "auto": auto}


@kernel
def _add(
    kinds: Array,
    valve_of: Array,
    valves: Rows[_Valve],
    counts: Rows[Counts],
    states: Rows[_State],
    channels: Array,
    times: Array,
    values: Array,
    closed: Rows[Counts],
) -> int:
    count = 0
    for index, channel in enumerate(channels):
        number, kind, time, value = valve_of[channel], kinds[channel], times[index], values[index]
        valve, own, now = valves[number], counts[number], states[number].values
        if time < own.last:
            continue
        if time - own.last > valve.silence:
            now[DRIVE] = now[PV] = np.nan
        used = not np.isnan(now[DRIVE]) and now[RUNNING] != 0
        if used and time > own.last:
            _wait(own, now, valve.auto, time - own.last)
        if time // HOUR != own.first // HOUR:
            if own.in_use:
                closed[count], count = own, count + 1
                closed[count - 1].last = time
            _begin_hour(own, time)
        own.last = time
        if kind == DRIVE:
            value = 100 * (value - valve.low) / valve.span
            now[DRIVE] = min(max(value, 0), 100) if abs(value - 50) < 75 else np.nan
            _move(states[number], own, used, time)
        elif kind != OTHER:
            now[kind] = value if kind > SETPOINT or abs(value) < valve.largest else np.nan
    return count


@inlined
def _wait(own: Counts, now: Array, auto: Array, duration: int) -> None:
    automatic = np.isnan(now[MODE])
    for mode in auto:
        automatic |= mode == now[MODE]
    own.in_use += duration
    own.automatic += duration * automatic
    own.at_low += duration * (now[DRIVE] <= 100 * AT_STOP)
    own.at_high += duration * (now[DRIVE] >= 100 - 100 * AT_STOP)
    if automatic and not np.isnan(now[PV] - now[SETPOINT]):
        own.aimed += duration
        own.error += duration * abs(now[PV] - now[SETPOINT])


@inlined
def _move(state: _State, own: Counts, used: bool, time: int) -> None:
    drive, before, beat = state.values[DRIVE], state.leg.furthest, state.rhythm
    step, state.driven = time - state.driven, time
    if not used or np.isnan(drive):
        state.leg.furthest = beat.leg.furthest = drive
        state.leg.way = beat.leg.way = beat.alike = 0
        return
    own.reversals += turns(state.leg, drive, FRICTION) > 0
    own.travel += abs(state.leg.furthest - before)
    rhythm.follow(beat, drive, rhythm.LEAST_SWING, step)
    if rhythm.is_regular(beat):
        own.cycling += step
        own.periods += float(step) * beat.period


@inlined
def _begin_hour(own: Counts, time: int) -> None:
    own.first = time
    own.in_use = own.automatic = own.at_low = own.at_high = own.aimed = own.error = 0.0
    own.travel = own.reversals = own.cycling = own.periods = 0.0
