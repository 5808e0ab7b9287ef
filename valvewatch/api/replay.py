"""Runs logs through the models."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from connectors.files import Files, ReadOptions
from pipeline.alarms.events import Event as Event
from pipeline.engine.engine import Engine, Step
from pipeline.errors import InputError
from pipeline.evaluation.coverage import Coverage, Tally
from pipeline.evaluation.replay import replay as run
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
    reading: ReadOptions | None = None,
) -> Replay:
    """Judge logs of any date from a clean state. The store is not changed."""
    with Store(store) as opened:
        readings = Files(files, reading or ReadOptions(), inputs.saved_options(opened))
        with opened.reading() as connection:
            in_use, valves = models.models_in_use(connection), models.list_valves(connection)

    def observe(engine: Engine, steps: Iterator[Step]) -> Replay:
        tally, events = Tally(engine), []
        with ExitStack() as stack:
            observers: list[Callable[[Step], None]] = [tally.add]
            if scores:
                observers.append(stack.enter_context(scores_file(scores, engine, files)))
            for step in steps:
                events += step.events
                for observer in observers:
                    observer(step)
        conclude(engine, readings)
        return Replay(sorted(events, key=lambda event: (event.time, event.valve)), tally.coverage())

    result = run(in_use, inputs.Shown(readings, "Replaying"), observe)
    unmonitored = (name for name, valve in valves.items() if not valve.version)
    result.valves.extend(Coverage(name, "unmonitored", None, None, {}) for name in unmonitored)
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
