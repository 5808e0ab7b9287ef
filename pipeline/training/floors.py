"""What a quiet history cannot teach: which statistics count, and how small an error matters."""

from dataclasses import replace

import numpy as np

from pipeline.align.layout import ABSENT, Layout, Tag
from pipeline.detection.bounds import Bounds, Tail
from pipeline.detection.detector import (
    FAST_SPREAD,
    JUMP,
    MEDIUM_MEAN,
    ROUGHNESS,
    SLOW_MEAN,
    is_held,
)
from pipeline.models.relation import Relation

# The offset and the swing that a sound valve may show in a year.
SLIGHT_TRAVEL = (0.007, 0.00075)
SLIGHT_FLOW = (0.028, 0.0015)  # of the typical flow
UPSET = 0.09  # of a held pv's typical value
SUPPLY_LOST = 0.25  # of the inlet pressure; less is the plant's own business


def resolution_of(tag: Tag) -> float:
    return max(tag.resolution, 1e-4 * abs(tag.typical), 1e-9)


def slight_errors(layout: Layout, relation: Relation) -> tuple[float, float]:
    """Return the offset and the swing that are within any such instrument's accuracy."""
    tag, trend = layout.tags[relation.target], relation.trend
    if relation.kind == "flow":
        scale, shares = abs(tag.typical), SLIGHT_FLOW
    elif trend.driver != ABSENT and not is_held(relation):
        travel = np.ptp(layout.tags[trend.driver].travel)
        scale, shares = abs(trend.slope) * float(travel), SLIGHT_TRAVEL
    else:
        return 0.0, 0.0
    return scale * shares[0], scale * shares[1]


def floored(
    tail: Tail, statistic: int, layout: Layout, relation: Relation, bounds: Bounds
) -> Tail | None:
    """Give a statistic's tail its floor, or return None if it says nothing about this valve."""
    tag = layout.tags[relation.target]
    if relation.kind == "supply":
        floor = _supply_floor(statistic, layout)
        return None if floor is None else replace(tail, floor=floor)
    if not _counts(statistic, layout, relation, bounds):
        return None
    (offset, swing), resolution = slight_errors(layout, relation), resolution_of(tag)
    if statistic < ROUGHNESS:
        steps, offsets = (1.5, 2) if statistic == JUMP else (0.5, 1)
        # Every upset moves a held pv, so only a gross error points at the valve.
        gross = UPSET * abs(tag.typical) if is_held(relation) else 0.0
        return replace(tail, floor=max(steps * resolution, gross), slight=offsets * offset)

    # Noise changes with the load. Where no command explains a tag, all of it is the plant's.
    if statistic == ROUGHNESS:
        # A historian may have smoothed the history, and a live feed is as rough as it is wide.
        noise = max(bounds.usual_roughness * (1.4 if swing else 3.0), 1.5 * bounds.usual_spread)
    else:
        smoothed = any(tag.compressed for tag in layout.tags)
        share = 3.0 if is_held(relation) else 1.1 if smoothed or not swing else 0.5
        noise = bounds.usual_spread * share
    return replace(tail, floor=max(noise, 0.5 * resolution, swing))


def _counts(statistic: int, layout: Layout, relation: Relation, bounds: Bounds) -> bool:
    if bounds.follow and statistic == SLOW_MEAN:
        return False
    if statistic == ROUGHNESS and any(tag.compressed for tag in layout.tags):
        return False  # the history has lost the roughness that a live feed will show
    if relation.kind == "signal":
        # The spread of a tag that wanders is the pace of its wandering, which no history bounds.
        return not (bounds.follow and statistic >= FAST_SPREAD)
    # A position shows stick-slip directly, so swings elsewhere add only the plant's upsets.
    has_position = ABSENT not in (layout.slot("position"), layout.slot("command"))
    return statistic < ROUGHNESS or relation.kind == "position" or not has_position


def _supply_floor(statistic: int, layout: Layout) -> float | None:
    """Wait for the medium mean, so that a pump that is running down is a shutdown first.

    A jump counts only if it takes the whole pressure drop, and the screen has not seen a stop.
    """
    inlet, outlet = layout.slot("inlet_pressure"), layout.slot("outlet_pressure")
    lost = SUPPLY_LOST * abs(layout.tags[inlet].typical)
    if statistic == JUMP and outlet != ABSENT:
        return max(layout.tags[inlet].typical - layout.tags[outlet].typical, lost)
    return lost if statistic == MEDIUM_MEAN else None
