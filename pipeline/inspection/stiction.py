"""Judges from a history alone, with no model, whether a valve sticks.

A sticking stem stands still while the command moves, and then jumps. Bad tuning and disturbances
also make a loop swing, but smoothly: nothing in it stands still.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.align.layout import ABSENT, Tag
from pipeline.clock import DAY, SECOND
from pipeline.compiled import Array
from pipeline.inspection.strokes import PARTS, Strokes, noise_of, step_of, strokes_of
from pipeline.status import HEALTHY
from pipeline.training.history import History

FRICTION = 0.005  # of travel: a sound valve follows any larger move
NEAR_END = 0.02  # of the way to the end of travel, where a smaller move changes the flow as much
STILL = 0.2  # of the move that could be expected
CORNER = 0.9  # the slope after a turn, against the mean: 1 in a triangle, 0.53 in a sine
MOSTLY = 0.4  # of a day's travel
SOME_DAYS = 0.25
FEWEST_SAMPLES = 5  # in a stroke whose shape can be told
FEWEST_MOVES = 20
SLOWEST_ACTUATOR = 10 * SECOND  # it may take this long to start moving


@dataclass(frozen=True)
class Verdict:
    stiction: str  # yes, no or unknown
    evidence: str


def judge(history: History) -> str:
    """Return "yes", "no" or "unknown"."""
    return examine(history).stiction


def examine(history: History) -> Verdict:
    """Return the verdict, with what it rests on."""
    loop = _Loop(history)
    if not loop.has("command") or not any(map(loop.has, ("position", "flow", "pv"))):
        return Verdict("unknown", "it takes a command, and a position, flow or pv")
    return _by_position(loop) or _by_process(loop)


class _Loop:
    def __init__(self, history: History) -> None:
        self.layout, self._history = history.layout, history
        after_gap = np.diff(history.time, prepend=history.time[:1]) > 1.5 * self.layout.period
        self._running = (history.status == HEALTHY) & ~after_gap

    def has(self, role: str) -> bool:
        return self.layout.slot(role) != ABSENT and bool(self.usable(role).any())

    def tag(self, role: str) -> Tag:
        return self.layout.tags[self.layout.slot(role)]

    def __getitem__(self, role: str) -> Array:
        values = self._history.values[:, self.layout.slot(role)]
        return np.where(self._running & np.isfinite(values), values, np.nan)

    def usable(self, *roles: str) -> Array:
        return np.asarray(np.all([np.isfinite(self[role]) for role in roles], axis=0))

    def friction(self) -> float:
        """Return the smallest move of the command that should show."""
        low, high = self.tag("command").travel
        usual = float(np.nanmedian(self["command"]))
        to_end = max(min(abs(usual - low), abs(high - usual)), 0.01 * (high - low))
        return min(FRICTION * (high - low), NEAR_END * to_end)

    def often(self, sticking: Array, tried: Array) -> bool:
        """Say whether much of what was tried stuck, on a fair share of the days."""
        days = max(round(len(tried) * self.layout.period / DAY), 1)
        starts = np.arange(days) * len(tried) // days
        stuck, total = (
            np.add.reduceat(amounts, starts, dtype=float) for amounts in (sticking, tried)
        )
        counted = total > 0.1 * total.mean()
        return bool(counted.any() and np.mean((stuck >= MOSTLY * total)[counted]) >= SOME_DAYS)

    def often_in(self, strokes: Strokes, sticking: Array) -> bool:
        travel, samples = abs(strokes.travel), len(self._running)
        # One great upset must not outweigh the rest of its day.
        travel = np.minimum(travel, np.quantile(travel, 0.9) if len(travel) > 10 else np.inf)
        return self.often(
            strokes.spread(travel * sticking, samples), strokes.spread(travel, samples)
        )


def _by_position(loop: _Loop) -> Verdict | None:
    """The stem itself is seen, so compare its moves with the command's over several spans."""
    if not loop.has("position") or not (both := loop.usable("command", "position")).any():
        return None
    command, position = loop["command"], loop["position"]
    reach = [np.ptp(np.quantile(values[both], [0.01, 0.99])) for values in (command, position)]
    if not all(reach) or np.allclose(command[both], position[both]):
        return None  # dead, or only an echo of the command
    gain = reach[1] / reach[0]
    least = max(2 * loop.friction(), 4 * loop.tag("position").resolution / gain)
    sticks = []
    for span in -(-SLOWEST_ACTUATOR // loop.layout.period) * 2 ** np.arange(8):
        asked, moved = (np.abs(values[span:] - values[:-span]) for values in (command, position))
        tried = (asked > least) & np.isfinite(moved)
        if tried.sum() >= FEWEST_MOVES:
            sticks.append(loop.often(tried & (moved < STILL * gain * asked), tried))
            if sticks[-1] and tried.sum() >= FEWEST_MOVES * span:  # spans overlap
                return Verdict("yes", "the position stands still while the command moves")
    return Verdict("no", "the position follows the command") if sticks and not any(sticks) else None


def _by_process(loop: _Loop) -> Verdict:
    roles = [role for role in ("pv", "flow") if loop.has(role)]
    # Where the flow is the pv, its setpoint must be there to explain its steps.
    if len(roles) == 2 and np.array_equal(loop["pv"], loop["flow"], equal_nan=True):
        roles = ["pv"]
    seen = False
    for role in roles:
        command = np.where(loop.usable(role), loop["command"], np.nan)
        strokes = strokes_of(command, max(loop.friction() / 2, 6 * noise_of(command)))
        if loop.often_in(strokes, _stalled(loop, role, strokes)):
            return Verdict("yes", f"the {role} stands still while the command ramps")
        if role == "pv" and _saws(loop):
            return Verdict("yes", "the pv cycles with sharp corners, as when the flow jumps")
        slow = strokes.length >= FEWEST_SAMPLES
        seen |= strokes.length[slow].sum() > strokes.length[~slow].sum()
    if seen:
        return Verdict("no", f"the {roles[0]} does not stand still while the command moves")
    return Verdict("unknown", "the command moves too little, or too fast for the sampling")


def _stalled(loop: _Loop, role: str, strokes: Strokes) -> Array:
    """Say in which strokes the command ramps while the process stays put, away from its aim."""
    ramps = PARTS * np.median(np.diff(strokes.edges), axis=1) >= FEWEST_SAMPLES
    ramps &= abs(strokes.travel) > loop.friction()
    values, timed = loop[role], strokes.evenly_timed()
    shape = strokes.shape(values)
    level = np.median(shape, axis=1)
    if aimed := role == "pv" and loop.has("setpoint"):
        error = np.median(strokes.shape(values - loop["setpoint"]), axis=1)
        course = timed.shape(values - loop["setpoint"])
        # An offset that outlasts a reversal is not what drives the command.
        lasting = [other * error > error**2 / 2 for other in _neighbours(error)]
        offset = np.where(np.any(lasting, axis=0), 0, abs(error))
    else:  # the aim lies between the levels that it jumps between
        before, after = (level - other for other in _neighbours(level))
        offset = np.where(before * after <= 0, 0, np.fmin(abs(before), abs(after)) / 2)
        course = timed.shape(values) - (level - offset * np.sign(np.fmin(before, after)))[:, None]
    wander = np.median(abs(shape - level[:, None]), axis=1)
    # A loop also hunts between two steps of a coarse instrument.
    visible = offset > max(noise_of(values) / 2, step_of(values))
    stalled = ramps & visible & (wander < STILL * offset) & ~_is_crest(course, timed.shape(values))
    if not aimed:  # one jump may be a new setpoint
        stalled &= np.any([other == 1 for other in _neighbours(stalled * 1.0)], axis=0)
    return np.asarray(stalled)


def _is_crest(errors: Array, values: Array) -> Array:
    """Say in which strokes half a sine wave in the error fits better than standing still does."""
    phase = np.pi * (np.arange(PARTS) + 0.5) / PARTS
    waves = np.column_stack([np.sin(phase), np.cos(phase)])
    swinging = errors - errors @ waves @ np.linalg.pinv(waves)
    standing = values - np.median(values, axis=1, keepdims=True)
    # The two worst parts are left out, since a slip may fall in either end of a stroke.
    misfits = [np.sort(left**2)[:, :-2].sum(axis=1) for left in (swinging, standing)]
    return np.asarray(misfits[0] < misfits[1])


def _saws(loop: _Loop) -> bool:
    """A level or pressure sums the flow, so it turns with a corner where the flow jumps."""
    pv = np.where(loop.usable("command"), loop["pv"], np.nan)
    if loop.tag("pv").compressed:  # interpolation draws corners of its own
        return False
    legs = strokes_of(pv, 8 * max(noise_of(pv), step_of(pv))).evenly_timed()
    slopes = np.diff(legs.shape(pv)) * np.sign(legs.travel)[:, None]
    swing = np.ptp(legs.shape(loop["command"]), axis=1)
    cornered = (slopes[:, 0] > CORNER * slopes.mean(axis=1)) & (legs.length >= PARTS)
    cornered &= swing > 2 * loop.friction()
    # A disturbance may have corners too, but does not go back and forth by the same amount.
    alike = np.all([abs(other - swing) < 0.25 * swing for other in _neighbours(swing)], axis=0)
    return (cornered & alike).sum() >= 4 and loop.often_in(legs, cornered & alike)


def _neighbours(values: Array) -> tuple[Array, Array]:
    padded = np.pad(values, 1, constant_values=np.nan)
    return padded[:-2], padded[2:]
