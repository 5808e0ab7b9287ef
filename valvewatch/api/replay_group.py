"""Replays a group of a fleet's valves: all of them here, or a worker's share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from connectors.files import Files
from pipeline.alarms.events import Event
from pipeline.align.routing import Router
from pipeline.compiled import Array
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel
from pipeline.evaluation.coverage import Tally
from pipeline.evaluation.replay import replay
from pipeline.report import replayed
from pipeline.report.thinning import Thinner
from pipeline.roles import TagUse
from valvewatch.api.scores import scores_file


@dataclass
class Replayed:
    events: list[Event]
    seen: Array  # a Tally's
    parts: list[replayed.Part]
    scores: Path | None
    clocks: Array  # the grid's state of each valve
    unknown: Counter[str]


def replay_group(
    models: Sequence[ValveModel],
    baselines: Sequence[ValveModel],
    room: int,
    scores: Path | None,
    tables: Iterable[pa.Table],
) -> Replayed:
    """`room` is what the report keeps of each relation; with none, no parts are made."""

    def observe(engine: Engine, steps: Iterator[Step]) -> Replayed:
        tally, events = Tally(engine), []
        thinner = Thinner(engine, room) if room else None
        with ExitStack() as stack:
            observers: list[Callable[[Step], None]] = [tally.add]
            if scores:
                observers.append(stack.enter_context(scores_file(scores, engine)))
            if thinner:
                observers.append(thinner.add)
            for step in steps:
                events += step.events
                for observer in observers:
                    observer(step)
        events.sort(key=lambda event: event.time)
        parts = list(replayed.parts_of(thinner, baselines, events)) if thinner else []
        clocks = engine.grid.valve_state
        return Replayed(events, tally.seen, parts, scores, clocks, engine.router.unknown)

    return replay(models, tables, observe)


def replay_share(
    models: Sequence[ValveModel],
    baselines: Sequence[ValveModel],
    room: int,
    pieces: Path | None,
    fleet: Sequence[TagUse],
    files: Files,
) -> Replayed:
    """Replay on a worker. The one that is given the `fleet` counts the rows that no group wants."""
    # A name for each attempt, since a worker that was given up for lost may still be writing.
    scores = pieces / f"{uuid4().hex}.parquet" if pieces else None
    routed = _Routed(files, fleet)
    result = replay_group(models, baselines, room, scores, routed if fleet else files)
    result.unknown = routed.unknown
    return result


class _Routed:
    """Files that count, each time they are read, the rows that none of `uses` wants."""

    def __init__(self, files: Files, uses: Sequence[TagUse]) -> None:
        self._files, self._router = files, Router(uses)
        self.unknown = self._router.unknown

    def __iter__(self) -> Iterator[pa.Table]:
        self.unknown.clear()
        for table in self._files:
            self._router.route(table)
            yield table
