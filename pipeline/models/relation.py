"""A fitted relation: the plain numbers from which one tag is predicted."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.align.layout import ABSENT
from pipeline.compiled import Array

LONGEST_DELAY = 8  # samples
INDUCING_POINTS = 24  # the most radial features

# Inputs of a remainder that are derived, where the others are slots of tags.
OPENING, HEAD = -2, -3

# What a remainder's basis holds, a row for each feature.
POWERS, RADIAL, RECTIFIED = range(3)


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, slots=True)
class Trend:
    """target = curve(driver, delayed and lagged) × head

    The curve is level + slope × (exp(bend × x) − 1) / bend, with x measured from `middle`: a
    line when bend is 0, an equal-percentage characteristic when it is slope / level. The head is
    √min(inlet − outlet, choke × inlet), or 1 without both pressures.
    """

    level: float
    driver: int = ABSENT
    slope: float = 0.0
    bend: float = 0.0
    middle: float = 0.0
    measured: bool = False  # the history showed the slope; otherwise physics supplies it
    delay: float = 0.0  # samples
    lag: float = 0.0  # samples
    driver_range: tuple[float, float] = (0.0, 0.0)  # what the history covered
    travel: tuple[float, float] = (-1e300, 1e300)
    usual_motion: float = 0.0  # of the driver, in the units of `recent_motion`
    inlet: int = ABSENT
    outlet: int = ABSENT
    choke: float = 1e6
    head_range: tuple[float, float] = (1.0, 1.0)


@dataclass(frozen=True, slots=True, eq=False)
class Remainder:
    """intercept + weights · features(inputs), with inputs clipped to their range and scaled.

    Its variance, where the family has one, is `variance + features · covariance · features`.
    """

    family: str = "trend"
    inputs: tuple[int, ...] = ()
    low: Array = field(default_factory=_nothing)
    high: Array = field(default_factory=_nothing)
    mean: Array = field(default_factory=_nothing)
    scale: Array = field(default_factory=_nothing)
    sensitivity: Array = field(default_factory=_nothing)  # rough slope along each input
    form: int = POWERS
    basis: Array = field(default_factory=_nothing)
    bias: Array = field(default_factory=_nothing)
    weights: Array = field(default_factory=_nothing)
    intercept: float = 0.0
    variance: float = 0.0
    covariance: Array = field(default_factory=_nothing)


@dataclass(frozen=True, slots=True)
class Caution:
    """A context tag that explained nothing within its range, but might beyond it."""

    slot: int
    low: float
    high: float
    sensitivity: float  # the steepest slope that the history could have hidden


@dataclass(frozen=True, slots=True)
class Axis:
    """An input of an extension, which adds x × (slope + x × bend) at x reaches from the middle."""

    slot: int
    middle: float
    reach: float
    slope: float
    bend: float


@dataclass(frozen=True, slots=True)
class Extension:
    """What the valve measured, less the prediction, in a range that its history did not cover."""

    axes: tuple[Axis, ...]
    offset: float
    margin: float  # the doubt that remains there


@dataclass(frozen=True, slots=True)
class Relation:
    kind: str  # position, flow, pv, supply or signal
    target: int
    trend: Trend
    remainder: Remainder = field(default_factory=Remainder)
    limits: tuple[float, float] = (-1e300, 1e300)  # what the target's instrument can read
    typical: float = 0.0  # above this, errors grow in proportion; 0 if they do not
    cautions: tuple[Caution, ...] = ()
    extensions: tuple[Extension, ...] = ()  # added by retraining, oldest first
