"""A fitted relation: the plain numbers from which one tag is predicted."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.compiled import Array
from pipeline.method.signals.layout import ABSENT

DELAY_PLACES = 8  # past values of a driver that are kept
MOST_INPUTS = 6  # context tags of one remainder
INDUCING_POINTS = 24  # the most radial features

# Inputs of a remainder that are derived, where the others are slots of tags.
OPENING, HEAD = -2, -3

# What a remainder's basis holds, a row for each feature.
POWERS, RADIAL, RECTIFIED = range(3)


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, slots=True)
class Head:
    """Where a valve's pressures are, and the numbers that `head.head_of` takes."""

    inlet: int = ABSENT
    outlet: int = ABSENT
    choke: float = 1e6
    zero: float = 0.0
    gas: bool = False
    temperature: int = ABSENT  # of a liquid near boiling, whose `zero` rises with it
    usual_temperature: float = 0.0
    warming: float = 0.0  # for each degree
    drops: tuple[float, float] = (0.0, 1e300)  # over which alone a form beyond √ΔP was chosen

    @property
    def fluid(self) -> str | None:
        if self.inlet == ABSENT:
            return None
        return "gas" if self.gas else "choking liquid" if self.choke <= 1 else "liquid"


@dataclass(frozen=True, slots=True)
class Trend:
    """target = curve(driver, after its play, delay and lag) × head

    The curve is level + slope × (exp(bend × x) − 1) / bend, with x measured from `middle`: a
    line when bend is 0, an equal-percentage characteristic when it is slope / level. Where the
    history showed another shape, `knots` give it. The head is 1 without both pressures.
    """

    level: float
    driver: int = ABSENT
    slope: float = 0.0
    bend: float = 0.0
    middle: float = 0.0
    measured: bool = False  # the history showed the slope; otherwise physics supplies it
    delay: float = 0.0  # samples
    lag: float = 0.0  # samples
    play: float = 0.0  # the driver's travel that is lost at each reversal
    driver_range: tuple[float, float] = (0.0, 0.0)  # what the history covered
    travel: tuple[float, float] = (-1e300, 1e300)
    usual_motion: float = 0.0  # of the driver, in the units of `recent_motion`
    head: Head = Head()
    head_range: tuple[float, float] = (1.0, 1.0)
    knots: tuple[tuple[float, float], ...] = ()  # (driver, value), across `driver_range`
    # Past that range, a sound valve gives between these shares of the change that is predicted.
    response: tuple[float, float] = (1.0, 1.0)
    stop: float = 0.0  # so near either end of travel, a positioner may drive the stem to its stop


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
    carried: Array = field(default_factory=_nothing)  # the slopes that go on past the range, if any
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
class Gate:
    """A relation with a gate speaks only once a tag has stayed in one of two spans for a time."""

    slot: int
    spans: tuple[tuple[float, float], ...]
    rest: int = 0
    also: tuple[tuple[int, float], ...] = ()  # other slots, each of which must stay under a value


@dataclass(frozen=True, slots=True)
class Control:
    """How a sound loop's controller and its pv move, in the command's and the target's units."""

    error: float  # a usual one
    answer: float  # the least that a sound valve moves the pv, from one stop to the other
    swing: float  # the least turn of the command that is not its noise
    longest_stall: int  # for which the history had the command at a stop


@dataclass(frozen=True, slots=True)
class Pipework:
    """head² = at_rest − loss × flow², whatever has become of the valve or its meter."""

    at_rest: float
    loss: float
    spread: float


@dataclass(frozen=True, slots=True)
class Relation:
    kind: str  # its name in `pipeline.method.relations`
    target: int
    trend: Trend
    remainder: Remainder = field(default_factory=Remainder)
    limits: tuple[float, float] = (-1e300, 1e300)  # what the target's instrument can read
    typical: float = 0.0  # above this, errors grow in proportion; 0 if they do not
    cautions: tuple[Caution, ...] = ()
    extensions: tuple[Extension, ...] = ()  # added by retraining, oldest first
    signal: str = ""  # its name in scores and events, which none of the valve's others has
    gate: Gate | None = None
    context_lag: float = 0.0  # samples
    control: Control | None = None
    meter_floor: float = 0.0  # the least flow that its meter reads, other than none
    stroke_time: int = 0  # the usual one of an on/off valve
    pipework: Pipework | None = None
