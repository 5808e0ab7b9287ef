"""What is wrong in a run: the faults asked for, those dealt at random, and the schedule's."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from sim import operations, shared, upsets
from sim.chance import DAY
from sim.compiled import Array
from sim.errors import ScenarioError
from sim.faults import (
    FULL_SIZE,
    OF_A_CONTROLLER,
    OF_A_HEADER,
    OF_A_LOAD,
    OF_A_TRANSMITTER,
    ON_OFF_SIZE,
    SENSOR,
    Fault,
    deal_faults,
)
from sim.kinds import ON_OFF, RELIEF, SPLIT, Place
from sim.records import Valve
from sim.scenario import Scenario

log = logging.getLogger(__name__)

Roles = Mapping[str, Collection[str]]
Spell = Callable[[Valve, float], tuple[float, float, float]]
SCHEDULED: dict[str, tuple[str | None, Spell, float]] = {  # its switch, its spells and how often
    "overload": ("overloads", upsets.overload, upsets.OVERLOAD_EVERY),
    "header": ("headers", upsets.header_upset, upsets.HEADER_EVERY),
    "trip": ("trips", operations.trip, operations.TRIP_EVERY),
    "night": ("nights", operations.night, DAY),
    "weekend": ("weekends", operations.weekend, operations.WEEK),
    "summer": ("seasons", shared.summer, shared.YEAR),
    "winter": ("seasons", shared.winter, shared.YEAR),
    "lift": (None, operations.lift, operations.LIFT_EVERY),
}


def ordered_faults(
    run: Scenario, fleet: Sequence[Place], roles: Roles, tags: Sequence[str]
) -> list[Fault]:
    """The faults asked for that fall in the run, with one for each valve that a cause reaches."""
    named = {place.name: place for place in fleet}
    faults = []
    for fault in run.faults:
        if fault.cause in OF_A_TRANSMITTER:
            _check_transmitter(fault, tags)
            reached = [fault.valve]
        elif fault.valve not in named:
            raise ScenarioError(f"No valve {fault.valve!r}. The fleet is {_some(list(named), 8)}")
        elif reason := _objection(named[fault.valve], fault.cause, roles):
            raise ScenarioError(reason)
        else:
            reached = [place.name for place in _reached(fleet, named[fault.valve], fault.cause)]
        if fault.start < run.end and (fault.end is None or fault.end > run.start):
            faults += [replace(fault, valve=name) for name in reached]
        else:
            log.warning("The %s fault on %s falls outside this run", fault.cause, fault.valve)
    return faults


def random_faults(run: Scenario, fleet: Sequence[Place], roles: Roles) -> list[Fault]:
    taken = {fault.valve for fault in run.faults}
    causes = {
        place.name: [
            cause
            for cause in (ON_OFF_SIZE if place.loop in (ON_OFF, RELIEF) else FULL_SIZE)
            if not _objection(place, cause, roles)
        ]
        for place in fleet
        if place.has_valve and place.name not in taken
    }
    count = math.ceil(round(run.random_faults * len(fleet), 6))
    random = np.random.default_rng([run.seed, 3, int(run.start.timestamp())])
    return deal_faults(random, causes, count, run.start, run.length, run.random_growth)


def scheduled_events(run: Scenario, fleet: Sequence[Place], valves: Array) -> Iterator[Fault]:
    """The events of the process that the schedule brings, by chance or by the clock."""
    for place in fleet:
        for cause, (switch, spell, every) in SCHEDULED.items():
            if (switch is None or run.switches[switch]) and not _objection(place, cause, {}):
                for *times, size in _spells(run, valves[place.first], spell, every):
                    start, end = (datetime.fromtimestamp(round(time), UTC) for time in times)
                    yield Fault(place.name, cause, start, round(100 * size, 1), end=end)


def _spells(
    run: Scenario, valve: Valve, spell: Spell, every: float
) -> Iterator[tuple[float, float, float]]:
    """The start, end and size of each spell that overlaps the run."""
    start, end = run.start.timestamp(), run.end.timestamp()
    for slot in range(int(start // every), int(end // every) + 2):
        with np.errstate(over="ignore"):  # the hash wraps around, as it is meant to
            since, until, size = spell(valve, slot * every)
        if slot * every - since < end and slot * every + until > start:
            yield slot * every - since, slot * every + until, size


def _check_transmitter(fault: Fault, tags: Sequence[str]) -> None:
    if not tags:
        raise ScenarioError(f"{fault.cause} is a fault of a plant-wide tag. Add --plantwide")
    if fault.valve not in tags:
        raise ScenarioError(f"No plant-wide tag {fault.valve!r}. They are {_some(tags, 16)}")


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names if len(names) <= most else [*names[: most - 3], "...", names[-1]])


def _objection(place: Place, cause: str, roles: Roles) -> str | None:
    of_a_loop = cause in OF_A_CONTROLLER or cause in OF_A_LOAD
    if place.loop == ON_OFF and (of_a_loop or cause == "oversized"):
        return f"{place.name} is an on/off valve, and {cause} needs a control loop"
    if place.loop == RELIEF and cause in OF_A_LOAD:
        return f"{place.name} is a relief valve. Give it a lift in place of {cause}"
    if place.loop != RELIEF and cause == "lift":
        return f"{place.name} is not a relief valve, so it cannot lift"
    if not place.has_valve and not (of_a_loop or cause in OF_A_HEADER or cause in SCHEDULED):
        return f"{place.name} is a cascade's outer controller. Give {cause} to the valve after it"
    if cause in SENSOR and SENSOR[cause] not in roles[place.name]:
        return (
            f"{place.name} has no {SENSOR[cause]} tag, so it cannot have a "
            f"{cause} fault. Choose another valve, or give every valve all tags"
        )
    return None


def _reached(fleet: Sequence[Place], place: Place, cause: str) -> list[Place]:
    if cause == "trip":
        return [other for other in fleet if other.unit == place.unit]
    if cause in OF_A_HEADER:
        return [other for other in fleet if other.header == place.header]
    if cause in OF_A_LOAD or (cause in OF_A_CONTROLLER and place.kind.link == SPLIT):
        return [other for other in fleet[place.first :][:2] if other.first == place.first]
    return [place]
