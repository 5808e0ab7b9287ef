"""Narrows a prediction's doubt in the ranges that retraining has added to a relation.

An extension can only choose a part of the band that the relation already allows. So it changes
nothing where the relation has no doubt, and hides nothing that the relation would have shown.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from pipeline.compiled import Array, Rows, Struct, attributes, inlined, kernel, offsets
from pipeline.method.models.packed import Prediction
from pipeline.method.models.relation import HEAD, OPENING, Relation
from pipeline.method.signals.grid import Samples


class _Extension(Struct):
    first_axis: int
    axes: int
    offset: float
    margin: float
    limits: Annotated[Array, float, 2]


class _Axis(Struct):
    slot: int
    middle: float
    reach: float
    slope: float
    bend: float


class Extender:
    def __init__(self, first_relation: Array, relations: Sequence[Relation | None]) -> None:
        """None stands for a relation that has no extension."""
        self._first_relation = first_relation
        self._first_extension = offsets(len(one.extensions) if one else 0 for one in relations)
        owned = [
            (relation, one) for relation in relations if relation for one in relation.extensions
        ]
        first_axis = offsets(len(one.axes) for _, one in owned)
        self._extensions = _Extension.rows(
            (
                attributes(one)
                | {"first_axis": first, "axes": len(one.axes), "limits": relation.limits}
                for (relation, one), first in zip(owned, first_axis[:-1], strict=True)
            ),
        )
        self._axes = _Axis.rows((attributes(axis) for _, one in owned for axis in one.axes))

    def extend(self, samples: Samples, first: Array, rows: Rows[Prediction]) -> None:
        """Change the rows of predictions in place."""
        if len(self._extensions):
            settings = self._first_relation, self._first_extension, self._extensions, self._axes
            _extend(*settings, samples, first, rows)


@kernel
def _extend(
    first_relation: Array,
    first_extension: Array,
    extensions: Rows[_Extension],
    axes: Rows[_Axis],
    samples: Samples,
    first_row: Array,
    rows: Rows[Prediction],
) -> None:
    for index in range(len(samples.time)):
        first, cell = first_relation[samples.valve[index]], samples.cell[index]
        for relation in range(first, first_relation[samples.valve[index] + 1]):
            row = rows[first_row[index] + relation - first]
            if np.isnan(row.expected) or row.below + row.above == 0:
                continue
            # The oldest extension has the first say, so that no range is ever learned twice.
            rest, shift, below, above = 1.0, 0.0, 0.0, 0.0
            for number in range(first_extension[relation], first_extension[relation + 1]):
                extension = extensions[number]
                weight, offset = _at(extension, axes, samples.values, cell, row)
                if weight > 0:
                    low, high = extension.limits[0], extension.limits[1]
                    offset = min(max(offset, low - row.expected), high - row.expected)
                    offset = min(max(offset, -row.below), row.above)
                    share, rest = rest * weight, rest * (1 - weight)
                    shift += share * offset
                    below += share * min(extension.margin, row.below + offset)
                    above += share * min(extension.margin, row.above - offset)
            row.expected += shift
            row.below, row.above = below + rest * row.below, above + rest * row.above


@inlined
def _at(
    extension: _Extension, axes: Rows[_Axis], values: Array, cell: int, row: Prediction
) -> tuple[float, float]:
    """Return an extension's weight, 1 in its range and 0 at twice its reach, and its offset."""
    furthest, offset = 1.0, extension.offset
    for number in range(extension.first_axis, extension.first_axis + extension.axes):
        axis = axes[number]
        if axis.slot == OPENING:
            value = row.opening
        else:
            value = row.head if axis.slot == HEAD else values[cell + axis.slot]
        x = (value - axis.middle) / axis.reach
        if np.isfinite(x):  # a tag that the relation can do without may be missing
            furthest = max(furthest, abs(x))
            offset += x * (axis.slope + x * axis.bend)
    return max(1 - (furthest - 1) ** 2, 0.0), offset
