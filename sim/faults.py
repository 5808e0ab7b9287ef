"""Faults: their causes and sizes, and how they grow."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from sim.compiled import Array
from sim.errors import ScenarioError
from sim.operations import RESTART
from sim.records import Wear, dtype_of

FULL_SIZE = {  # percent; these are dealt at random to throttling valves
    "stuck": 5.0,
    "stiction": 3.0,
    "deadband": 3.0,
    "actuator": 5.0,
    "leak": 15.0,
    "erosion": 15.0,
    "clogging": 15.0,
    "position-sensor": 5.0,
    "flow-sensor": 15.0,
    "pressure-sensor": 15.0,
    "supply": 50.0,
}
ON_OFF_SIZE = {"fails-to-open": 100.0, "fails-to-close": 100.0, "slow-stroke": 60.0, "leak": 15.0}
# Events of the process, with a sound valve. Those of a loop or a header reach all of its valves.
OF_A_CONTROLLER = {"tuning": 90.0, "manual": 100.0, "retune": 50.0}
OF_A_LOAD = {"overload": 20.0, "load-step": 20.0}
OF_A_HEADER = {"header": 40.0, "disturbance": 20.0, "pump": 20.0}
PROCESS = {"supply": 50.0, "oversized": 75.0, "trip": 100.0, "lift": 60.0}
PROCESS |= OF_A_CONTROLLER | OF_A_LOAD | OF_A_HEADER
OF_A_TRANSMITTER = {"drift": 10.0, "freeze": 100.0, "missing": 100.0, "rerange": 60.0}
CAUSES = FULL_SIZE | {"play": 3.0} | ON_OFF_SIZE | PROCESS | OF_A_TRANSMITTER
SENSOR = {"position-sensor": "position", "flow-sensor": "flow", "pressure-sensor": "inlet_pressure"}
EITHER_WAY = (*SENSOR, "load-step", "header", "pump", "retune", "drift", "rerange")
WEAR = dtype_of(Wear)


@dataclass(frozen=True)
class Fault:
    """Grows linearly from `start` to `size` percent over `growth`, and is repaired at `end`."""

    valve: str
    cause: str
    start: datetime
    size: float
    growth: timedelta = timedelta(0)
    end: datetime | None = None

    def __post_init__(self) -> None:
        lowest = -100 if self.cause in EITHER_WAY else 0
        if not lowest <= self.size <= 100 or self.size == 0:
            raise ScenarioError(
                f"The size of {self.cause} is a percentage from {lowest} to 100, and not zero"
            )
        if self.end is not None and self.end <= self.start:
            raise ScenarioError(f"The {self.cause} fault on {self.valve} ends before it starts")

    @property
    def kind(self) -> str:
        return "failure" if self.cause in CAUSES.keys() - PROCESS else "process"


def deal_faults(
    random: np.random.Generator,
    causes: Mapping[str, Collection[str]],
    count: int,
    start: datetime,
    length: timedelta,
    growth: timedelta,
) -> list[Fault]:
    """Give `count` of the valves one of their possible `causes` each, using all about equally."""
    room = length - growth if growth < length else length
    dealt = dict.fromkeys(map(str, random.permutation(list(FULL_SIZE))), 0)
    dealt |= dict.fromkeys(ON_OFF_SIZE, 0)
    faults = []
    for valve in map(str, random.permutation(list(causes))[:count]):
        cause = min((name for name in dealt if name in causes[valve]), key=dealt.__getitem__)
        dealt[cause] += 1
        onset = start + timedelta(seconds=round(room.total_seconds() * random.uniform(0.2, 0.6)))
        sign = -1 if cause in SENSOR and random.random() < 0.5 else 1
        faults.append(Fault(valve, cause, onset, sign * CAUSES[cause], growth))
    return faults


def wear_at(times: Array, faults: Iterable[Fault], numbers: Mapping[str, int]) -> Array:
    """Each cause's size as a fraction, by time (seconds since 1970) and valve."""
    wear = np.zeros((len(times), len(numbers)), WEAR)
    for fault in faults:
        age, growth = times - fault.start.timestamp(), fault.growth.total_seconds()
        grown = np.clip(age / growth, 0, 1) if growth else (age >= 0).astype(float)
        if fault.end is not None:
            grown[times >= fault.end.timestamp()] = 0
            if fault.cause == "trip":  # which ends with its restart
                restart = min(RESTART, (fault.end - fault.start).total_seconds() / 2)
                grown *= np.clip((fault.end.timestamp() - times) / restart, 0, 1)
        own = wear[:, numbers[fault.valve]]
        own[fault.cause] = np.clip(own[fault.cause] + grown * fault.size / 100, -1, 1)
        if fault.cause == "stuck":
            own["seized"] += grown == 1
    return wear
