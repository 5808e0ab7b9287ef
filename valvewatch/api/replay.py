"""Runs logs through the models."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from connectors.files import Files, ReadOptions
from pipeline.alarms.events import Event as Event
from pipeline.engine.engine import Engine, Step
from pipeline.errors import InputError
from pipeline.evaluation.coverage import Coverage, Tally
from pipeline.evaluation.replay import replay as run
from pipeline.report import replayed
from pipeline.report.thinning import Thinner, room_for
from pipeline.store import models
from pipeline.store.database import Store
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths
from valvewatch.api.scores import scores_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    events: list[Event]  # in order of time
    valves: list[Coverage]


def replay(
    files: Paths,
    store: Location = DEFAULT_STORE,
    *,
    scores: Location | None = None,
    report: Location | None = None,
    reading: ReadOptions | None = None,
) -> Replay:
    """Judge logs of any date from a clean state. The store is not changed.

    `scores` names a file for every sample's score, and `report` one for a page that works offline.
    """
    page = _report_path(report) if report else None
    with Store(store) as opened:
        readings = Files(files, reading or ReadOptions(), inputs.saved_options(opened))
        with opened.reading() as connection:
            in_use, valves = models.models_in_use(connection), models.list_valves(connection)
            first = models.models.c.version == models.valves.c.baseline
            baselines = models.load_versions(connection, first) if page else []

    def observe(engine: Engine, steps: Iterator[Step]) -> tuple[Replay, list[replayed.Part]]:
        tally, events = Tally(engine), []
        thinner = Thinner(engine, room_for(in_use)) if page else None
        with ExitStack() as stack:
            observers: list[Callable[[Step], None]] = [tally.add]
            if scores:
                observers.append(stack.enter_context(scores_file(scores, engine, files)))
            if thinner:
                observers.append(thinner.add)
            for step in steps:
                events += step.events
                for observer in observers:
                    observer(step)
        conclude(engine, readings)
        events.sort(key=lambda event: (event.time, event.valve))
        parts = replayed.parts_of(thinner, [v.model for v in baselines], events) if thinner else ()
        return Replay(events, tally.coverage()), list(parts)

    result, parts = run(in_use, inputs.Shown(readings, "Replaying"), observe)
    unmonitored = (name for name, valve in valves.items() if not valve.version)
    result.valves.extend(Coverage(name, "unmonitored", None, None, {}) for name in unmonitored)
    if page:
        notes = {name: note for name, one in valves.items() if (note := one.note or one.finding)}
        page.write_bytes(replayed.report(parts, result.valves, notes).encode())
        log.info("Wrote the report to %s.", page)
    return result


def conclude(engine: Engine, readings: Files) -> None:
    """Say what was read, and refuse readings that no model could use."""
    inputs.log_account(readings)
    inputs.log_unknown(engine.router.unknown.items())
    if repeated := engine.grid.valve_state["repeated"].sum():
        log.info("Dropped %s repeated readings.", f"{repeated:,}")
    if not engine.grid.valve_state["started"].any():
        layout = engine.models[0].layout
        tags = ", ".join(tag.name for tag in layout.tags[:8])
        raise InputError(
            "the files have no readings of any fitted valve; "
            f"{layout.valve}, for one, has the tags {tags}"
        )


def _report_path(report: Location) -> Path:
    """Refuse a bad name now, rather than after a long replay or by overwriting the readings."""
    path = Path(report)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {path} must end in .html")
    if not path.parent.is_dir():
        raise InputError(f"--report {path}: there is no folder {path.parent}")
    return path
