"""Describes a loop from its readings: its scales, its automatic modes and which way it acts.

`survey`, `inspect` and `fit` all start from this, and `monitor` has it in the model.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from pipeline.compiled import Array
from pipeline.method.models.relation import Trend
from pipeline.method.models.trend import fit_curve, step_slope
from pipeline.method.ranks import median, quantile, quantiles
from pipeline.method.signals.in_use import MOST_MODES, NO_FLOW
from pipeline.method.signals.layout import ABSENT, NEAR_STOP, OPENINGS, Layout, Tag, Working
from pipeline.roles import TagUse

FEWEST_SAMPLES = 30
SIGNALS = {"v": (0.0, 10.0), "ma": (4.0, 20.0), "psi": (3.0, 15.0)}  # by the unit of an opening
# The codes of the mode words in which no controller drives the valve: MAN, ROUT, IMAN, LO, ...
MANUAL_CODES = (0.0, 4.0, 5.0, 6.0, 9.0, 10.0, 12.0)
LEFT_ALONE = 0.02  # the share of samples at which an operator moves the command, at most
AT_END = 0.05  # of travel
SPLIT = 0.15  # the least share of a command's travel that, if the valve ignores it, is another's


def described(layout: Layout, uses: Sequence[TagUse], values: Array) -> Layout:
    """`values` are the readings on the layout's grid."""
    tags = (
        _with_scale(tag, own[np.isfinite(own)]) if tag.role in OPENINGS else tag
        for tag, own in zip(layout.tags, values.T, strict=True)
    )
    layout = replace(layout, tags=tuple(tags))
    layout = _with_modes(layout, next((use.auto for use in uses if use.auto), None), values)
    in_use, flowing = at_work(layout, values)
    layout = replace(layout, action=_direction(layout, uses, values, in_use, flowing))
    return _with_stroke(layout, uses, values[in_use])


def at_work(layout: Layout, values: Array) -> tuple[Array, Array]:
    """Mark the samples in which it runs in automatic, and those of them in which it flows."""
    in_use = column(layout, values, "running") != 0
    in_use &= layout.is_automatic(column(layout, values, "mode"))
    flow = column(layout, values, "flow")
    if not (known := in_use & np.isfinite(flow)).any():
        return in_use, in_use
    # A valve that is normally shut lifts for a few samples in a thousand.
    high = max(quantile(flow[known], 0.99), quantile(flow[known], 0.999) / 3)
    return in_use, known & (flow > NO_FLOW * high)


def _with_scale(tag: Tag, values: Array) -> Tag:
    if tag.low is not None and tag.high is not None:
        return replace(tag, travel=(tag.low, tag.high))
    if not len(values):
        return tag
    least, middle, most = quantiles(values, [0.005, 0.5, 0.995]).tolist()
    low, high = SIGNALS.get(
        (tag.unit or "").strip().casefold().removesuffix("dc").strip(), (0.0, 0.0)
    )
    if high and most < 1.1 * high:
        return replace(tag, travel=(low if least > 0.9 * low else 0.0, high))
    steady = scipy.ndimage.median_filter(values, 5) if most <= 10 else values  # of no spike
    # A controller rests at its limits. Values that were centred or stretched only touch theirs.
    below = np.mean(values < -AT_END * max(most, steady.max()))
    centred = below > 0.1 and middle < most - least and np.mean(values <= least) < 0.05
    full = 1.0 if 0 < most <= 1.1 and not ((steady > 5) & (steady < 110)).any() else 100.0
    touches = (np.count_nonzero(np.isclose(values, end, atol=1e-6)) for end in (0, full))
    if least < -10 or most > 110 or centred or all(0 < count < 3 for count in touches):
        reach = max(most - least, abs(middle) / 2, 1e-9)
        return replace(tag, travel=(least - reach, most + reach), scaled=False)
    return replace(tag, travel=(0.0, full))


def column(layout: Layout, values: Array, *roles: str) -> Array:
    slot = layout.slot(*roles)
    if slot == ABSENT:
        return np.full(len(values), np.nan)
    return np.where(np.isfinite(values[:, slot]), values[:, slot], np.nan)


def _with_modes(layout: Layout, declared: tuple[float, ...] | None, values: Array) -> Layout:
    """Unless the user has listed them, a mode is automatic until something shows that it is not."""
    if declared or layout.slot("mode") == ABSENT:
        return replace(layout, auto=declared or ())
    modes = column(layout, values, "mode")
    codes, counts = np.unique(modes[np.isfinite(modes)], return_counts=True)
    order = np.argsort(-counts)[: MOST_MODES - len(MANUAL_CODES)]
    codes, usual = codes[order], counts[order] >= 0.25 * counts.max(initial=0)
    # Automatic modes keep the command moving, where an operator mostly leaves it alone.
    command = column(layout, values, "command", "position", "flow")
    moves = command != np.roll(command, 1)
    free = (command > np.nanmin(command)) & (command < np.nanmax(command))  # of its limits
    busy = np.array(
        [moves[(modes == code) & (free | ~free[modes == code].any())].mean() for code in codes]
    )
    if layout.tags[
        max(layout.slot("command"), 0)
    ].compressed:  # a line between readings always moves
        busy *= ~np.isin(codes, MANUAL_CODES) | np.isin(codes, MANUAL_CODES).all()
    automatic = busy >= np.where(usual, 0.2, 0.6) * busy[usual].max(initial=0)
    automatic |= ~np.isin(codes, MANUAL_CODES) & np.array(
        [not free[modes == code].any() for code in codes]
    )
    # A code that says manual is believed of a command that stands still, if it is not on/off.
    throttles = free.any() or np.nanmin(command) == np.nanmax(command)
    automatic &= ~(np.isin(codes, MANUAL_CODES) & (busy < LEFT_ALONE) & throttles)
    auto = set(codes[automatic & (usual | ~np.isin(codes, MANUAL_CODES))].tolist())
    manual = {*codes.tolist(), *MANUAL_CODES} - auto
    return replace(layout, auto=tuple(sorted(auto)), manual=tuple(sorted(manual)))


def _direction(
    layout: Layout, uses: Sequence[TagUse], values: Array, in_use: Array, flowing: Array
) -> Working:
    command, position, flow = (column(layout, values, role) for role in (*OPENINGS, "flow"))
    slot = layout.slot(*OPENINGS)
    if slot == ABSENT:
        return Working()
    tag, opening = layout.tags[slot], column(layout, values, *OPENINGS)
    action = Working(
        follows=-1 if _covariance(command, position) < 0 else 1,
        on_off=tag.role == "command" and _is_on_off(command[in_use]),
    )
    if (declared := uses[slot]).shut_at is not None and declared.open_at is not None:
        return replace(action, opens=1 if declared.open_at > declared.shut_at else -1)
    rows = (in_use if action.on_off else flowing) & np.isfinite(opening + flow)
    setpoint = column(layout, values, "setpoint")
    if rows.sum() < FEWEST_SAMPLES:
        reverse = _falls_to_nothing(tag, opening[in_use], setpoint[in_use])
        return replace(action, opens=-int(reverse))
    if action.on_off:
        return replace(action, opens=-1 if _covariance(opening[rows], flow[rows]) < 0 else 1)
    drop = column(layout, values, "inlet_pressure") - column(layout, values, "outlet_pressure")
    if np.mean(drop[rows] > 0) > 0.9:
        rows, flow = rows & (drop > 0), flow / np.sqrt(np.where(drop > 0, drop, np.nan))
    return replace(action, opens=_way(tag, opening[rows], flow[rows], setpoint[rows]))


def _falls_to_nothing(tag: Tag, opening: Array, setpoint: Array) -> bool:
    """A pv that would be nil at about 100% is a flow, or a pressure that one feeds."""
    known = np.isfinite(opening + setpoint)
    opened, setpoint = (opening[known] - tag.travel[0]) / tag.span, setpoint[known]
    if len(opened) < FEWEST_SAMPLES or not np.ptp(setpoint):
        return False
    slope = np.cov(opened, setpoint)[0, 1] / setpoint.var()
    at_nothing = opened.mean() - slope * setpoint.mean()
    return bool(slope * setpoint.std() < -0.3 * opened.std() and 0.95 < at_nothing < 1.15)


def _way(tag: Tag, opening: Array, flow: Array, setpoint: Array) -> int:
    """Go by the curve, or else by an end of travel that passed the usual flow, or by steps."""
    usual, form = median(flow), Trend(0.0, travel=tag.travel)
    guesses = usual / tag.span, -usual / tag.span
    direct, reverse = (fit_curve(form, opening, flow, (one, -one)).slope for one in guesses)
    if direct * reverse > 0:
        return 1 if direct > 0 else -1
    (low, high), near = tag.travel, NEAR_STOP * tag.span
    ends = opening < low + near, opening > high - near
    at_low, at_high = (end.sum() >= 10 and median(flow[end]) > 0.8 * usual for end in ends)
    if at_low != at_high:
        return 1 if at_high else -1
    return _at_new_setpoints(opening, flow, setpoint) or (
        -1 if step_slope(opening, flow) < 0 else 1
    )


def _at_new_setpoints(opening: Array, flow: Array, setpoint: Array) -> int:
    """A header's step moves the flow against the opening. A setpoint's moves it by the opening."""
    moves = np.abs(np.diff(setpoint)) > 0
    steps = np.flatnonzero(moves[1:-2] & ~moves[:-3] & ~moves[2:-1]) + 1
    ways = np.sign((opening[steps + 2] - opening[steps]) * (flow[steps + 2] - flow[steps]))
    return int(np.sign(ways.sum())) if abs(ways.sum()) > 2 * np.sqrt(len(ways)) else 0


def _covariance(x: Array, y: Array) -> float:
    known = np.isfinite(x + y)
    return float(np.cov(x[known], y[known])[0, 1]) if known.sum() > 1 else 0.0


def _is_on_off(command: Array) -> bool:
    """It has two values, which are the two ends of a usual scale."""
    command = command[np.isfinite(command)]
    low, high = (command.min(), command.max()) if len(command) else (0.0, 0.0)
    rests = [np.sum(command == low), np.sum(command == high)]
    return bool(low <= 0.25 * high > 0 and len(command) - sum(rests) < 0.1 * min(rests))


def _with_stroke(layout: Layout, uses: Sequence[TagUse], values: Array) -> Layout:
    """Give the command the part of its scale over which this valve moves, if that is not all."""
    slot = layout.slot("command")
    if slot == ABSENT:
        return layout
    tag, use, command = layout.tags[slot], uses[slot], column(layout, values, "command")
    stroke = None
    if use.shut_at is not None and use.open_at is not None:
        stroke = min(use.shut_at, use.open_at), max(use.shut_at, use.open_at)
    elif layout.action.on_off:
        tag = replace(
            tag, travel=(float(np.nanmin(command)), float(np.nanmax(command))), scaled=True
        )
    elif (position := layout.slot("position")) != ABSENT:
        stroke = _learned_stroke(tag, layout.tags[position], command, values[:, position])
    tags = list(layout.tags)
    tags[slot] = replace(tag, stroke=stroke, scaled=tag.scaled or stroke is not None)
    return replace(layout, tags=tuple(tags))


def _learned_stroke(
    command_tag: Tag, position_tag: Tag, command: Array, position: Array
) -> tuple[float, float] | None:
    """Run the line of position against command on to the two ends of the position's travel."""
    low, high = position_tag.travel
    margin = AT_END * position_tag.span
    moving = np.isfinite(command) & (position > low + margin) & (position < high - margin)
    if moving.sum() < FEWEST_SAMPLES or np.std(position[moving]) < margin / 2:
        return None
    command, position = command[moving], position[moving]
    if not np.ptp(command) or abs(np.corrcoef(command, position)[0, 1]) < 0.95:
        return None
    ends = np.polyval(np.polyfit(position, command, 1), [low, high])
    first, last = np.clip(np.sort(ends), *command_tag.travel).tolist()
    return (first, last) if 0 < last - first < (1 - SPLIT) * command_tag.span else None
