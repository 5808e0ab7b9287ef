"""Counts what each valve does, hour by hour: its travel, reversals, time at a stop, and cycling.

The counts add up to daily figures. They need no model, and work from readings as they come.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Record, compiled, fields, inlined, records
from pipeline.method.signals.layout import AT_STOP, Layout, Tag
from pipeline.method.signals.routing import Readings

# A move counts once the command has turned back by this much, in % of travel. The first, which a
# sound valve's friction would swallow, is for travel and reversals; a cycle may show at any other.
TURNS = np.array([0.5, 1.0, 4.0, 16.0])
ALIKE = 1.25  # the ratio of one cycle's length to the last one's
IN_A_ROW = 4  # such cycles, which noise seldom makes
SLOWEST = 6 * HOUR  # slower swings are shifts and days
MOST_MODES = 16
DRIVE, PV, SETPOINT, MODE, RUNNING, OTHER = range(6)

# Durations are in µs. `error` and `periods` are weighted by `aimed` and `cycling`.
SUMS = (
    *("in_use", "automatic", "at_low", "at_high", "aimed", "error"),
    *("travel", "reversals", "cycling", "periods"),
)
COUNTS = fields(valve=int, first=int, last=int, **dict.fromkeys(SUMS, float))
_VALVE = fields(low=float, span=float, largest=float, silence=int, auto=(float, MOST_MODES))
_STATE = fields(values=(float, OTHER), cycled=int)
_STROKE = fields(direction=float, furthest=float, at=int, crest=int, period=int, alike=int)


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
        self._valves = records(_VALVE, map(_settings, gauges))
        self._counts = np.zeros(len(gauges), COUNTS)
        self._counts["valve"] = np.arange(len(gauges))
        self._state = np.zeros(len(gauges), _STATE)
        self._state["values"] = np.nan
        self._strokes = np.zeros((len(gauges), len(TURNS)), _STROKE)
        self._strokes["furthest"] = np.nan

    def add(self, readings: Readings) -> Array:
        """Take readings in order of time within each valve, and return the hours that closed."""
        settings = self._kind, self._valve_of, self._valves
        return _add(*settings, self._counts, self._state, self._strokes, *readings)

    def take(self) -> Array:
        """Return the counts of the open hours, which then start afresh."""
        taken: Array = self._counts[self._counts["in_use"] > 0]
        self._counts["first"] = self._counts["last"]
        for name in SUMS:
            self._counts[name] = 0
        return taken

    def succeed(self, earlier: "Duty", new: Array, old: Array) -> None:
        """Go on from another, in which the valves `new` had the numbers `old`."""
        self._counts[new], self._state[new] = earlier._counts[old], earlier._state[old]
        self._strokes[new] = earlier._strokes[old]
        self._counts["valve"][new] = new


def _settings(gauge: Gauge) -> dict[str, object]:
    low, high = gauge.travel
    auto = [*gauge.auto, *[np.nan] * MOST_MODES][:MOST_MODES]
    return vars(gauge) | {"low": low, "span": high - low, "auto": auto}


@compiled
def _add(
    kinds: Array,
    valve_of: Array,
    valves: Array,
    counts: Array,
    states: Array,
    strokes: Array,
    channels: Array,
    times: Array,
    values: Array,
) -> Array:
    closed, count = np.empty(len(times), counts.dtype), 0
    for index, channel in enumerate(channels):
        number, kind, time, value = valve_of[channel], kinds[channel], times[index], values[index]
        valve, own, now = valves[number], counts[number], states[number]["values"]
        if time < own["last"]:
            continue
        if time - own["last"] > valve["silence"]:
            now[DRIVE] = now[PV] = np.nan
        used = not np.isnan(now[DRIVE]) and now[RUNNING] != 0
        if used and time > own["last"]:
            _wait(own, now, valve["auto"], time - own["last"])
        if time // HOUR != own["first"] // HOUR:
            if own["in_use"]:
                closed[count], count = own, count + 1
                closed[count - 1]["last"] = time
            counts[number : number + 1].view(np.float64)[3:] = 0
            own["first"] = time
        own["last"] = time
        if kind == DRIVE:
            value = 100 * (value - valve["low"]) / valve["span"]
            now[DRIVE] = min(max(value, 0), 100) if abs(value - 50) < 75 else np.nan
            for level in range(len(TURNS)):
                stroke = strokes[number, level]
                if not used or np.isnan(now[DRIVE]):
                    stroke["furthest"], stroke["direction"], stroke["alike"] = now[DRIVE], 0, 0
                else:
                    _move(stroke, own, states[number], level, now[DRIVE], time)
        elif kind != OTHER:
            now[kind] = value if kind > SETPOINT or abs(value) < valve["largest"] else np.nan
    return closed[:count].copy()


@inlined
def _wait(own: Record, now: Array, auto: Array, duration: int) -> None:
    automatic = np.isnan(now[MODE])
    for mode in auto:
        automatic |= mode == now[MODE]
    own["in_use"] += duration
    own["automatic"] += duration * automatic
    own["at_low"] += duration * (now[DRIVE] <= 100 * AT_STOP)
    own["at_high"] += duration * (now[DRIVE] >= 100 - 100 * AT_STOP)
    if automatic and not np.isnan(now[PV] - now[SETPOINT]):
        own["aimed"] += duration
        own["error"] += duration * abs(now[PV] - now[SETPOINT])


@inlined
def _move(stroke: Record, own: Record, state: Record, level: int, drive: float, time: int) -> None:
    move = drive - stroke["furthest"]
    turns = move * stroke["direction"] <= 0
    if turns and not abs(move) > TURNS[level]:
        return
    if not level:
        own["travel"] += abs(move)
        own["reversals"] += turns and stroke["direction"] != 0
    elif turns and stroke["direction"] > 0:
        period = stroke["at"] - stroke["crest"]
        alike = stroke["period"] / ALIKE < period < min(stroke["period"] * ALIKE, SLOWEST)
        stroke["alike"] = (stroke["alike"] + 1) * alike
        stroke["crest"], stroke["period"] = stroke["at"], period
        if stroke["alike"] >= IN_A_ROW:
            new = min(period, time - state["cycled"])  # the other levels see the same cycle
            own["cycling"] += new
            own["periods"] += float(new) * period
            state["cycled"] = time
    stroke["furthest"], stroke["direction"], stroke["at"] = drive, np.sign(move), time
