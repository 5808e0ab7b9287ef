"""Keeps the last day's hourly means of a valve and of its witnesses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Rows, Struct, inlined, offsets
from pipeline.method.models.predictor import Prediction
from pipeline.method.signals.layout import ABSENT, Layout

KEPT = 30  # hours: a day, and the longest delay
WHOLE = 0.9  # of an hour, for which the loop must have been at work
# An hour's sums. The witnesses' follow.
HOUR_NUMBER, SAMPLES, WORKED, OPENING, MEASURED, EXPECTED, OWN = range(7)


class Place(Struct):
    first: int  # of its sums
    witnesses: int
    slot: int  # of the first of those
    opening: int
    flow: int  # its flow's place among its relations


class Arrays(NamedTuple):
    places: Rows[Place]
    sums: Array


class Means(NamedTuple):
    """By the hour; NaN where the loop was not at work, or a witness was missing."""

    hour: Array
    opening: Array  # in its tag's units
    measured: Array  # flow, if it has one
    expected: Array
    witnesses: Array


class Hours:
    def __init__(self, layouts: Sequence[Layout], flows: Sequence[int]) -> None:
        counts = [len(layout.slots("witness")) for layout in layouts]
        kept = [count > 0 or flow != ABSENT for count, flow in zip(counts, flows, strict=True)]
        self.first = offsets(
            KEPT * (OWN + count) * keep for count, keep in zip(counts, kept, strict=True)
        )
        places = (
            {"first": first, "witnesses": count, "flow": flow}
            | {"slot": layout.slot("witness"), "opening": layout.slot("position", "command")}
            for layout, first, count, flow in zip(layouts, self.first, counts, flows, strict=False)
        )
        self.arrays = Arrays(Place.rows(places), np.zeros(self.first[-1], np.float32))

    def means(self, valve: int, end: int) -> Means:
        """Give the hours that are kept, up to a time."""
        hour = np.arange(end // HOUR - KEPT, end // HOUR)
        sums = self.arrays.sums[self.first[valve] : self.first[valve + 1]].reshape(KEPT, -1)
        sums = np.where(sums[hour % KEPT, :1] == hour[:, None], sums[hour % KEPT], np.nan)
        worked = np.where(sums[:, WORKED] > WHOLE * sums[:, SAMPLES], sums[:, WORKED], np.nan)
        own = sums[:, OPENING:OWN].T.astype(float) / worked
        return Means(hour, own[0], own[1], own[2], sums[:, OWN:] / sums[:, [SAMPLES]].astype(float))


@inlined
def add(
    arrays: Arrays,
    valve: int,
    values: Array,
    cell: int,
    time: int,
    in_use: bool,
    throttling: bool,
    rows: Rows[Prediction],
    first_row: int,
) -> None:
    place = arrays.places[valve]
    if not place.witnesses and place.flow == ABSENT:
        return
    hour, width = time // HOUR, OWN + place.witnesses
    sums = arrays.sums[place.first + hour % KEPT * width :]
    if sums[HOUR_NUMBER] != hour:
        for column in range(width):
            sums[column] = 0.0
        sums[HOUR_NUMBER] = hour
    sums[SAMPLES] += 1
    for witness in range(place.witnesses):
        value = values[cell + place.slot + witness]
        sums[OWN + witness] += value if np.isfinite(value) else np.nan
    opening, measured, expected = values[cell + place.opening], 0.0, 0.0
    if place.flow != ABSENT:
        row = rows[first_row + place.flow]
        measured, expected, throttling = row.measured, row.expected, row.speaks  # even wide open
    if in_use and throttling and np.isfinite(opening + expected):
        sums[WORKED] += 1
        sums[OPENING] += opening
        sums[MEASURED] += measured
        sums[EXPECTED] += expected
