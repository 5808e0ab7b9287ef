"""Runs logs through the models."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from connectors.files import Files, ReadOptions
from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event as Event
from pipeline.engine.cohorts import cohorts
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.evaluation.coverage import Coverage, Seen, coverage_of
from pipeline.jobs.evaluation.scorecard import Scorecard, Truth
from pipeline.jobs.monitoring import odd_witnesses
from pipeline.pages import replayed
from pipeline.pages.thinning import room_for
from pipeline.store import models, surveys
from pipeline.store.condition import load_repairs
from pipeline.store.database import Store
from valvewatch.api import inputs
from valvewatch.api.condition import ENDINGS, ConditionRow, write_condition
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths
from valvewatch.api.replay_portion import Portion, Replayed, replay_fleet, replay_on_worker, uses_of
from valvewatch.api.scores import apart_from, folder_for_pieces, join_pieces
from valvewatch.cluster import Cluster, connect

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    events: list[Event]  # in order of time
    valves: list[Coverage]
    condition: list[ConditionRow]  # by valve, quantity and day


def replay(
    files: Paths,
    store: Location = DEFAULT_STORE,
    *,
    scores: Location | None = None,
    condition: Location | None = None,
    report: Location | None = None,
    cluster: str | None = None,
    reading: ReadOptions | None = None,
) -> Replay:
    """Judge logs of any date from a clean state. The store is not changed.

    `scores` names a file for every sample's score, `condition` one for the daily record, and
    `report` one for a page that works offline. `cluster` is the address of a Dask scheduler whose
    workers do the replaying.

    >>> [(valve.valve, valve.status) for valve in replay("week.parquet").valves]
    [('FV-101', 'alarm'), ('LV-102', 'healthy')]
    """
    record = condition and apart_from(files, inputs.output_path(condition, *ENDINGS), "--condition")
    result, _ = replay_and_mark(files, store, scores, report, cluster, reading, None)
    if record:
        write_condition(record, result.condition)
    return result


def replay_and_mark(
    files: Paths,
    store: Location,
    scores: Location | None,
    report: Location | None,
    cluster: str | None,
    reading: ReadOptions | None,
    truth: Truth | None,
) -> tuple[Replay, Scorecard | None]:
    """Replay and, on one machine, mark the alarms against the `truth` in the same pass."""
    page = inputs.report_path(report) if report else None
    table = apart_from(files, scores, "--scores") if scores else None
    files = inputs.located(files, cluster)
    with Store(store) as opened:
        readings = Files(files, reading or ReadOptions(), inputs.saved_options(opened))
        readings.with_earlier = True
        with opened.reading() as connection:
            in_use, valves = models.models_in_use(connection), models.list_valves(connection)
            baselines = models.baselines(connection) if page else []
            known = replayed.recorded(connection) if page else {}
            repairs = load_repairs(connection) if page else {}
            findings = surveys.load_findings(connection)

    fleet = Portion(
        in_use, baselines, room_for(in_use) if page else 0, table, truth, repairs=repairs
    )
    with connect(cluster) as workers:
        if workers:
            numbers = workers.portions(cohorts(in_use))
            portions = _spread(workers, fleet, numbers, readings)
        else:
            numbers = [np.arange(len(in_use))]
            portions = [replay_fleet(fleet, inputs.Shown(readings, "Replaying"))]
    _conclude(in_use[0], portions, readings)

    events = [event for portion in portions for event in portion.events]
    events.sort(key=lambda event: (event.time, event.valve or f" {event.alarm}"))
    seen = Seen.join([portion.seen for portion in portions])
    days = [row for portion in portions for row in portion.condition]
    days.sort(key=lambda row: (row.valve, row.quantity, row.time))
    odd_witnesses.tell(odd_witnesses.lasting(days))
    result = Replay(events, coverage_of(in_use, seen[np.argsort(np.concatenate(numbers))]), days)
    unmonitored = {name.casefold(): name for name in portions[0].unmodelled}
    unmonitored |= {name.casefold(): name for name, valve in valves.items() if not valve.version}
    for name in sorted(unmonitored.values()):
        result.valves.append(Coverage(name, "unmonitored", None, None, {}))
    for at, valve in enumerate(result.valves):
        names = tuple(one.name for one in findings.get(valve.valve, ()))
        result.valves[at] = replace(valve, findings=names)
    if page:
        parts = (part for portion in portions for part in portion.parts)
        page.write_bytes(replayed.report(parts, result.valves, known).encode())
        log.info("Wrote the report to %s.", page)
    return result, portions[0].scorecard


def _spread(
    workers: Cluster, fleet: Portion, numbers: list[Array], readings: Files
) -> list[Replayed]:
    first, uses = {model.valve: model for model in fleet.baselines}, uses_of(fleet.models)
    with folder_for_pieces(fleet.scores, workers) if fleet.scores else nullcontext() as pieces:
        tasks, wanted, cohort = [], [], cohorts(fleet.models)
        for number, valves in enumerate(numbers):
            some = [fleet.models[valve] for valve in valves]
            own = [first[model.valve] for model in some if model.valve in first]
            portion = Portion(some, own, fleet.room, pieces, None, cohort[valves], fleet.repairs)
            tasks.append(partial(replay_on_worker, portion, () if number else uses))
            wanted.append(uses_of(some))
        portions = list(workers.map(tasks, wanted, readings))
        if fleet.scores:
            join_pieces(fleet.scores, (portion.scores for portion in portions if portion.scores))
    return portions


def _conclude(example: ValveModel, portions: Sequence[Replayed], readings: Files) -> None:
    """Say what was read, and refuse readings that no model could use."""
    inputs.log_account(readings)
    inputs.log_unknown(portions[0].unknown.items())
    if repeated := sum(portion.repeated for portion in portions):
        log.info("Dropped %s repeated readings.", f"{repeated:,}")
    if not any(portion.started for portion in portions):
        tags = ", ".join(tag.name for tag in example.layout.tags[:8])
        raise InputError(
            "the files have no readings of any fitted valve; "
            f"{example.valve}, for one, has the tags {tags}"
        )
