"""Relations and their predictions as plain numbers, for compiled code."""

from typing import Annotated

from pipeline.compiled import Array, Struct


class Packed(Struct):
    target: int
    driver: int
    inlet: int
    outlet: int
    temperature: int
    form: int
    settling: int
    first_knot: int
    knots: int
    gate: int
    rest: int
    also: int
    zero: float
    usual_temperature: float
    warming: float
    context_gain: float
    first_input: int
    inputs: int
    cautions: int
    first_number: int
    features: int
    level: float
    slope: float
    bend: float
    middle: float
    delay: float
    gain: float
    fade: float
    usual_motion: float
    play: float
    choke: float
    typical: float
    intercept: float
    variance: float
    stop: float
    driver_range: Annotated[Array, float, 2]
    travel: Annotated[Array, float, 2]
    head_range: Annotated[Array, float, 2]
    limits: Annotated[Array, float, 2]
    response: Annotated[Array, float, 2]
    spans: Annotated[Array, float, 4]
    drops: Annotated[Array, float, 2]
    gas: bool
    positioned: bool  # its driver is a command
    has_variance: bool
    period: int


class Input(Struct):
    slot: int
    low: float
    high: float
    centre: float
    scale: float
    sensitivity: float
    carried: float


class Prediction(Struct):
    measured: float
    expected: float  # NaN where a tag is missing
    below: float  # how much lower a healthy valve could read, for want of history here
    above: float
    transient: float  # the same, either way, while a quick move settles or the drop is small
    scale: float  # of the error here, against that at the typical value
    opening: float  # the driver after its delay and lag
    head: float
    settled: bool
    speaks: bool  # its gate, if it has one, is open
