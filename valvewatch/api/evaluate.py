"""Proves the models on failures that are known to have happened."""

from typing import Any

from connectors.files import ReadOptions
from pipeline.jobs.evaluation.scorecard import KnownFault, Truth, kind_of
from pipeline.jobs.evaluation.scorecard import Scorecard as Scorecard
from pipeline.store import models
from pipeline.store.database import Store
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths, TableFile
from valvewatch.api.replay import replay_and_mark
from valvewatch.times import Duration, microseconds


def evaluate(
    files: Paths,
    truth: TableFile,
    store: Location = DEFAULT_STORE,
    *,
    early: Duration = "0s",
    settle: Duration = "10min",
    report: Location | None = None,
    reading: ReadOptions | None = None,
) -> Scorecard:
    """Replay logs and score the alarms against `truth`, a table of valve, start, end.

    An alarm is false unless it is raised between `early` before a fault and `settle` after it.
    A row whose `kind` is `process` is an upset of the plant, which calls for a process alarm.
    `report` names a file for the page that `replay` writes.

    >>> card = evaluate("week.parquet", "truth.csv")
    >>> card.faults, card.caught, card.false_alarms
    (1, 1, 0)
    """
    allowances = microseconds(early), microseconds(settle)
    with Store(store) as opened:
        saved = inputs.saved_options(opened)
        with opened.reading() as connection:
            valves = models.list_valves(connection)
    periods = inputs.periods_by_valve(truth, valves, reading or ReadOptions(), saved)
    faults = {valve: list(dict.fromkeys(map(_fault, rows))) for valve, rows in periods.items()}
    _, card = replay_and_mark(files, store, None, report, None, reading, Truth(faults, *allowances))
    assert card
    return card


def _fault(row: dict[str, Any]) -> KnownFault:
    return KnownFault(row["start"], row["end"], row["cause"], kind_of(row["kind"], row["cause"]))
