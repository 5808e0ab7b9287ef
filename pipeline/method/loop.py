"""One valve's readings on a grid, with when it was in use, in automatic and at a stop.

The monitor's screen sets aside what a model cannot judge, such as a loop in manual or at a stop.
Those are what a survey looks for, so it starts from the values themselves.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array
from pipeline.method.ranks import median, quantile
from pipeline.method.signals.layout import AT_STOP
from pipeline.method.strokes import spells, step_of

NO_FLOW = 0.03  # of a high flow: about where meters cut off
COARSE = 0.25  # % of travel: a controller with no deadband takes smaller steps
FROZEN = 12 * HOUR
LEFT_ALONE = HOUR  # no controller holds its command this long while the pv moves


@dataclass(frozen=True)
class LoopHistory:
    valve: str
    period: int
    time: Array
    values: dict[str, Array]  # by role; NaN where missing. Openings in % of travel, mode 1 or 0
    compressed: frozenset[str] = frozenset()  # roles whose readings were joined by straight lines
    scaled: bool = True  # False if the command's scale is unknown, as when its mean was removed
    reverse: bool = False  # it is shut at 100%
    units: dict[str, str] = field(default_factory=dict)  # by role, where they are declared
    steps: dict[str, float] = field(default_factory=dict)  # at which an opening is logged, if it is

    def __contains__(self, role: str) -> bool:
        return role in self.values

    def __getitem__(self, role: str) -> Array:
        return self.values[role] if role in self else np.full(len(self.time), np.nan)

    def samples_in(self, duration: float) -> int:
        return max(round(duration / self.period), 1)

    @property
    def drive(self) -> Array:
        """What the valve was asked for: the command or, lacking one, the position."""
        return self["command" if "command" in self else "position"]

    @property
    def stem(self) -> Array:
        """Where the valve was: the position or, lacking one, the command."""
        return self["position" if "position" in self else "command"]

    @property
    def controlled(self) -> str:
        """The role that the controller holds."""
        return "pv" if "pv" in self or "flow" not in self else "flow"

    @cached_property
    def error(self) -> Array:
        return np.asarray(self[self.controlled] - self["setpoint"])

    @cached_property
    def stops(self) -> tuple[Array, Array]:
        """Where the drive is at its low stop, and at its high one."""
        drive = self.drive
        if not self.scaled or not np.isfinite(drive).any():
            return (np.zeros(len(drive), bool),) * 2
        low, high = drive <= 100 * AT_STOP, drive >= 100 - 100 * AT_STOP
        # A controller's output limits, such as 5 and 95, are stops too.
        least, most = np.nanmin(drive), np.nanmax(drive)
        if "command" in self:
            resting = self.samples_in(10 * MINUTE) + 5
            low |= lasting(drive == least, resting) & (least <= 20)
            high |= lasting(drive == most, resting) & (most >= 80)
        return low, high

    @property
    def shut(self) -> Array:
        return self.stops[self.reverse]

    @cached_property
    def high_flow(self) -> float:
        flow = self["flow"][np.isfinite(self["flow"])]
        return quantile(flow, 0.95) if len(flow) else np.nan

    @cached_property
    def automatic(self) -> Array:
        """Where a controller, and no operator, sets the command."""
        if "mode" in self:
            return np.asarray(self["mode"] == 1)
        still = np.diff(self["command"], prepend=np.nan) == 0
        alone = lasting(still, max(self.samples_in(LEFT_ALONE), 10))
        if (band := self._deadband()) is not None:
            alone = lasting(alone & (abs(self.error) > 2 * band), 3)
        return np.asarray(~alone | self.stops[0] | self.stops[1])

    def _deadband(self) -> float | None:
        """Give the error that a controller lets stand, if one moves the command in coarse steps.

        Its steps come in runs, or when the error is at its largest. An operator's come singly.
        """
        steps, errors = abs(np.diff(self["command"], prepend=np.nan)), abs(self.error)
        moves, rests = (
            np.flatnonzero(rows & np.isfinite(errors)) for rows in (steps > 0, steps == 0)
        )
        if len(moves) < 2 or not len(rests) or step_of(self["command"]) < COARSE:
            return None
        in_runs = median(np.diff(moves)) <= self.samples_in(LEFT_ALONE)
        provoked = median(np.fmax(errors[moves - 1], errors[moves])) > quantile(errors[rests], 0.9)
        return quantile(errors[moves], 0.9) if in_runs or provoked else None

    @cached_property
    def frozen(self) -> Array:
        """Where no tag moves, though some measure what is never quite still."""
        measured = [self[role] for role in ("flow", "pv") if role in self]
        flat = [np.diff(one, prepend=np.nan) == 0 for one in (self.drive, *measured)]
        alive = np.any([(one != 0) & (one != 100) for one in measured], axis=0)  # or else pegged
        repeats = lasting(np.all(flat, axis=0) & alive, max(self.samples_in(FROZEN), 10))
        return np.asarray(repeats | np.append(repeats[1:], False))  # with what they repeat

    @cached_property
    def in_use(self) -> Array:
        """Where the drive is known and nothing shows the line to be down."""
        known = np.isfinite(self.drive) & ~self.frozen & ~(self["running"] == 0)
        if "mode" in self:
            known &= np.isfinite(self["mode"])
        no_flow = self["flow"] <= NO_FLOW * max(self.high_flow, 0)
        parked = ~self.automatic & (no_flow | (self.shut & ("flow" not in self)))
        nothing_asked = self.shut & (self["setpoint"] == 0) & ("flow" not in self or no_flow)
        return np.asarray(known & ~parked & ~nothing_asked)

    @cached_property
    def regulating(self) -> Array:
        """Where it is in use, in automatic and between its stops."""
        return np.asarray(self.in_use & self.automatic & ~self.stops[0] & ~self.stops[1])

    def during(self, rows: Array, role: str) -> Array:
        return np.where(rows, self[role], np.nan)


def lasting(mask: Array, samples: int) -> Array:
    """Keep the spells of at least this many samples."""
    found = spells(mask)
    starts, stops = found[np.diff(found)[:, 0] >= samples].T
    edges = np.bincount(starts, None, len(mask) + 1) - np.bincount(stops, None, len(mask) + 1)
    return np.asarray(np.cumsum(edges[:-1]) > 0)
