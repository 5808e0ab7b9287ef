"""Learns what is usual for a valve's tags: their ranges, their noise and their rests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array, Rows, kernel
from pipeline.errors import InputError
from pipeline.jobs.training.description import at_work, column, described
from pipeline.method.ranks import quantile, quantiles
from pipeline.method.relations.kind import FEWEST_ROWS
from pipeline.method.signals import liveness
from pipeline.method.signals.in_use import WIDE_OPEN
from pipeline.method.signals.layout import (
    ABSENT,
    NEAR_STOP,
    OPENINGS,
    STEPPED,
    Layout,
    Tag,
    Working,
)
from pipeline.method.signals.routing import Readings
from pipeline.method.strokes import spells
from pipeline.roles import TagUse

FEWEST_SAMPLES = FEWEST_ROWS
SELDOM = 0.05  # of its time in use, for which a valve that is normally shut flows
SHORTEST_LINE = 24  # steps; noise does not keep to a line for so many, but a real ramp may for less
SHORTEST_REST = 10 * MINUTE  # on the seat or without flow; less is a transient


def with_habits(
    layout: Layout, uses: Sequence[TagUse], readings: Readings, values: Array
) -> Layout:
    """`values` are the readings on the layout's grid."""
    layout = described(layout, uses, values)
    in_use, flowing = at_work(layout, values)
    if in_use.sum() < FEWEST_SAMPLES or flowing.sum() < FEWEST_SAMPLES / 10:
        raise InputError(f"it runs in automatic for only {flowing.sum()} samples of the history")

    # While it flows, an on/off valve shows only one end of its travel, a relief valve its lifts.
    shut_too: tuple[str, ...] = OPENINGS if layout.action.on_off else ()
    if flowing.sum() < SELDOM * in_use.sum():
        shut_too = tuple(tag.role for tag in layout.tags if tag.role != "flow")
    tags = [
        _behaviour(
            tag,
            values[in_use if tag.role in shut_too else flowing, slot],
            readings.value[readings.channel == slot],
            layout,
        )
        for slot, tag in enumerate(layout.tags)
    ]
    layout = replace(layout, tags=tuple(tags))
    return replace(layout, action=_rests(layout, values, in_use, flowing))


def _behaviour(tag: Tag, running: Array, readings: Array, layout: Layout) -> Tag:
    running = running[np.isfinite(running)]
    if len(running) < 2:
        return tag
    levels, counts = np.unique(readings[np.isfinite(readings)], return_counts=True)
    steps = np.abs(np.diff(running))
    least, typical, most = quantiles(running, [0.001, 0.5, 0.999])
    resolution = quantile(np.diff(levels), 0.25) if len(levels) > 1 else 0.0
    resolution = max(resolution, tag.resolution)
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
    _count_lines(liveness.State.zeros(1), running, resolution, steps)
    lengths = np.sort(steps[:-1][np.diff(steps) < 0])
    # An outage in the history must not excuse every later one.
    usual = lengths[: len(lengths) - min(len(lengths) // 100, 3)].max(initial=0)
    return int(max(3 * usual, SHORTEST_LINE, 10 * tag.interval // layout.period))


@kernel
def _count_lines(
    states: Rows[liveness.State], values: Array, resolution: float, steps: Array
) -> None:
    state = states[0]
    for index in range(len(values)):
        liveness.follow_line(state, values[index], resolution)
        state.value, steps[index] = values[index], state.line


def _rests(layout: Layout, values: Array, in_use: Array, flowing: Array) -> Working:
    slot = layout.slot(*OPENINGS)
    if slot == ABSENT:
        return layout.action
    shut, full = layout.ends(slot)
    opened = (column(layout, values, *OPENINGS) - shut) / (full - shut)
    unfed = in_use & ~flowing & np.isfinite(column(layout, values, "flow")) & (opened > WIDE_OPEN)

    def longest(mask: Array) -> int:
        time = int(np.diff(spells(mask)).max(initial=0)) * layout.period
        return time if time >= max(SHORTEST_REST, 3 * layout.period) else 0

    rests_shut = longest(in_use & (opened < NEAR_STOP)) > 0
    return replace(layout.action, rests_shut=rests_shut, longest_stop=longest(unfed))
