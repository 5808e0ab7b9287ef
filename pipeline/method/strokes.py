"""Cuts a signal at its reversals, and gives the shape of any signal between them."""

from dataclasses import dataclass

import numpy as np
import scipy

from pipeline.compiled import Array, Rows, Struct, compiled, inlined, kernel
from pipeline.method.ranks import median, quantile

PARTS = 8  # of a stroke; averaging within each takes out most of the noise


@dataclass(frozen=True)
class Strokes:
    """Stretches in which a signal goes one way, each cut into parts."""

    edges: Array  # [stroke, edge], as sample numbers with fractions
    travel: Array  # signed

    @property
    def length(self) -> Array:
        return np.asarray(self.edges[:, -1] - self.edges[:, 0])

    @property
    def period(self) -> float:
        """The usual time there and back. One way may be much the quicker."""
        return median(self.length[1:] + self.length[:-1])

    def evenly_timed(self) -> "Strokes":
        edges = np.linspace(self.edges[:, 0], self.edges[:, -1], PARTS + 1, axis=1)
        return Strokes(edges, self.travel)

    def shape(self, values: Array) -> Array:
        """Return the mean of `values` in each part, as [stroke, part]."""
        return means_between(values, self.edges)

    def __len__(self) -> int:
        return len(self.travel)


def strokes_of(values: Array, reversal: float) -> Strokes:
    """Cut wherever `values` turns back by more than `reversal`, and then into equal travels.

    No stroke spans a NaN.
    """
    ends = _cut(values, reversal)
    return Strokes(_parts(values, ends), values[ends[:, 1]] - values[ends[:, 0]])


def main_strokes(values: Array, least: float = 0.0) -> Strokes:
    """Cut at the size of swing that stands out, whatever the unit, but not under `least`.

    A random walk has four times as many strokes at half the size, and noise many more. A cycle has
    the same number up to its own size, and then none.
    """
    smallest = max(least, 6 * noise_of(values), (np.nanmax(values) - np.nanmin(values)) / 200)
    sizes = smallest * 1.5 ** np.arange(14)
    counts = np.array([max(len(_cut(values, size)) - 2, 0) for size in sizes])
    reversal = max(sizes[np.argmax(counts * sizes**1.5)] / 2, 0.7 * smallest)
    ends = _cut(values, reversal)
    width = int(median(np.diff(ends)) / PARTS) | 1 if len(ends) > 3 else 1
    return strokes_of(smoothed(values, width), 0.9 * reversal)


def smoothed(values: Array, width: int) -> Array:
    """Return the mean over an odd `width` of samples, or NaN where one of them is."""
    if width == 1:
        return values
    gaps = np.isnan(values)
    means = scipy.ndimage.uniform_filter1d(np.where(gaps, 0, values), width)
    return np.where(scipy.ndimage.maximum_filter1d(gaps, width), np.nan, means)


def refined(values: Array, times: int) -> Array:
    """Return so many times as many samples, with no frequency in them that was not there."""
    rows, known = np.arange(len(values)), np.isfinite(values)
    bridged = np.interp(rows, rows[known], values[known])
    return np.asarray(
        scipy.signal.resample_poly(bridged - bridged.mean(), times, 1, padtype="line")
    )


def means_between(values: Array, edges: Array) -> Array:
    """Return the means between edges, which are sample numbers with fractions, in rows."""
    area = np.append(0, np.cumsum(np.nan_to_num(values[1:])))
    return np.asarray(np.diff(np.interp(edges, np.arange(len(area)), area)) / np.diff(edges))


def block_means(values: Array, width: int) -> Array:
    return np.asarray(values[: len(values) // width * width].reshape(-1, width).mean(axis=1))


def noise_of(values: Array) -> float:
    """Estimate the standard deviation of the noise, unswayed by ramps and by a few jumps."""
    bends = np.diff(values, 2)
    bends = np.abs(bends[np.isfinite(bends)])
    return float(quantile(bends, 0.75) / 2.82) if len(bends) else 0.0


def step_of(values: Array) -> float:
    """Return the smallest usual change, which is the resolution of a coarse instrument."""
    steps = np.abs(np.diff(values))
    return quantile(steps[steps > 0], 0.1) if (steps > 0).any() else 0.0


class Leg(Struct):
    """The way that a signal has gone since it last turned back."""

    way: int  # 0 until it has moved
    start: float
    furthest: float


@inlined
def turns(leg: Leg, value: float, reversal: float) -> float:
    """Follow a signal. Once it has turned back by more than `reversal`, give that leg's travel.

    >>> leg = Leg.zeros(1)[0]
    >>> leg.start = leg.furthest = 40.0
    >>> [float(turns(leg, value, 1.0)) for value in (40, 45, 44.5, 46, 42, 50)]
    [0.0, 0.0, 0.0, 0.0, 6.0, 4.0]
    """
    move = value - leg.furthest
    if move * leg.way > 0:
        leg.furthest = value
    elif abs(move) > reversal:
        travel = abs(leg.furthest - leg.start) if leg.way else 0.0
        leg.way, leg.start, leg.furthest = 1 if move > 0 else -1, leg.furthest, value
        return travel
    return 0.0


def _cut(values: Array, reversal: float) -> Array:
    """Give the first and last sample of each leg."""
    found = np.empty((len(values), 2), np.int64)
    return found[: _find_legs(values, reversal, Leg.zeros(1), found)]


@kernel
def _find_legs(values: Array, reversal: float, legs: Rows[Leg], found: Array) -> int:
    leg, count, start, furthest = legs[0], 0, 0, 0
    leg.furthest = np.nan
    for row in range(len(values) + 1):
        if row == len(values) or np.isnan(values[row] + leg.furthest):
            if leg.way:
                found[count, 0], found[count, 1], count = start, furthest, count + 1
            leg.way, leg.furthest = 0, values[min(row, len(values) - 1)]
            start = furthest = row
            continue
        before = leg.furthest
        if turns(leg, values[row], reversal):
            found[count, 0], found[count, 1], count = start, furthest, count + 1
            start = furthest
        furthest = row if leg.furthest != before else furthest
    return count


@compiled
def _parts(values: Array, ends: Array) -> Array:
    edges = np.empty((len(ends), PARTS + 1))
    for stroke in range(len(ends)):
        row, stop = ends[stroke]
        origin, travel = values[row], values[stop] - values[row]
        edges[stroke, 0], edges[stroke, PARTS] = row, stop
        for part in range(1, PARTS):
            level = origin + travel * part / PARTS
            while row + 1 < stop and (values[row + 1] - level) * travel < 0:
                row += 1
            edges[stroke, part] = row + (level - values[row]) / (values[row + 1] - values[row])
    return edges


def spells(mask: Array) -> Array:
    """Return the [start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
