"""Lays a plant's readings out as Arrow tables, in one of three shapes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sim.compiled import Array
from sim.flow import GAS, LIQUID, PHASES, STEAM
from sim.historian import Block
from sim.instruments import FOUR_TAGS, OF_THE_LOOP, ROLES, SPECIAL
from sim.kinds import LEVEL, PRESSURE, RELIEF, SPLIT, TEMPERATURE, Place
from sim.plant import Plant

TIME = pa.timestamp("us", "UTC")
COLUMN_ORDER = ("command", *(role for role in ROLES if role != "command"))
UNITS = {
    "command": "%",
    "position": "%",
    "inlet_pressure": "barg",
    "outlet_pressure": "barg",
    "temperature": "degC",
    "context": "degC",
}
FLOW_UNITS = {LIQUID: "m3/h", GAS: "Nm3/h", STEAM: "kg/h"}
PV_UNITS = {LEVEL: "%", PRESSURE: "barg", RELIEF: "barg", TEMPERATURE: "degC"}
TAG_COLUMNS = ("valve", "role", "tag", "unit", "group", "phase", "shut_at", "open_at")


def tag_rows(plant: Plant, shape: str) -> list[dict[str, str]]:
    """The tags file for a shape. `shut_at` and `open_at` give a split-range valve its part."""
    rows = []
    for place, valve in zip(plant.places, plant.valves, strict=True):
        flow = FLOW_UNITS[place.kind.phase]
        pv = PV_UNITS.get(place.loop, flow)
        units = UNITS | {"flow": flow, "pv": pv, "setpoint": pv}
        ends = valve["range_start"], valve["range_start"] + valve["range_span"]
        for role in plant.roles[place.name]:
            tag = role if shape == "by-valve" else _tag(plant, place, role)
            split = place.kind.link == SPLIT and role == "command"
            part = [f"{100 * end:g}" if split else "" for end in ends]
            cells = place.name, role, tag, units.get(role, ""), place.header
            rows.append(
                dict(zip(TAG_COLUMNS, (*cells, PHASES[place.kind.phase], *part), strict=True))
            )
    return rows


def by_valve(plant: Plant) -> Iterator[pa.Table]:
    """`time`, `valve` and a column for each role. This has no place for plant-wide tags."""
    names, run = pa.array(list(plant.roles)), plant.scenario
    usual = set(FOUR_TAGS if run.four_tags else ROLES) - set(SPECIAL) - run.dropped
    present = usual.union(*plant.roles.values())
    roles = {role: ROLES.index(role) for role in COLUMN_ORDER if role in present}
    for block in plant.blocks():
        heard = block.stored.any(axis=2)
        rows, valves = np.nonzero(heard)
        values, stored = block.values[heard], block.stored[heard]
        columns = {role: _column(values[:, at], stored[:, at]) for role, at in roles.items()}
        yield pa.table({"time": _times(block, rows), "valve": _labels(valves, names), **columns})


def wide(plant: Plant) -> Iterator[pa.Table]:
    """`time` and a column for each tag."""
    tags, chosen = _distinct_tags(plant)
    for block in plant.blocks():
        values, stored = _by_tag(plant, block, chosen)
        rows = np.flatnonzero(stored.any(axis=1))
        columns = map(_column, values[rows].T, stored[rows].T)
        yield pa.table([_times(block, rows), *columns], names=["time", *tags])


def long(plant: Plant) -> Iterator[pa.Table]:
    """`time`, `tag` and `value`."""
    listed, chosen = _distinct_tags(plant)
    names = pa.array(listed)
    for block in plant.blocks():
        values, stored = _by_tag(plant, block, chosen)
        rows, tags = np.nonzero(stored)
        yield pa.table(
            {"time": _times(block, rows), "tag": _labels(tags, names), "value": values[stored]}
        )


SHAPES = {"by-valve": by_valve, "wide": wide, "long": long}


def _tag(plant: Plant, place: Place, role: str) -> str:
    shared = place.kind.link == SPLIT and role in OF_THE_LOOP
    return f"{plant.places[place.first if shared else place.number].name}.{role}"


def _distinct_tags(plant: Plant) -> tuple[list[str], Array]:
    """Each tag once, and a mask of valves by roles that picks the readings of the loops' own."""
    tags, chosen = {}, np.zeros_like(plant.fitted)
    for place in plant.places:
        for role in plant.roles[place.name]:
            if (tag := _tag(plant, place, role)) not in tags:
                tags[tag] = chosen[place.number, ROLES.index(role)] = True
    return [*tags, *plant.unassigned], chosen


def _by_tag(plant: Plant, block: Block, chosen: Array) -> tuple[Array, Array]:
    values, stored = plant.read_unassigned(block.times)
    return np.hstack([block.values[:, chosen], values]), np.hstack(
        [block.stored[:, chosen], stored]
    )


def _times(block: Block, rows: Array) -> pa.Array:
    return pa.array(block.times[rows], TIME)


def _labels(numbers: Array, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), names)


def _column(values: Array, stored: Array) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=~stored)
