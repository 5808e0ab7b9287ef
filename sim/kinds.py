"""The kinds of loop, and the place that each valve of a fleet takes in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from sim.flow import GAS, LIQUID, PHASES, STEAM

FLOW, LEVEL, PRESSURE, TEMPERATURE, ON_OFF, RELIEF = range(6)  # what is controlled
ALONE, SPLIT, CASCADE = range(3)  # how a pair is joined: by one output, or by output to setpoint
UNIT_SIZE = 4  # valves that share a production rate and their headers, and shut down together


@dataclass(frozen=True)
class Kind:
    loop: int
    phase: int = LIQUID
    link: int = ALONE
    switches: bool = False  # limit switches in place of a position


KINDS = {
    "flow": Kind(FLOW),
    "level": Kind(LEVEL),
    "pressure": Kind(PRESSURE),
    "temperature": Kind(TEMPERATURE),
    "gas-flow": Kind(FLOW, GAS),
    "gas-pressure": Kind(PRESSURE, GAS),
    "steam-flow": Kind(FLOW, STEAM),
    "steam-pressure": Kind(PRESSURE, STEAM),
    "steam-temperature": Kind(TEMPERATURE, STEAM),
    "on-off": Kind(ON_OFF),
    "on-off-switches": Kind(ON_OFF, switches=True),
    "relief": Kind(RELIEF, GAS),
    "split-range": Kind(TEMPERATURE, link=SPLIT),
    "sequenced": Kind(PRESSURE, link=SPLIT),
    "cascade": Kind(LEVEL, link=CASCADE),
}
USUAL_LOOPS = ("flow", "level", "flow", "pressure")


@dataclass(frozen=True)
class Place:
    """A valve's place in the fleet. A cascade's outer controller takes one too."""

    number: int
    loops: str  # the name of its kind
    first: int  # the number of the first of its pair, or its own

    @property
    def kind(self) -> Kind:
        return KINDS[self.loops]

    @property
    def second(self) -> bool:
        return self.number != self.first

    @property
    def loop(self) -> int:
        return FLOW if self.kind.link == CASCADE and self.second else self.kind.loop

    @property
    def has_valve(self) -> bool:
        return self.kind.link != CASCADE or self.second

    @property
    def unit(self) -> int:
        return self.first // UNIT_SIZE

    @property
    def header(self) -> str:
        return f"{PHASES[self.kind.phase]}-{1 + self.unit}"

    @property
    def name(self) -> str:
        """FV-101, LV-102, FV-103, PV-104, FV-105, ... whatever the seed."""
        return f"{'FLPTXP'[self.loop]}{'V' if self.has_valve else 'C'}-{101 + self.number}"


def places(loops: Sequence[str], count: int) -> list[Place]:
    """Take the kinds in turn until there are `count` places, or one more to complete a pair."""
    fleet: list[Place] = []
    turns = cycle(loops)
    while (first := len(fleet)) < count:
        name = next(turns)
        size = 1 if KINDS[name].link == ALONE else 2
        fleet += [Place(number, name, first) for number in range(first, first + size)]
    return fleet
