"""Learns what is usual for a valve's tags: their modes, ranges and rests, and its action."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array, kernel
from pipeline.errors import InputError
from pipeline.jobs.training.history import spells
from pipeline.method.models.relation import Trend
from pipeline.method.models.trend import fit_curve, step_slope
from pipeline.method.relations.kind import FEWEST_ROWS
from pipeline.method.signals import liveness
from pipeline.method.signals.in_use import MOST_MODES, NO_FLOW, SHUT, WIDE_OPEN
from pipeline.method.signals.layout import ABSENT, OPENINGS, STEPPED, Layout, Tag, Working
from pipeline.method.signals.routing import Readings
from pipeline.ranks import quantile
from pipeline.roles import TagUse

FEWEST_SAMPLES = FEWEST_ROWS
# The codes of the mode words in which no controller drives the valve: MAN, ROUT, IMAN, LO, ...
MANUAL_CODES = (0.0, 4.0, 5.0, 6.0, 9.0, 10.0, 12.0)
SHORTEST_LINE = 24  # steps; noise does not keep to a line for so many, but a real ramp may for less
SHORTEST_REST = 10 * MINUTE  # on the seat or without flow; less is a transient
AT_END = 0.05  # of travel
SPLIT = 0.15  # the least share of a command's travel that, if the valve ignores it, is another's


def with_habits(
    layout: Layout, uses: Sequence[TagUse], readings: Readings, values: Array
) -> Layout:
    """`values` are the readings on the layout's grid."""
    layout = _with_modes(layout, next((use.auto for use in uses if use.auto), None), values)
    in_use = _column(layout, values, "running") != 0
    in_use &= layout.is_automatic(_column(layout, values, "mode"))
    flow, flowing = _column(layout, values, "flow"), in_use
    if (known := in_use & np.isfinite(flow)).any():
        flowing = known & (flow > NO_FLOW * quantile(flow[known], 0.99))
    if flowing.sum() < FEWEST_SAMPLES:
        raise InputError(f"it runs in automatic for only {flowing.sum()} samples of the history")
    # While it flows, an on/off valve shows only one end of its travel.
    stroking = in_use if _is_on_off(_column(layout, values, "command")[in_use]) else flowing
    tags = [
        _behaviour(
            tag,
            values[stroking if tag.role in OPENINGS else flowing, slot],
            readings.value[readings.channel == slot],
            layout,
        )
        for slot, tag in enumerate(layout.tags)
    ]
    layout = replace(layout, tags=tuple(tags))
    layout = replace(layout, action=_direction(layout, uses, values, in_use, flowing))
    layout = _with_stroke(layout, uses, values[in_use])
    return replace(layout, action=_rests(layout, values, in_use, flowing))


def _column(layout: Layout, values: Array, *roles: str) -> Array:
    slot = layout.slot(*roles)
    if slot == ABSENT:
        return np.full(len(values), np.nan)
    return np.where(np.isfinite(values[:, slot]), values[:, slot], np.nan)


def _with_modes(layout: Layout, declared: tuple[float, ...] | None, values: Array) -> Layout:
    """Unless the user has listed them, a mode is automatic until something shows that it is not."""
    if declared or layout.slot("mode") == ABSENT:
        return replace(layout, auto=declared or ())
    modes = _column(layout, values, "mode")
    codes, counts = np.unique(modes[np.isfinite(modes)], return_counts=True)
    order = np.argsort(-counts)[: MOST_MODES - len(MANUAL_CODES)]
    codes, usual = codes[order], counts[order] >= 0.25 * counts.max(initial=0)
    # Automatic modes keep the command moving, where an operator mostly leaves it alone.
    command = _column(layout, values, "command", "position", "flow")
    moves = command != np.roll(command, 1)
    busy = np.array([moves[modes == code].mean() for code in codes])
    automatic = busy >= np.where(usual, 0.2, 0.6) * busy[usual].max(initial=0)
    auto = set(codes[automatic & (usual | ~np.isin(codes, MANUAL_CODES))].tolist())
    manual = {*codes.tolist(), *MANUAL_CODES} - auto
    return replace(layout, auto=tuple(sorted(auto)), manual=tuple(sorted(manual)))


def _behaviour(tag: Tag, running: Array, readings: Array, layout: Layout) -> Tag:
    running = running[np.isfinite(running)]
    if len(running) < 2:
        return tag
    levels, counts = np.unique(readings[np.isfinite(readings)], return_counts=True)
    steps = np.abs(np.diff(running))
    least, typical, most = quantile(running, [0.001, 0.5, 0.999])
    resolution = float(quantile(np.diff(levels), 0.25)) if len(levels) > 1 else 0.0
    if len(levels) <= 3:
        resolution = 0.0  # it has states, and no steps of an instrument

    # One long flat spell, such as an old fault, must not excuse every later one.
    flats = np.sort(np.diff(spells(steps == 0)).ravel())
    flats = flats[flats <= max(len(running) // 200, 10)] if np.mean(steps == 0) < 0.5 else flats
    longest = 3 * int(flats.max(initial=0)) + 4
    if np.mean(steps == 0) >= 0.5:
        longest = max(4 * longest, HOUR // layout.period)
    longest = max(longest, 3 * tag.interval // layout.period)
    if tag.hold or tag.compressed:
        longest = max(longest, tag.max_gap // layout.period)

    pegged = len(levels) > 20 and counts[-1] > max(5 * counts[-6:-1].max(), 10)
    return replace(
        tag,
        least=float(least),
        most=float(most),
        typical=float(typical),
        saturates=float(levels[-1]) if pegged else None,
        resolution=resolution,
        noise=float(quantile(steps, 0.75) or np.min(steps, where=steps > 0, initial=most - least))
        if resolution
        else 0.0,
        longest_flat=longest if most > least else 0,
        longest_line=0 if tag.role in STEPPED else _longest_line(tag, running, resolution, layout),
    )


def _longest_line(tag: Tag, running: Array, resolution: float, layout: Layout) -> int:
    """Compression draws straight lines too, so the history says how long they usually get."""
    steps = np.empty(len(running), np.int64)
    _count_lines(np.zeros(1, liveness.STATE), running, resolution, steps)
    lengths = np.sort(steps[:-1][np.diff(steps) < 0])
    # An outage in the history must not excuse every later one.
    usual = lengths[: len(lengths) - min(len(lengths) // 100, 3)].max(initial=0)
    return int(max(3 * usual, SHORTEST_LINE, 10 * tag.interval // layout.period))


@kernel
def _count_lines(states: Array, values: Array, resolution: float, steps: Array) -> None:
    state = states[0]
    for index in range(len(values)):
        liveness.follow_line(state, values[index], resolution)
        state["value"], steps[index] = values[index], state["line"]


def _direction(
    layout: Layout, uses: Sequence[TagUse], values: Array, in_use: Array, flowing: Array
) -> Working:
    command, position, flow = (_column(layout, values, role) for role in (*OPENINGS, "flow"))
    slot = layout.slot(*OPENINGS)
    if slot == ABSENT:
        return Working()
    tag, opening = layout.tags[slot], _column(layout, values, *OPENINGS)
    action = Working(
        follows=-1 if _covariance(command, position) < 0 else 1,
        on_off=tag.role == "command" and _is_on_off(command[in_use]),
    )
    if (declared := uses[slot]).shut_at is not None and declared.open_at is not None:
        return replace(action, opens=1 if declared.open_at > declared.shut_at else -1)
    rows = (in_use if action.on_off else flowing) & np.isfinite(opening + flow)
    if rows.sum() < FEWEST_SAMPLES:
        return action
    if action.on_off:
        return replace(action, opens=-1 if _covariance(opening[rows], flow[rows]) < 0 else 1)
    drop = _column(layout, values, "inlet_pressure") - _column(layout, values, "outlet_pressure")
    if np.mean(drop[rows] > 0) > 0.9:
        rows, flow = rows & (drop > 0), flow / np.sqrt(np.where(drop > 0, drop, np.nan))
    return replace(action, opens=_way(tag, opening[rows], flow[rows]))


def _way(tag: Tag, opening: Array, flow: Array) -> int:
    """Go by the curve, or else by an end of travel that passed the usual flow, or by steps."""
    usual, form = float(np.median(flow)), Trend(0.0, travel=tag.travel)
    guesses = usual / tag.span, -usual / tag.span
    direct, reverse = (fit_curve(form, opening, flow, (one, -one)).slope for one in guesses)
    if direct * reverse > 0:
        return 1 if direct > 0 else -1
    (low, high), near = tag.travel, SHUT * tag.span
    ends = opening < low + near, opening > high - near
    at_low, at_high = (end.sum() >= 10 and np.median(flow[end]) > 0.8 * usual for end in ends)
    if at_low != at_high:
        return 1 if at_high else -1
    return -1 if step_slope(opening, flow) < 0 else 1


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
    tag, use, command = layout.tags[slot], uses[slot], _column(layout, values, "command")
    stroke = None
    if use.shut_at is not None and use.open_at is not None:
        stroke = min(use.shut_at, use.open_at), max(use.shut_at, use.open_at)
    elif layout.action.on_off:
        tag = replace(tag, low=float(np.nanmin(command)), high=float(np.nanmax(command)))
    elif (position := layout.slot("position")) != ABSENT:
        stroke = _learned_stroke(tag, layout.tags[position], command, values[:, position])
    tags = list(layout.tags)
    tags[slot] = replace(tag, stroke=stroke)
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
    if abs(np.corrcoef(command[moving], position[moving])[0, 1]) < 0.95:
        return None
    ends = np.polyval(np.polyfit(position[moving], command[moving], 1), [low, high])
    first, last = np.clip(np.sort(ends), *command_tag.travel).tolist()
    return (first, last) if 0 < last - first < (1 - SPLIT) * command_tag.span else None


def _rests(layout: Layout, values: Array, in_use: Array, flowing: Array) -> Working:
    slot = layout.slot(*OPENINGS)
    if slot == ABSENT:
        return layout.action
    shut, full = layout.ends(slot)
    opened = (_column(layout, values, *OPENINGS) - shut) / (full - shut)
    unfed = in_use & ~flowing & np.isfinite(_column(layout, values, "flow")) & (opened > WIDE_OPEN)

    def longest(mask: Array) -> int:
        time = int(np.diff(spells(mask)).max(initial=0)) * layout.period
        return time if time >= max(SHORTEST_REST, 3 * layout.period) else 0

    rests_shut = longest(in_use & (opened < SHUT)) > 0
    return replace(layout.action, rests_shut=rests_shut, longest_stop=longest(unfed))
