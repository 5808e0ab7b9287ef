"""How large each statistic may grow on a healthy valve, at any rate of false alarms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import scipy

from pipeline.compiled import Array
from pipeline.method.relations.policy import Residuals

PEAKS = 15  # the highest, from which the tail is extrapolated
MOST_CLUSTERS = 60


@dataclass(frozen=True, slots=True)
class Tail:
    """Peaks above `level` come once a `spacing`. Raised to `power`, they pass it exponentially."""

    level: float
    excess: float
    spacing: float
    power: float = 1.0
    drift: float = 0.0  # how far the residual's slow part strayed within the history
    span: float = 1.0  # of the history

    def bound(self, interval: float) -> float:
        """The level that is passed once in each `interval`."""
        rarity = max(math.log(interval / self.spacing), 0.0)
        unseen = max(math.log(interval / self.span), 0.0)
        peak = math.pow(self.level**self.power + self.excess * rarity, 1 / self.power)
        return peak + self.drift * unseen


@dataclass(frozen=True, slots=True)
class Bounds(Residuals):
    """All that is learned from a relation's out-of-fold residuals."""

    cap: float = 1e300  # a lone sample counts for no more than this
    follow: float = 0.0  # samples over which the expected value follows a tag that wanders
    span: int = 0  # the time that the residuals cover
    tails: Mapping[str, Tail] = field(default_factory=dict)  # by statistic


@dataclass(frozen=True, slots=True)
class Tolerated:
    """What engineers have looked at and found harmless, in the target's units."""

    below: float = 0.0
    above: float = 0.0
    swing: float = 0.0  # for a loop, that of its command, in percent of travel


def declustered(values: Array, memory: float) -> Array:
    """Return the places of the peaks, one for each excursion, highest first."""
    reach = int(max(2 * memory, len(values) / MOST_CLUSTERS / 2))
    ranked = np.fmax(values, -np.inf) + np.linspace(0, 1e-12, len(values))
    peaks = np.flatnonzero(
        (ranked == scipy.ndimage.maximum_filter1d(ranked, 2 * reach + 1)) & (ranked > -np.inf)
    )
    peaks = peaks[np.diff(peaks, prepend=-reach - 1) > reach]
    return peaks[np.argsort(-ranked[peaks])]


def fit_tail(values: Array, memory: float, span: float, power: float) -> Tail:
    """Fit the highest peaks of a statistic, erring wide where they are few."""
    peaks = np.maximum(values[declustered(values, memory)], 0)
    count = max(min(PEAKS, len(peaks) - 1), 1)
    level = float(peaks[min(count, len(peaks) - 1)])
    excess = max(float(np.mean(peaks[:count] ** power) - level**power), 0.0)
    return Tail(level, excess * (1 + 0.5 / math.sqrt(count)), span / count, power, span=span)
