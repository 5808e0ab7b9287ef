"""Replays a fleet's valves: all of them here, or a cluster worker's portion."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from connectors.files import Files
from pipeline.compiled import Array, Rows
from pipeline.engine.alarms.events import Event
from pipeline.engine.driver.driver import Driver, replay
from pipeline.engine.engine import Step
from pipeline.engine.model import ValveModel
from pipeline.jobs.evaluation.coverage import Seen, Tally
from pipeline.jobs.evaluation.scorecard import Marker, Scorecard, Truth
from pipeline.jobs.evaluation.unmodelled import Names
from pipeline.method.condition.record import ConditionRow
from pipeline.method.signals.routing import Router
from pipeline.pages import replayed
from pipeline.pages.thinning import Thinner
from pipeline.roles import TagUse
from pipeline.store.verdicts import Verdict
from valvewatch.api.scores import scores_file


@dataclass(frozen=True)
class Portion:
    """Valves to replay, and what to make of them beside their events."""

    models: Sequence[ValveModel]
    baselines: Sequence[ValveModel] = ()
    room: int = 0  # what the report keeps of each relation; with none, no parts are made
    scores: Path | None = None
    truth: Truth | None = None
    cohort: Array | None = None  # of each valve in the whole fleet, if these are a part of it
    repairs: Mapping[str, Sequence[Verdict]] = field(default_factory=dict)  # for the report


@dataclass
class Replayed:
    events: list[Event]
    condition: list[ConditionRow]
    seen: Rows[Seen]
    parts: list[replayed.Part]
    scores: Path | None
    scorecard: Scorecard | None
    started: bool
    repeated: int  # readings
    unknown: Counter[str]  # rows, by valve or tag
    unmodelled: list[str] = field(default_factory=list)  # valves


def replay_fleet(portion: Portion, tables: Iterable[pa.Table]) -> Replayed:
    names = Names(tables)
    result = _replay(portion, names)
    return replace(result, unmodelled=names.valves_beyond(uses_of(portion.models)))


def replay_on_worker(portion: Portion, fleet: Sequence[TagUse], files: Files) -> Replayed:
    """Its `scores` is a folder. The worker given the `fleet` finds what no portion wants."""
    # A name for each attempt, since a worker that was given up for lost may still be writing.
    portion = replace(portion, scores=portion.scores and portion.scores / f"{uuid4().hex}.parquet")
    if not fleet:
        return _replay(portion, files)
    routed = _Routed(names := Names(files), fleet)
    result = _replay(portion, routed)
    return replace(result, unknown=routed.unknown, unmodelled=names.valves_beyond(fleet))


def uses_of(models: Iterable[ValveModel]) -> list[TagUse]:
    return [use for model in models for use in model.layout.uses()]


def _replay(portion: Portion, tables: Iterable[pa.Table]) -> Replayed:
    def observe(driver: Driver, steps: Iterator[Step]) -> Replayed:
        engine = driver.engine
        tally, events, days = Tally(engine), [], []
        thinner = Thinner(engine, portion.room) if portion.room else None
        marker = Marker(engine, portion.truth) if portion.truth else None
        with ExitStack() as stack:
            observers: list[Callable[[Step], object]] = [tally.add]
            observers += [one.add for one in (thinner, marker) if one]
            if portion.scores:
                observers.append(stack.enter_context(scores_file(portion.scores, engine)))
            for step in steps:
                events += step.events
                days += step.condition
                for observer in observers:
                    observer(step)
        events.sort(key=lambda event: event.time)
        days += engine.last_day()
        parts = replayed.parts_of(thinner or (), portion.baselines, events, days, portion.repairs)
        return Replayed(
            events,
            days,
            tally.seen,
            list(parts) if thinner else [],
            portion.scores,
            marker.scorecard() if marker else None,
            driver.started,
            driver.repeated,
            engine.router.unknown,
        )

    return replay(portion.models, tables, observe, portion.cohort)


class _Routed:
    """Tables that count, each time they are read, the rows that none of `uses` wants."""

    def __init__(self, tables: Iterable[pa.Table], uses: Sequence[TagUse]) -> None:
        self._tables, self._router = tables, Router(uses)
        self.unknown = self._router.unknown

    def __iter__(self) -> Iterator[pa.Table]:
        self.unknown.clear()
        for table in self._tables:
            self._router.route(table)
            yield table
