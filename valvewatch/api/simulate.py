"""Simulates a fleet of control loops, healthy or with known faults."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from tqdm import tqdm

from connectors.outputs.feed import feed
from sim.errors import ScenarioError
from sim.kinds import USUAL_LOOPS
from sim.operations import OPERATIONS
from sim.plant import Plant
from sim.scenario import NUISANCES, Scenario, parse_choice, parse_names
from sim.tables import SHAPES, TAG_COLUMNS, tag_rows
from sim.upsets import UPSETS
from sim.writers import paced, write_json_lines, write_parquet
from valvewatch import times
from valvewatch.api.scenario import parse_fault, parse_rate

FilePath = str | PathLike[str]


class Simulation:
    """A simulated run. Its readings are computed anew, and alike, each time they are asked for."""

    def __init__(self, scenario: Scenario, shape: str) -> None:
        if shape not in SHAPES:
            raise ScenarioError(f"No shape {shape!r}. Choose from {', '.join(SHAPES)}")
        self._plant, self._shape = Plant(scenario), shape
        self.start, self.end = scenario.start, scenario.end

    @property
    def valves(self) -> dict[str, list[str]]:
        """The roles that each valve has."""
        return self._plant.roles

    @property
    def tags(self) -> list[dict[str, str]]:
        """The rows of the tags file, with each valve's `group` and `phase`."""
        return tag_rows(self._plant, self._shape)

    @property
    def unassigned(self) -> list[str]:
        """The plant-wide tags in the readings, which the tags file leaves out."""
        return [] if self._shape == "by-valve" else self._plant.unassigned

    @property
    def loops(self) -> dict[str, str]:
        """The kind of loop that each valve is in."""
        return {place.name: place.loops for place in self._plant.places}

    @property
    def truth(self) -> list[dict[str, Any]]:
        """Rows of `valve, start, end, cause, size, kind`, where `kind` is failure or process.

        A fault not yet repaired ends with the run.
        """
        return [
            {
                "valve": fault.valve,
                "start": fault.start,
                "end": min(fault.end or self.end, self.end),
                "cause": fault.cause,
                "size": fault.size,
                "kind": fault.kind,
            }
            for fault in self._plant.events()
        ]

    def tables(self) -> Iterator[pa.Table]:
        """The readings in time order, a table at a time, in constant memory."""
        return SHAPES[self._shape](self._plant)

    def table(self) -> pa.Table:
        """All the readings at once."""
        return pa.concat_tables(self.tables())


def simulate(
    out: FilePath | BinaryIO | None = None,
    *,
    valves: int = 8,
    loops: str | Iterable[str] = USUAL_LOOPS,
    days: float | None = None,
    duration: times.Duration | None = None,
    start: str | datetime = "2025-01-01",
    period: times.Duration = 10,
    seed: int = 0,
    faults: str | Iterable[str] = (),
    random_faults: float = 0.0,
    random_growth: times.Duration = 0,
    nuisances: str | Iterable[str] = "all",
    without: str | Iterable[str] = (),
    upsets: str | Iterable[str] = "none",
    operations: str | Iterable[str] = "none",
    plantwide: bool = False,
    rates: str | Iterable[str] = (),
    all_tags: bool = False,
    four_tags: bool = False,
    drop: str | Iterable[str] = (),
    shape: str | None = None,
    truth: FilePath | None = None,
    write_tags: FilePath | None = None,
    speed: float | None = None,
    to: str | None = None,
) -> Simulation:
    """Simulate a fleet for `days` or a `duration` (14 days if neither is given).

    The readings go to `out`: a Parquet file, or a binary stream for JSON Lines. Or they go
    `to` a mqtt://, opc.tcp:// or kafka:// address. With neither, take them from the result.
    `faults` are written like "FV-101,erosion,2d,grow=10d", and `rates` like "3d,120".
    The other arguments are the options of `valvewatch simulate`.

    >>> run = simulate(valves=2, loops="temperature,gas-flow", faults="TV-101,overload,1d")
    >>> list(run.valves), run.truth[0]["kind"]
    (['TV-101', 'FV-102'], 'process')
    """
    if days is not None and duration is not None:
        raise ScenarioError("Give the days or the duration, not both")
    if out is not None and to:
        raise ScenarioError("Give --out or --to, not both")
    if duration is None:
        duration = Scenario.length if days is None else days * 86400
    if speed is not None and not speed >= 0.001:
        raise ScenarioError("The speed must be at least 0.001; 1 is real time")
    if isinstance(out, str | PathLike) and Path(out).suffix.lower() != ".parquet":
        raise ScenarioError(f"{out} must end in .parquet. For JSON Lines, redirect stdout")
    first = times.instant(start)
    scenario = Scenario(
        valves=valves,
        start=first,
        length=times.duration(duration),
        period=times.period(period),
        seed=seed,
        faults=tuple(parse_fault(text, first) for text in _each(faults)),
        random_faults=random_faults,
        random_growth=times.duration(random_growth),
        nuisances=parse_choice(nuisances, NUISANCES, "nuisance", without),
        upsets=parse_choice(upsets, UPSETS, "upset"),
        operations=parse_choice(operations, OPERATIONS, "operation"),
        plantwide=plantwide,
        loops=parse_names(loops),
        rates=tuple(parse_rate(text, first) for text in _each(rates)),
        all_tags=all_tags,
        four_tags=four_tags,
        dropped=frozenset(parse_names(drop)),
    )
    if shape is None:
        shape = "wide" if plantwide else "by-valve"
    run = Simulation(scenario, shape)
    if truth:
        _write_csv(truth, ("valve", "start", "end", "cause", "size", "kind"), run.truth)
    if write_tags:
        _write_csv(write_tags, TAG_COLUMNS, run.tags)
    tables = paced(run.tables(), speed) if speed else run.tables()
    if isinstance(out, str | PathLike):
        write_parquet(_with_progress(tables, run), Path(out))
    elif out is not None:
        write_json_lines(tables, out)
    elif to:
        by_role = (f"{valve}.{role}" for valve, roles in run.valves.items() for role in roles)
        by_tag = dict.fromkeys([*(row["tag"] for row in run.tags), *run.unassigned])
        feed(to, tables, by_role if shape == "by-valve" else by_tag)
    return run


def _each(texts: str | Iterable[str]) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts


def _with_progress(tables: Iterable[pa.Table], run: Simulation) -> Iterator[pa.Table]:
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc="Simulating", total=100, bar_format=layout, disable=None, leave=False) as bar:
        for table in tables:
            yield table
            if len(table):
                done = (table["time"][-1].as_py() - run.start) / (run.end - run.start)
                bar.update(int(100 * done) - bar.n)


def _write_csv(path: FilePath, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row[name]) for name in columns] for row in rows)


def _cell(value: Any) -> Any:
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value
