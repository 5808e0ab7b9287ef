"""The plant-wide tags, which belong to no loop, and their faults.

A transmitter is a tapping on the plant, so it meets the conditions that a valve there would.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from sim.chance import DAY, HOUR, MINUTE, drift, gaussian
from sim.compiled import Array, compiled
from sim.faults import Fault, wear_at
from sim.flow import PHASES
from sim.kinds import Place

STRAY, NOISE = 4000, 4010  # added to a key


class Transmitter(NamedTuple):
    tag: str
    place: int  # of a valve on the same unit and header
    shows: str  # one of the schedule's conditions
    gain: float
    zero: float = 0.0
    delay: float = 0.0  # seconds
    stray: float = 0.005  # the share by which the reading wanders for reasons of its own
    noise: float = 0.004  # as a share of the normal reading
    pace: float = DAY  # how often that wander turns

    @property
    def normal(self) -> float:
        return self.zero or self.gain


def transmitters(fleet: Sequence[Place], valves: Array) -> Iterator[Transmitter]:
    """Three of each thing that loops share, and none that the wear of a valve would move."""
    yield Transmitter("AMBIENT", 0, "weather", 13, zero=12, stray=0.03, noise=0.01, pace=HOUR)
    yield Transmitter("COOLING-WATER", 0, "weather", 4, zero=18, delay=HOUR, noise=0.003)
    for tag, normal, pace in (("TANK", 55, 4 * DAY), ("PH", 7, 9 * HOUR), ("VIBRATION", 3, DAY)):
        yield Transmitter(tag, 0, "weather", 0, zero=normal, stray=0.3, pace=pace)
    units, headers = set(), set()
    for place in fleet:
        at, unit, valve = place.number, f"U{1 + place.unit}", valves[place.number]
        if unit not in units:
            feed = 4 * valve["normal_flow"]
            yield Transmitter(f"{unit}-FEED", at, "production", feed)
            yield Transmitter(f"{unit}-PRODUCT", at, "production", 0.8 * feed, 0, 40 * MINUTE, 0.01)
            yield Transmitter(f"{unit}-POWER", at, "production", 250, 0, 10 * MINUTE, 0.015, 0.01)
            yield Transmitter(f"{unit}-FEED-TEMP", at, "weather", 3, zero=35, noise=0.002)
            yield Transmitter(f"{unit}-PUMP-RUN", at, "running", 1, stray=0, noise=0)
        if place.header not in headers:
            for number, left in enumerate((1.0, 0.95, 0.9), 1):  # along the header
                tag = f"{unit}-{PHASES[place.kind.phase].upper()}-P{number}"
                yield Transmitter(tag, at, "supply", left * valve["head"], stray=0.002, noise=0.002)
        units.add(unit)
        headers.add(place.header)


class Transmitters:
    """`conditions` gives the schedule for some valves' records, their places and some times."""

    def __init__(
        self,
        fitted: Sequence[Transmitter],
        valves: Array,
        faults: Sequence[Fault],
        conditions: Callable[[Array, Array, Array], Array],
    ) -> None:
        self._numbers = {one.tag: number for number, one in enumerate(fitted)}
        self._faults, self._conditions = faults, conditions
        self._all = {
            name: np.array([getattr(one, name) for one in fitted]) for name in Transmitter._fields
        }
        self._normal = np.array([one.normal for one in fitted], float)
        self._tappings = valves[self._all["place"]]
        self._tappings["delay"] = self._all["delay"]
        self._tappings["key"] = self._tappings["site_key"] ^ [
            crc32(one.tag.encode()) << 16 for one in fitted
        ]

    def read(self, times: Array) -> tuple[Array, Array]:
        """The readings by time (seconds since 1970) and tag, and whether each is there."""
        values = self._shown(times)
        for fault in self._faults:
            if fault.cause == "freeze":
                column = self._numbers[fault.valve]
                frozen = wear_at(times, [fault], {fault.valve: 0})["freeze"][:, 0] > 0
                values[frozen, column] = self._shown(np.array([fault.start.timestamp()]))[0, column]
        return values, wear_at(times, self._faults, self._numbers)["missing"] == 0

    def _shown(self, times: Array) -> Array:
        own, normal = self._all, self._normal
        now = self._conditions(self._tappings, own["place"], times)
        values = np.empty(now.shape)
        for name in set(own["shows"]):
            values[:, own["shows"] == name] = now[name][:, own["shows"] == name]
        values = own["zero"] + own["gain"] * values
        _spoil(
            times, self._tappings["key"], own["pace"], own["stray"], own["noise"] * normal, values
        )
        wear = wear_at(times, self._faults, self._numbers)
        values = (values + wear["drift"] * normal) * (1 + wear["rerange"])
        counts = 10 ** np.ceil(np.log10(2000 / normal))
        return np.asarray(np.rint(values * counts) / counts + 0.0)


@compiled
def _spoil(
    times: Array, keys: Array, pace: Array, stray: Array, noise: Array, values: Array
) -> None:
    for row, time in enumerate(times):
        for k, key in enumerate(keys):
            values[row, k] *= 1 + stray[k] * drift(key + STRAY, time, pace[k])
            values[row, k] += noise[k] * gaussian(key + NOISE, time)
