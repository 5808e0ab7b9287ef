"""Grades a tag by what would keep a model from learning or watching it."""

from dataclasses import dataclass

import numpy as np

from pipeline.clock import DAY, WEEK, spoken
from pipeline.compiled import Array
from pipeline.jobs.training.history import History
from pipeline.method.ranks import quantiles
from pipeline.method.signals.layout import STEPPED, Tag
from pipeline.roles import TagUse
from pipeline.status import HEALTHY

NOTABLE, CRIPPLING = 0.02, 0.5  # shares of the time for which a tag is missing or frozen
COARSE = 0.5  # a step, in standard deviations of the tag
LITTLE_RANGE = 0.03  # of travel, or of the usual flow
FEWEST_READINGS = 10  # fewer may well be all alike


@dataclass(frozen=True)
class TagGrade:
    tag: str
    role: str | None
    unit: str | None
    grade: str  # good, fair or poor
    problems: dict[str, str]  # missing, frozen, quantised, compressed or too little range
    readings: int
    least: float | None
    most: float | None


def grade(use: TagUse, readings: Array, history: History | None, slot: int) -> TagGrade:
    """Grade a tag by its readings and, if they could be aligned, by its slot in the history."""
    good = readings[np.isfinite(readings)]
    problems = {}
    missing, frozen = 1 - len(good) / max(len(readings), 1), 0.0
    if history is not None:
        values, time = history.values[:, slot], history.time
        samples = recorded(time) // history.layout.period + 1
        frozen = history.frozen[slot] / samples
        missing = 1 - np.count_nonzero(np.isfinite(values)) / samples - frozen
    if missing >= NOTABLE:
        problems["missing"] = f"{missing:.0%} of the time" if len(good) else "no good reading"
    # A pump's state is 1 for months on end, and that is no fault.
    is_state = use.role == "signal" and np.isin(good, (0, 1)).all() and good.any()
    if is_state:
        frozen = 0.0
    elif use.role not in STEPPED:
        if len(good) >= FEWEST_READINGS and good.min() == good.max():
            frozen, problems["frozen"] = 1.0, f"always {good[0]:g}"
        elif frozen >= NOTABLE:
            problems["frozen"] = f"{frozen:.0%} of the time"
        if history is not None and frozen < 1:
            running = values[(history.status == HEALTHY) & np.isfinite(values)]
            problems |= _blurs(history.layout.tags[slot], running, good)
            if history.layout.tags[slot].compressed:
                every = spoken(recorded(time) / len(good))
                problems["compressed"] = f"a reading every {every} on average"
    return TagGrade(
        use.tag,
        use.role,
        use.unit,
        "poor" if missing + frozen >= CRIPPLING else "fair" if problems else "good",
        problems,
        len(good),
        *((float(good.min()), float(good.max())) if len(good) else (None, None)),
    )


def recorded(time: Array) -> int:
    """Return the time that the records cover. A gap that dwarfs them lies between two records.

    >>> recorded(np.array([0, DAY // 2, DAY, 30 * DAY, 30 * DAY + DAY // 2])) / DAY
    1.5
    """
    steps = np.diff(time)
    apart = steps > np.clip(steps[steps <= DAY].sum(), DAY, WEEK)
    return int(steps.sum() if apart.all() else steps[~apart].sum())


def _blurs(tag: Tag, running: Array, readings: Array) -> dict[str, str]:
    if min(len(running), len(readings)) < FEWEST_READINGS:
        return {}
    problems = {}
    if tag.resolution > COARSE * running.std() > 0:
        problems["quantised"] = f"steps of {tag.resolution:.3g}"
    if tag.role != "command" and (straight := _interpolated(readings)) > 0.5:
        problems["compressed"] = f"{straight:.0%} of the readings lie on straight lines"
    low, high = quantiles(running, [0.01, 0.99])
    if tag.role in ("command", "position", "flow"):
        scale = abs(tag.typical) if tag.role == "flow" else np.ptp(tag.travel)
        if high - low < LITTLE_RANGE * scale:
            problems["too little range"] = f"{low:.4g} to {high:.4g}"
    return problems


def _interpolated(readings: Array) -> float:
    """Return the share of readings that a historian drew between two stored ones."""
    steps = np.diff(readings)
    return float(np.mean(abs(np.diff(steps)) < 0.01 * abs(steps[1:])))
