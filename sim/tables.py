"""Lays a plant's readings out as Arrow tables, in one of three shapes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sim.compiled import Array
from sim.dynamics import FLOW, LEVEL, PRESSURE
from sim.hardware import ROLES
from sim.historian import Block
from sim.plant import Plant

TIME = pa.timestamp("us", "UTC")
COLUMN_ORDER = ("command", *(role for role in ROLES if role != "command"))
UNITS = {
    "command": "%",
    "position": "%",
    "flow": "m3/h",
    "inlet_pressure": "barg",
    "outlet_pressure": "barg",
    "temperature": "degC",
}
PV_UNITS = {FLOW: "m3/h", LEVEL: "%", PRESSURE: "barg"}


def tag_rows(plant: Plant) -> list[dict[str, str]]:
    """The tags file for the wide and long shapes."""
    rows = []
    for (valve, roles), loop in zip(plant.roles.items(), plant.valves["loop"], strict=True):
        units = UNITS | dict.fromkeys(("pv", "setpoint"), PV_UNITS[loop])
        rows += [
            {"valve": valve, "role": role, "tag": f"{valve}.{role}", "unit": units.get(role, "")}
            for role in roles
        ]
    return rows


def by_valve(plant: Plant) -> Iterator[pa.Table]:
    """`time`, `valve` and a column for each role."""
    names = pa.array(list(plant.roles))
    roles = {role: ROLES.index(role) for role in COLUMN_ORDER if role not in plant.scenario.dropped}
    for block in plant.blocks():
        heard = block.stored.any(axis=2)
        rows, valves = np.nonzero(heard)
        values, stored = block.values[heard], block.stored[heard]
        columns = {role: _column(values[:, at], stored[:, at]) for role, at in roles.items()}
        yield pa.table({"time": _times(block, rows), "valve": _labels(valves, names), **columns})


def wide(plant: Plant) -> Iterator[pa.Table]:
    """`time` and a column for each tag."""
    tags = [row["tag"] for row in tag_rows(plant)]
    for block in plant.blocks():
        values, stored = _by_tag(plant, block)
        rows = np.flatnonzero(stored.any(axis=1))
        columns = map(_column, values[rows].T, stored[rows].T)
        yield pa.table([_times(block, rows), *columns], names=["time", *tags])


def long(plant: Plant) -> Iterator[pa.Table]:
    """`time`, `tag` and `value`."""
    names = pa.array([row["tag"] for row in tag_rows(plant)])
    for block in plant.blocks():
        values, stored = _by_tag(plant, block)
        rows, tags = np.nonzero(stored)
        yield pa.table(
            {"time": _times(block, rows), "tag": _labels(tags, names), "value": values[stored]}
        )


SHAPES = {"by-valve": by_valve, "wide": wide, "long": long}


def _by_tag(plant: Plant, block: Block) -> tuple[Array, Array]:
    return block.values[:, plant.fitted], block.stored[:, plant.fitted]


def _times(block: Block, rows: Array) -> pa.Array:
    return pa.array(block.times[rows], TIME)


def _labels(numbers: Array, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), names)


def _column(values: Array, stored: Array) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=~stored)
