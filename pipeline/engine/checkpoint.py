"""An engine's state as bytes, which a later engine takes up even if its models have changed."""

import hashlib
import io

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from pipeline.alarms.annunciator import FAILURE
from pipeline.compiled import Array
from pipeline.engine.engine import Engine
from pipeline.engine.model import ValveModel


class Checkpoints:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._valves = np.array([model.valve for model in engine.models])
        self._shapes = np.array([_shape(model) for model in engine.models])

    def save(self) -> bytes:
        arrays = {"valves": self._valves, "shapes": self._shapes}
        for name, state, first in self._engine.state():
            arrays |= {name: state, f"{name}.first": first}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    def restore(self, saved: bytes) -> None:
        """Take up the state of each valve that this fresh engine shares with the saved one.

        A valve whose tags or relations have changed keeps only its clock and its alarms.
        """
        arrays = dict(np.load(io.BytesIO(saved), allow_pickle=False))
        _, new, old = np.intersect1d(self._valves, arrays["valves"], return_indices=True)
        same = self._shapes[new] == arrays["shapes"][old]
        for name, state, first in self._engine.state():
            kept = slice(None) if name in ("clocks", "alarms") else same
            if name in arrays:
                source = arrays[name][_rows(arrays[f"{name}.first"], old[kept])]
                rows = _rows(first, new[kept])
                target = state[rows]
                assign_fields_by_name(target, source)
                state[rows] = target
        for valve in new[~same]:
            self._start_again(valve)

    def _start_again(self, valve: int) -> None:
        engine = self._engine
        clock = engine.grid.valve_state[valve]
        clock["due"], clock["head"] = clock["clock"] + engine.grid.valves[valve]["period"], 0
        engine.annunciator.state[valve]["subject"] = 0
        if engine.annunciator.state[valve, FAILURE]["standing"]:
            # The alarm stands until every new relation has been seen to hold.
            own = slice(*engine.detector.first_relation[valve : valve + 2])
            engine.detector.state["broken"][own] = True


def _shape(model: ValveModel) -> bytes:
    layout = model.layout
    tags = [(tag.role, tag.name) for tag in layout.tags]
    relations = [(watch.relation.kind, watch.relation.target) for watch in model.watches]
    shape = repr((layout.period, layout.max_gap, tags, relations))
    return hashlib.blake2b(shape.encode(), digest_size=8).digest()


def _rows(first: Array, valves: Array) -> Array:
    counts = first[valves + 1] - first[valves]
    rows: Array = np.repeat(first[valves] - np.cumsum(counts) + counts, counts)
    return rows + np.arange(len(rows))
