"""Learns a valve's layout: its period and how each tag is stored, and then its habits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.compiled import Array
from pipeline.errors import InputError
from pipeline.jobs.training.habits import FEWEST_SAMPLES, with_habits
from pipeline.jobs.training.history import History, aligned, screened
from pipeline.method.models.pressures import PHASES
from pipeline.method.models.trend import powers_of
from pipeline.method.ranks import median, quantile
from pipeline.method.signals.grid import COMPRESSED_GAP
from pipeline.method.signals.layout import ABSENT, STEPPED, Layout, Tag
from pipeline.method.signals.routing import Readings
from pipeline.roles import STROKE_ROLES, TagUse, of_valve

LONGEST_WAIT = 100_000  # periods; bounds the samples that wait for one tag's next reading
MOST_SAMPLES_A_READING = 1000
REPEATS = 0.03  # of its readings


def learn_layout(uses: Sequence[TagUse], readings: Readings) -> History:
    """Align one valve's readings, whose channels number `uses`. Every use has a good reading."""
    layout, time, values = filled_in(timing(uses, readings), uses, readings)
    if len(time) < FEWEST_SAMPLES:
        raise InputError(f"only {len(time)} samples; at least {FEWEST_SAMPLES} are needed")
    return screened(with_habits(layout, uses, readings, values), time, values)


def filled_in(
    layout: Layout, uses: Sequence[TagUse], readings: Readings
) -> tuple[Layout, Array, Array]:
    """Align the readings, with the compressed tags held if they were stored on change, and else
    interpolated. A historian thins all of a valve's tags in one way, so it is decided once."""
    steps = {}
    for slot, (tag, use) in enumerate(zip(layout.tags, uses, strict=True)):
        own = readings.value[readings.channel == slot] if tag.compressed else np.empty(0)
        if tag.role not in STEPPED and not use.fill and len(own := own[np.isfinite(own)]) > 1:
            steps[slot] = np.abs(np.diff(own))
    least = {slot: quantile(own, 0.1) for slot, own in steps.items()}
    # What is stored on change has no small steps, and at any rate seldom repeats a value.
    deadbands = [slot for slot, own in steps.items() if least[slot] > 0.6 * median(own)]
    tags = (
        replace(tag, hold=True, resolution=least[slot] * (slot in deadbands))
        if slot in steps
        else tag
        for slot, tag in enumerate(layout.tags)
    )
    held = replace(layout, tags=tuple(tags))
    if 2 * len(deadbands) > len(steps):
        return held, *aligned(held, readings)
    time, values = aligned(layout, readings)
    if 2 * sum(np.mean(own == 0) < REPEATS for own in steps.values()) > len(steps):
        held_time, held_values = aligned(held, readings)
        if _misfit(held, held_values) < 0.9 * _misfit(layout, values):
            return held, held_time, held_values
    return layout, time, values


def timing(uses: Sequence[TagUse], readings: Readings) -> Layout:
    moments = int(np.count_nonzero(np.diff(readings.time))) + 1
    own = [readings.take(np.flatnonzero(readings.channel == slot)) for slot in range(len(uses))]
    tags = [_stored(use, some, moments) for use, some in zip(uses, own, strict=True)]
    if any(tag.compressed and tag.role not in STEPPED for tag in tags):
        # Among few tags, the busiest has a reading at nearly every moment, and is compressed too.
        tags = [_stored(use, some, 2 * moments) for use, some in zip(uses, own, strict=True)]
    moving = [tag for tag in tags if tag.role not in STEPPED and tag.interval]
    core = [tag for tag in moving if tag.role not in ("context", "temperature")]
    if not core:
        raise InputError("none of its tags has two readings to compare")
    # Between the readings of a slow opening or flow, interpolation would invent a disagreement.
    compared = [t.interval for t in core if t.role in STROKE_ROLES and not t.compressed]
    period = max(compared) if compared else min(tag.interval for tag in core)
    if (readings.time[-1] - readings.time[0]) / period > MOST_SAMPLES_A_READING * len(
        readings.time
    ):
        period = int(median(np.diff(np.unique(readings.time))))  # a few bursts in a long silence
    longest = min(LONGEST_WAIT * period, 25 * HOUR) if period < HOUR else 10 * period
    tags = [replace(tag, max_gap=min(tag.max_gap or longest, longest)) for tag in tags]
    layout = Layout(uses[0].valve, period, tuple(tags), former_names=uses[0].former_names)
    layout = replace(layout, in_rows=_come_in_rows(layout, readings))
    phase = (of_valve(uses, "phase") or "").strip().casefold()
    layout = replace(
        layout, group=of_valve(uses, "group"), phase=phase if phase in PHASES else None
    )
    if any(tag.compressed for tag in tags) and not any(use.max_gap for use in uses):
        lulls = np.diff(np.unique(readings.time))
        return replace(layout, lull=int(max(4 * quantile(lulls, 0.999), 15 * MINUTE, 5 * period)))
    return layout


def _poll(readings: Readings, interval: int) -> int:
    """Give the time between a tag's true readings, if each is repeated until the next; else 0."""
    changes = np.diff(readings.time[1:][np.diff(readings.value) != 0])
    if len(changes) < FEWEST_SAMPLES or (usual := int(median(changes))) < 3 * interval:
        return 0
    return usual if np.mean(np.abs(changes - usual) < interval / 2) > 0.8 else 0


def _come_in_rows(layout: Layout, readings: Readings) -> bool:
    slots = layout.slots(*STROKE_ROLES)
    if len(slots) < 2 or any(
        layout.tags[slot].compressed or layout.tags[slot].polled for slot in slots
    ):
        return False
    first, *others = (readings.time[readings.channel == slot] for slot in slots)
    slack = layout.period // 20
    together = (
        np.searchsorted(t, first + slack, "right") > np.searchsorted(t, first - slack)
        for t in others
        if not np.array_equal(t, first)
    )
    as_often = all(0.9 < len(times) / len(first) < 1.1 for times in others)
    return as_often and all(np.mean(one) > 0.9 for one in together)


def _stored(use: TagUse, readings: Readings, moments: int) -> Tag:
    times = readings.time
    intervals = np.diff(times)
    intervals = np.sort(intervals[intervals > 0])

    def shortest(share: float) -> int:
        return int(intervals[int(share * (len(intervals) - 1))])

    interval, max_gap, compressed = 0, 0, False
    if len(intervals):
        interval = shortest(0.5)
        max_gap = max(5 * interval, 3 * shortest(0.98))
        # An outage silences all tags at once, where compression thins each in its own way.
        uneven = np.mean(np.abs(intervals - interval) > 0.45 * interval) > 0.1
        compressed = bool(uneven and len(times) < 0.9 * moments)
    if compressed:
        interval = shortest(0.05)
        longest = np.clip(6 * quantile(intervals, 0.999), HOUR, COMPRESSED_GAP)
        max_gap = int(max(longest, 5 * interval))
    polled = use.role in ("position", "flow") and not compressed and _poll(readings, interval)
    if polled:
        interval, max_gap = polled, 5 * polled
    return Tag(
        use.role,
        use.tag,
        use.unit,
        hold=use.fill == "hold" if use.fill else use.role in STEPPED,
        max_gap=int(use.max_gap * SECOND) if use.max_gap else max_gap,
        interval=interval,
        compressed=compressed,
        polled=bool(polled),
        low=use.low,
        high=use.high,
    )


def _misfit(layout: Layout, values: Array) -> float:
    driver, target = layout.slot("command", "position"), layout.slot("position", "flow", "pv")
    if driver == target:
        target = layout.slot("flow", "pv")
    if ABSENT in (driver, target):
        return np.inf
    pairs = values[:, [driver, target]]
    x, y = pairs[np.isfinite(pairs).all(axis=1)].T
    if len(x) < FEWEST_SAMPLES:
        return np.inf
    powers = powers_of(x, 3)
    return float(np.mean(np.abs(y - powers @ np.linalg.lstsq(powers, y)[0])))
