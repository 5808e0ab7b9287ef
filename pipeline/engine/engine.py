"""Runs readings through every step, from alignment to alarms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.alarms import events
from pipeline.alarms.annunciator import FAILURE, KINDS, Annunciator
from pipeline.alarms.events import Event
from pipeline.align.grid import Grid, Samples
from pipeline.align.routing import Readings, Router
from pipeline.align.screen import WHOLE_VALVE, Screen
from pipeline.clock import as_datetime
from pipeline.compiled import Array, Record
from pipeline.detection.detector import Detector
from pipeline.engine.model import ValveModel
from pipeline.models.predictor import Predictions, Predictor
from pipeline.roles import TagUse


@dataclass(frozen=True)
class Step:
    """What a batch of readings decided."""

    samples: Samples
    status: Array  # of the valve at each sample
    predictions: Predictions
    verdicts: Array  # one for each row of the predictions
    events: list[Event]


class Engine:
    """Its events depend on the order of each valve's readings, and never on their batching."""

    def __init__(self, models: Sequence[ValveModel]) -> None:
        self.models = list(models)
        layouts = [model.layout for model in models]
        self.router = Router(
            [TagUse(layout.valve, tag.role, tag.name) for layout in layouts for tag in layout.tags]
        )
        self.grid = Grid(layouts)
        self.screen = Screen(layouts)
        self.predictor = Predictor(
            [(model.layout, [watch.relation for watch in model.watches]) for model in models]
        )
        self.detector = Detector([model.watched() for model in models])
        self.annunciator = Annunciator(self.detector.first_relation)

    def relation_names(self) -> pa.Table:
        """Give the `valve` and `signal` of each relation, in the order of the fleet's arrays."""
        names = [
            (model.valve, model.layout.tags[watch.relation.target].label)
            for model in self.models
            for watch in model.watches
        ]
        columns = [pa.array(column).dictionary_encode() for column in zip(*names, strict=True)]
        return pa.table(columns, names=["valve", "signal"])

    def state(self) -> Iterator[tuple[str, Array, Array]]:
        """Name each array of state, with where each valve's rows start in it."""
        valves = np.arange(len(self.models) + 1)
        tags, relations = self.grid.first_tag, self.detector.first_relation
        yield "clocks", self.grid.valve_state, valves
        yield "readings", self.grid.tag_state, tags
        yield "waiting", self.grid.waiting, self.grid.first_cell
        yield "running", self.screen.valve_state, valves
        yield "flats", self.screen.tag_state, tags
        yield "lags", self.predictor.state, relations
        yield "statistics", self.detector.state, relations
        yield "alarms", self.annunciator.state, valves

    def feed(self, table: pa.Table) -> Iterator[Step]:
        return self.process(self.router.route(table))

    def process(self, readings: Readings) -> Iterator[Step]:
        """Advance the state as the steps are taken from the iterator."""
        for samples in self.grid.align(readings):
            screened = self.screen.screen(samples)
            predictions = self.predictor.predict(samples)
            verdicts = self.detector.judge(samples, screened.status, predictions)
            status, changes = self.annunciator.announce(
                samples, screened, predictions.first, verdicts
            )
            step = Step(samples, status, predictions, verdicts, [])
            step.events.extend(self._event(step, change) for change in changes)
            yield step

    def _event(self, step: Step, change: Record) -> Event:
        sample, subject, kind = change["sample"], change["subject"], KINDS[change["kind"]]
        model = self.models[step.samples.valve[sample]]
        measured = expected = math.nan
        if change["kind"] == FAILURE:
            relation, row = (
                model.watches[subject].relation,
                step.predictions.first[sample] + subject,
            )
            tag, verdict = model.layout.tags[relation.target], step.verdicts[row]
            measured, expected = step.predictions.rows[row]["measured"], verdict["expected"]
            signal: str | None = tag.label
            message = events.failure_message(
                relation.kind, tag, verdict["statistic"], measured - expected
            )
        elif subject == WHOLE_VALVE:
            signal, message = None, events.data_message(None, math.nan)
        else:
            tag = model.layout.tags[subject]
            value = step.samples.values[step.samples.cell[sample] + subject]
            signal, message = tag.label, events.data_message(tag, value)
        return Event(
            time=as_datetime(step.samples.decided[sample]),
            valve=model.valve,
            alarm=events.alarm_id(model.valve, kind, change["raised"]),
            seq=int(change["seq"]),
            event="raised" if change["standing"] else "cleared",
            kind=kind,
            since=as_datetime(change["since"]),
            signal=signal,
            measured=_rounded(measured),
            expected=_rounded(expected),
            message=message if change["standing"] else events.cleared_message(kind),
            check=events.DATA_CHECK if kind == "data" and change["standing"] else "",
            category=events.DATA_CATEGORY if kind == "data" and change["standing"] else "",
        )


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
