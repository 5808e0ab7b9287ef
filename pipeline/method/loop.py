"""One valve's readings on a grid, with when it was in use, in automatic and at a stop.

The monitor's screen sets aside what a model cannot judge, such as a loop in manual or at a stop.
Those are what a survey looks for, so it starts from the values themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array
from pipeline.engine.duty import AT_STOP
from pipeline.errors import InputError
from pipeline.jobs.training.history import aligned, spells
from pipeline.jobs.training.layouts import timing
from pipeline.method.signals.grid import COMPRESSED_GAP, SILENT
from pipeline.method.signals.layout import STEPPED
from pipeline.method.signals.routing import Readings
from pipeline.ranks import quantile
from pipeline.roles import REPEATABLE, TagUse

FEWEST_SAMPLES = 30
NO_FLOW = 0.03  # of a high flow: about where meters cut off
AUTOMATIC_CODES = (1, 2, 3, 7, 8, 11)  # how auto, cascade, remote, program and ratio are read
BUSY = 0.5  # the share of samples at which a controller moves its command, and no operator would
LEFT_ALONE = HOUR  # no controller holds its command this long while the pv moves


@dataclass(frozen=True)
class LoopHistory:
    valve: str
    period: int
    time: Array
    values: dict[str, Array]  # by role; NaN where missing. Command and position in % of travel
    compressed: frozenset[str] = frozenset()  # roles whose readings were joined by straight lines
    scaled: bool = True  # False if the command's scale is unknown, as when its mean was removed
    auto: tuple[float, ...] | None = None  # the modes that are declared to be automatic
    shut_at: float | None = None  # the end of travel that is declared to be shut
    units: dict[str, str] = field(default_factory=dict)  # by role, where they are declared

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
        low, high = drive <= AT_STOP, drive >= 100 - AT_STOP
        # A controller's output limits, such as 5 and 95, are stops too.
        least, most = np.nanmin(drive), np.nanmax(drive)
        if "command" in self:
            resting = self.samples_in(10 * MINUTE) + 5
            low |= lasting(drive == least, resting) & (least <= 20)
            high |= lasting(drive == most, resting) & (most >= 80)
        return low, high

    @cached_property
    def reverse(self) -> bool:
        """Whether the valve is shut at 100%: as declared, or as its flow shows."""
        if self.shut_at is not None:
            return self.shut_at > 50
        passed = self["flow" if "flow" in self else "pv"]
        known = np.isfinite(self.stem + passed)
        stem, passed = self.stem[known], passed[known]
        if len(stem) < FEWEST_SAMPLES or not np.ptp(stem) or not np.ptp(passed):
            return False
        if "flow" in self:
            return bool(np.corrcoef(stem, passed)[0, 1] < -0.5)
        # A pv that would fall to nothing at about 100% is a flow, or a pressure that one feeds.
        if "setpoint" not in self or not np.nanstd(aim := self["setpoint"][known]):
            return False
        stem, aim = stem[np.isfinite(aim)], aim[np.isfinite(aim)]
        slope = np.cov(stem, aim)[0, 1] / aim.var()
        at_nothing = stem.mean() - slope * aim.mean()
        return bool(slope * aim.std() < -0.3 * stem.std() and 95 < at_nothing < 115)

    @property
    def shut(self) -> Array:
        return self.stops[self.reverse]

    @cached_property
    def high_flow(self) -> float:
        flow = self["flow"][np.isfinite(self["flow"])]
        return float(quantile(flow, 0.95)) if len(flow) else np.nan

    @cached_property
    def automatic(self) -> Array:
        """Where a controller, and no operator, sets the command."""
        if "mode" in self:
            return np.isin(self["mode"], self.auto or self._automatic_modes())
        still = np.diff(self["command"], prepend=np.nan) == 0
        alone = lasting(still, max(self.samples_in(LEFT_ALONE), 10))
        return np.asarray(~alone | self.stops[0] | self.stops[1])

    def _automatic_modes(self) -> list[float]:
        """Go by the usual codes, unless the command shows that this plant has others."""
        mode, free = self["mode"], ~self.stops[0] & ~self.stops[1]
        moves = abs(np.diff(self.drive, prepend=np.nan)) > 0
        codes, counts = np.unique(mode[np.isfinite(mode)], return_counts=True)
        codes = codes[np.argsort(-counts)[:20]].tolist()
        seen = {code: moves[free & (mode == code)] for code in codes}
        busy = {code: own.mean() for code, own in seen.items() if len(own) >= FEWEST_SAMPLES}
        usual = [code for code in codes if code in AUTOMATIC_CODES]
        if "command" in self.compressed:  # a line between two readings always moves
            return usual or [code for code in codes if code]
        least = max([BUSY / 2, *(busy.get(code, 0) / 2 for code in usual)])
        others = [code for code in busy if code not in usual and busy[code] > least]
        return others + [code for code in usual if not others or busy.get(code, 1) > BUSY / 2]

    @cached_property
    def in_use(self) -> Array:
        """Where the drive is known and nothing shows the line to be down."""
        known = np.isfinite(self.drive) & ~(self["running"] == 0)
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


def loop_of(uses: Sequence[TagUse], readings: Readings) -> LoopHistory:
    """Align one valve's sorted readings, whose channels number `uses`."""
    readings = readings._replace(value=without_codes(uses, readings))
    kept = np.bincount(readings.channel[np.isfinite(readings.value)], minlength=len(uses)) > 0
    kept &= [use.role not in REPEATABLE for use in uses]
    own = [use for use, keep in zip(uses, kept, strict=True) if keep]
    if not {use.role for use in own} & {"command", "position"}:
        raise InputError("it has no good reading of a command or position")
    if not kept.all():
        readings = readings.take(kept[readings.channel])
        readings = readings._replace(
            channel=(np.cumsum(kept, dtype=np.int32) - 1)[readings.channel]
        )
    layout = timing(own, readings)
    # A tag that rests at its stop is stored a few times a day, which is not its period.
    fastest = min(tag.interval or layout.period for tag in layout.tags if tag.role not in STEPPED)
    if layout.period > min(20 * fastest, HOUR):
        layout = replace(layout, period=max(min(fastest, 15 * MINUTE), layout.period // 10_000))
    time, table = aligned(layout, readings)
    if len(time) < FEWEST_SAMPLES:
        raise InputError(f"only {len(time)} samples; at least {FEWEST_SAMPLES} are needed")
    for column, use in zip(table.T, own, strict=True):
        if use.role in ("command", "position") and not use.max_gap:
            _fill_rests(column, time)
    # One missing sample in each gap keeps anything from being measured across it.
    gaps = np.flatnonzero(np.diff(time) > 1.5 * layout.period) + 1
    time = np.insert(time, gaps, time[gaps - 1] + layout.period)
    columns = np.insert(np.where(np.isfinite(table), table, np.nan).T, gaps, np.nan, axis=1)
    values = {use.role: np.array(column) for use, column in zip(own, columns, strict=True)}
    by_role = {use.role: use for use in own}
    loop = LoopHistory(
        layout.valve,
        layout.period,
        time,
        {role: column for role, column in values.items() if np.isfinite(column).any()},
        frozenset(tag.role for tag in layout.tags if tag.compressed and not tag.hold),
        auto=by_role["mode"].auto if "mode" in by_role else None,
        units={role: use.unit for role, use in by_role.items() if use.unit},
    )
    return _in_percent(loop, by_role)


def _fill_rests(values: Array, time: Array) -> None:
    """A historian stores nothing of a valve at rest, so bridge silences that end as they began."""
    for start, stop in spells(values == SILENT).tolist():
        ended = stop < len(values)
        rested = start > 0 and (not ended or values[start - 1] == values[stop])
        if rested and time[stop - 1] - time[start] < COMPRESSED_GAP:
            values[start:stop] = values[start - 1]


def without_codes(uses: Sequence[TagUse], readings: Readings) -> Array:
    """Return the values with NaN for codes such as -9999, which are no measurement."""
    values = readings.value.copy()
    for channel, use in enumerate(uses):
        rows = np.flatnonzero((readings.channel == channel) & np.isfinite(values))
        own = values[rows]
        if use.low is not None and use.high is not None:
            wild = abs(own - (use.low + use.high) / 2) > 0.75 * abs(use.high - use.low)
        elif len(own) and use.role not in STEPPED:
            sample = abs(own[:: len(own) // 2000 + 1])
            size = quantile(sample[sample > 0], 0.75) if sample.any() else np.inf
            wild = abs(own) > max(30 * size, 998)
        else:
            continue
        values[rows[wild]] = np.nan
    return values


def travel_of(use: TagUse, values: Array) -> tuple[float, float] | None:
    """Return the ends of a command's or position's scale, or None if they cannot be told."""
    if use.shut_at is not None and use.open_at is not None:
        return min(use.shut_at, use.open_at), max(use.shut_at, use.open_at)
    if use.low is not None and use.high is not None:
        return use.low, use.high
    values = values[np.isfinite(values)]
    least, middle, most = quantile(values, [0.001, 0.5, 0.999])
    # A controller rests at its limits. Values that were centred or stretched only touch theirs.
    centred = (
        np.mean(values < 0) > 0.1 and middle < most - least and np.mean(values <= least) < 0.05
    )
    ends = [
        np.count_nonzero(np.isclose(values, end, atol=1e-6)) for end in (0, 1 if most <= 1 else 100)
    ]
    if least < -10 or most > 110 or centred or all(0 < count < 3 for count in ends):
        return None
    return (0.0, 1.0) if 0 < most <= 1.1 else (0.0, 100.0)


def _in_percent(loop: LoopHistory, uses: dict[str, TagUse]) -> LoopHistory:
    values, scaled, shut_at = dict(loop.values), True, None
    for role in ("position", "command"):  # the command has the last word
        if role in loop:
            use, ends = uses[role], travel_of(uses[role], loop[role])
            if scaled := ends is not None:
                low, high = ends or (0, 0)
                values[role] = np.clip((loop[role] - low) * (100 / (high - low)), 0, 100)
            if use.shut_at is not None and use.open_at is not None:
                shut_at = 100.0 * (use.shut_at > use.open_at)
    return replace(loop, values=values, scaled=scaled, shut_at=shut_at)
