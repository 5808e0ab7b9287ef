"""Valves' state as plain arrays, which a later engine takes up even if its models have changed."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.recfunctions import assign_fields_by_name

from pipeline.compiled import Array
from pipeline.engine.engine import Engine
from pipeline.engine.outline import Outline
from pipeline.engine.summaries import Summaries
from pipeline.errors import FormatError
from pipeline.method.signals.reorder import Reorder
from pipeline.method.signals.routing import Readings

Checkpoint = dict[str, Array]
FORMAT = 2  # goes up with each release that changes a record of state, or its meaning
RESTART = 1 << 32  # what each verdict that restarts a valve adds to the number of its baseline

# How much of a valve must be unchanged for a part of its state to keep its meaning.
NAME, TAGS, RELATIONS, BASELINE = range(4)
NEEDS = {
    **dict.fromkeys(("clocks", "running", "stops", "order", "latest"), NAME),
    **dict.fromkeys(("alarms", "findings", "upsets", "outages"), NAME),
    **dict.fromkeys(("readings", "flats", "arrivals"), TAGS),
    "hours": RELATIONS,
}


class Checkpoints:
    def __init__(
        self,
        engine: Engine,
        reorder: Reorder,
        summaries: Summaries,
        latest: Array,
        baselines: Sequence[int],
    ) -> None:
        """`latest` is any further record for each valve. `baselines` count their RESTARTs."""
        self._engine, self._reorder, self._summaries = engine, reorder, summaries
        self._latest = latest
        self._valves = np.array([layout.valve for layout in engine.layouts])
        self._shapes = np.array(list(map(_shape, engine.outlines, baselines)))
        # A track is known by what it measures and against what, so that it outlasts any model.
        self._track_names = np.array(
            [
                f"{quantity} {baseline % RESTART}"
                for outline, baseline in zip(engine.outlines, baselines, strict=True)
                for quantity in outline.quantities
            ],
            "S20",
        )

    def save(self, valves: Array) -> Checkpoint:
        """Copy the state of these valves, which are given by number."""
        saved = {"valves": self._valves[valves], "shapes": self._shapes[valves]}
        for name, state, first in self._parts():
            counts = first[valves + 1] - first[valves]
            saved[name] = state.take(_ranges(first[valves], counts), axis=0)
            saved[f"{name}.counts"] = counts
        first = self._engine.record.first
        saved["tracks"] = np.rec.fromarrays(
            [self._track_names[_ranges(first[valves], saved["tracks.counts"])], saved["tracks"]],
            dtype=[("name", self._track_names.dtype), ("track", saved["tracks"].dtype)],
        ).view(np.ndarray)
        grid = self._engine.grid
        counts = self._undecided(valves, grid.reached(valves)) * grid.valves["tags"][valves]
        saved |= {"waiting": grid.waiting[self._waiting(valves, counts)], "waiting.counts": counts}
        held = self._reorder.held(valves)
        counts = np.bincount(self._reorder.valve_of[held.channel], None, len(self._valves))[valves]
        slots = held.channel - np.repeat(self._engine.grid.first_tag[valves], counts)
        saved |= {"held.slot": slots.astype(np.int32), "held.time": held.time}
        return saved | {"held": held.value, "held.counts": counts}

    def restore(self, saved: Checkpoint, valves: Array) -> None:
        """Take up what was saved of these valves, which have had no readings yet.

        An alarm outlasts any change of model but a new baseline, which ends all but a data alarm.
        The record does too, and also outlasts a restart.
        A migration may leave out what it has nothing to say of: a part of which a valve has no
        rows starts clean, and a field that is missing is zero.
        """
        self._check(saved)
        _, found, old = np.intersect1d(self._valves[valves], saved["valves"], return_indices=True)
        new = valves[found]
        same = self._shapes[new] == saved["shapes"][old]
        level = same.cumprod(axis=1).sum(axis=1)
        self._restore_tracks(saved, new, old, same[:, -1])
        for name, state, first in (part for part in self._parts() if part[0] != "tracks"):
            counts, stored = np.diff(first)[new], saved[f"{name}.counts"][old]
            kept = (level >= NEEDS.get(name, BASELINE)) & (stored > 0)
            if (counts != stored)[kept].any():
                raise FormatError(f"its {name!r} does not fit the models")
            if kept.any():
                rows = _ranges(first[new[kept]], counts[kept])
                target = state.take(rows, axis=0)
                assign_fields_by_name(target, saved[name].take(_rows(saved, name, old[kept]), 0))
                state[rows] = target
        self._summaries.state["relation"] = np.arange(len(self._summaries.state))
        self._restore_waiting(saved, new, old, level >= TAGS)
        self._restore_held(saved, new[level >= TAGS], old[level >= TAGS])

        renewed = new[~same[:, -1]]
        self._engine.alarms.start_afresh(renewed)
        for valve in new[level < RELATIONS].tolist():
            self._engine.alarms.take_over(valve)

    def _check(self, saved: Checkpoint) -> None:
        """Refuse an array that is missing or unknown, and a field of unknown name or type."""
        expected = self.save(np.arange(0))
        if odd := saved.keys() ^ expected.keys():
            raise FormatError(f"it differs from this version's in {', '.join(sorted(odd))}")
        for name, _, _ in self._parts():
            odd = set(_fields(saved[name].dtype)) - set(_fields(expected[name].dtype))
            if odd and (len(saved[name]) or saved[name].dtype.names):
                raise FormatError(f"its {name!r} differs from this version's in {min(odd)}")

    def _parts(self) -> Iterator[tuple[str, Array, Array]]:
        engine, valves = self._engine, np.arange(len(self._valves) + 1)
        yield from (part for part in engine.state() if part[0] != "waiting")
        yield "order", np.asarray(self._reorder.valve_state), valves
        yield "arrivals", np.asarray(self._reorder.tag_state), engine.grid.first_tag
        yield "hours", np.asarray(self._summaries.state), engine.first_relation
        yield "latest", self._latest, valves

    def _restore_tracks(self, saved: Checkpoint, new: Array, old: Array, goes_on: Array) -> None:
        """A restart drops the evidence for an alarm, and keeps the days and their forecast."""
        if not len(rows := _rows(saved, "tracks", old)):
            return
        first, tracks = self._engine.record.first, np.asarray(self._engine.record.tracks)
        stored, counts = saved["tracks"][rows], saved["tracks.counts"][old]
        for field in ("evidence", "worn"):
            stored["track"][field][~np.repeat(goes_on, counts)] = 0
        valves = np.repeat(new, counts)
        for place in range(np.diff(first).max()):
            own = np.flatnonzero(first[valves] + place < first[valves + 1])
            own = own[self._track_names[first[valves[own]] + place] == stored["name"][own]]
            target = tracks[first[valves[own]] + place]
            assign_fields_by_name(target, stored["track"][own])
            tracks[first[valves[own]] + place] = target

    def _waiting(self, valves: Array, counts: Array) -> Array:
        """Find the cells of the undecided samples, which fill little of most rings."""
        grid = self._engine.grid
        ring, clock = grid.valves.take(valves), grid.valve_state.take(valves)
        size = np.repeat(ring["depth"] * ring["tags"], counts)
        within = _ranges(clock["head"] * ring["tags"], counts) % size
        cells: Array = np.repeat(ring["ring"], counts) + within
        return cells

    def _undecided(self, valves: Array, until: Array) -> Array:
        grid = self._engine.grid
        clock = grid.valve_state.take(valves)
        period = grid.valves["period"][valves] * (1 + clock["skipped"])
        rows = (until - clock["due"]) // period + 1
        return np.where(clock["started"], np.maximum(rows, 0), 0)

    def _restore_waiting(self, saved: Checkpoint, new: Array, old: Array, kept: Array) -> None:
        grid = self._engine.grid
        clocks, ring, counts = grid.valve_state, grid.valves[new], saved["waiting.counts"][old]
        clocks["head"][new] = 0
        kept = kept & (self._undecided(new, clocks["clock"][new]) <= ring["depth"] // 2)
        kept &= counts <= ring["depth"] * ring["tags"]
        lost = new[~kept]
        clocks["due"][lost] = clocks["clock"][lost] + grid.valves["period"][lost]
        cells = self._waiting(new[kept], counts[kept])
        grid.waiting[cells] = saved["waiting"][_rows(saved, "waiting", old[kept])]

    def _restore_held(self, saved: Checkpoint, new: Array, old: Array) -> None:
        rows = _rows(saved, "held", old)
        first = np.repeat(self._engine.grid.first_tag[new], saved["held.counts"][old])
        channels = (first + saved["held.slot"][rows]).astype(np.int32)
        self._reorder.hold(Readings(channels, saved["held.time"][rows], saved["held"][rows]))


def to_bytes(saved: Mapping[str, Array]) -> bytes:
    """Over half of a healthy valve's state is zeros, which take longer to store than to pack."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, format=FORMAT, **saved)
    packed: bytes = pa.compress(file.getbuffer(), "lz4", asbytes=True)
    return packed


def from_bytes(data: bytes) -> Checkpoint:
    try:
        unpacked = pa.input_stream(pa.py_buffer(data), "lz4").read()
        saved = dict(np.lib.npyio.NpzFile(io.BytesIO(unpacked)))
        number = int(saved.pop("format"))
    except (zipfile.BadZipFile, OSError, ValueError, KeyError, EOFError, RuntimeError) as error:
        raise FormatError("it is damaged") from error
    if number != FORMAT:
        raise FormatError(f"it is in format {number}, and this valvewatch reads {FORMAT}")
    return saved


def _fields(record: np.dtype[Any], path: str = "") -> Iterator[str]:
    """Name each field with its type, in a way that does not depend on their order."""
    path += str(list(record.shape)) if record.shape else ""
    if not record.base.names:
        yield f"{path} ({record.base})"
    for name in record.base.names or ():
        yield from _fields(record.base[name], f"{path}.{name}".lstrip("."))


def _shape(outline: Outline, baseline: int) -> list[bytes]:
    """Give a digest for each of TAGS, RELATIONS and BASELINE."""
    tags = outline.layout.period, [(tag.role, tag.name) for tag in outline.layout.tags]
    relations = [(relation.kind, relation.target) for relation in outline.relations]
    parts = (tags, relations, baseline)
    return [hashlib.blake2b(repr(part).encode(), digest_size=8).digest() for part in parts]


def _rows(saved: Checkpoint, name: str, valves: Array) -> Array:
    counts = saved[f"{name}.counts"]
    return _ranges((np.cumsum(counts) - counts)[valves], counts[valves])


def _ranges(starts: Array, counts: Array) -> Array:
    rows: Array = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return rows + np.arange(len(rows))
