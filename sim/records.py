"""The fields of the structured arrays that compiled code reads, so that mypy can check each use."""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypedDict, TypeVar, get_args, get_type_hints

import numpy as np

from sim.compiled import Array

LONGEST_DEAD_TIME = 300  # seconds
Row = TypeVar("Row", covariant=True)


class Rows(Protocol[Row]):
    """A structured array, whose elements are records."""

    def __getitem__(self, index: Any, /) -> Row: ...
    def __iter__(self) -> Iterator[Row]: ...
    def __len__(self) -> int: ...


class Valve(TypedDict):
    """A valve with its pipework, tuning and instruments. Each array has an item for each role."""

    key: int
    unit_key: int
    header_key: int
    site_key: int
    loop: int
    process: int
    phase: int
    link: int
    first: int
    reverse: float
    lag: float
    stroke_time: float
    friction: float
    slip: float
    offset: float
    span_error: float
    damping: float
    range_start: float
    range_span: float
    setpoint_range: float
    load_swing: float
    delay: float
    shut_command: float
    gravity: float
    recovery: float
    choking: float
    molar_mass: float
    compressibility: float
    terminal: float
    metered_mass: float
    normal_flow: float
    normal_opening: float
    normal_kv: float
    rated_kv: float
    rangeability: float
    temperature: float
    head: float
    back: float
    upstream_loss: float
    downstream_loss: float
    holdup: float
    weight: float
    dead_time: float
    well_lag: float
    heat_loss: float
    rise: float
    feed: float
    feed_swing: float
    gain: float
    reset: float
    setpoint: float
    setpoint_moves: float
    pv_scale: float
    slope: float
    shortest_reset: float
    capacity: float
    span: Array
    noise: Array
    pv_noise: float
    counts: Array
    fitted: Array
    compressed: bool
    deviation: Array


class Conditions(TypedDict):
    """What the schedule brings to a valve at one time."""

    setpoint: float
    load: float
    supply: float
    back: float
    wander: float
    temperature: float
    feed: float
    pv_noise: float
    running: float
    automatic: float
    closed: float
    operator_step: float
    interlock: float
    left_open: float
    production: float
    weather: float


class State(TypedDict):
    """A loop in motion."""

    setpoint: float
    automatic: float
    command: float
    integral: float
    handed_over: float
    operator_step: float
    gain: float
    reset: float
    diaphragm: float
    linkage: float
    stem: float
    plug: float
    trim: float
    kv: float
    pump: float
    head: float
    back: float
    flow: float
    metered: float
    temperature: float
    inventory: float
    wall: float
    clock: float
    pipe: Annotated[Array, LONGEST_DEAD_TIME + 2]


# Which nuisances, upsets and operations are on.
Switches = TypedDict(
    "Switches",
    {
        "setpoints": bool,
        "rates": bool,
        "daily": bool,
        "wander": bool,
        "shutdowns": bool,
        "manual": bool,
        "gaps": bool,
        "spikes": bool,
        "saturation": bool,
        "compression": bool,
        "load-steps": bool,
        "overloads": bool,
        "headers": bool,
        "swings": bool,
        "trips": bool,
        "nights": bool,
        "weekends": bool,
        "seasons": bool,
        "plantwide": bool,
    },
)
# The size of each cause, as a fraction.
Wear = TypedDict(
    "Wear",
    {
        "stuck": float,
        "stiction": float,
        "deadband": float,
        "actuator": float,
        "leak": float,
        "erosion": float,
        "clogging": float,
        "position-sensor": float,
        "flow-sensor": float,
        "pressure-sensor": float,
        "supply": float,
        "play": float,
        "fails-to-open": float,
        "fails-to-close": float,
        "slow-stroke": float,
        "oversized": float,
        "trip": float,
        "lift": float,
        "tuning": float,
        "manual": float,
        "retune": float,
        "overload": float,
        "load-step": float,
        "header": float,
        "disturbance": float,
        "pump": float,
        "drift": float,
        "freeze": float,
        "missing": float,
        "rerange": float,
        "seized": float,
    },
)


def dtype_of(record: type) -> np.dtype[Any]:
    """An array's length is given as `Annotated[Array, length]`."""
    hints = get_type_hints(record, include_extras=True).items()
    return np.dtype(
        [
            (name, float, get_args(hint)[1]) if get_args(hint) else (name, hint)
            for name, hint in hints
        ]
    )
