"""Runs readings through every step, from alignment to alarms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import pyarrow as pa

from pipeline.compiled import Array
from pipeline.engine.alarms.annunciator import Annunciator
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.sharing import Sharing
from pipeline.engine.cohorts import cohorts, grouped
from pipeline.engine.herald import Herald
from pipeline.engine.model import ValveModel
from pipeline.method.detection.detector import Detector
from pipeline.method.detection.skew import Skews
from pipeline.method.detection.witness import Witnesses
from pipeline.method.diagnosis.diagnoser import Diagnoser
from pipeline.method.diagnosis.evidence import Judged
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.models.predictor import Predictions, Predictor
from pipeline.method.signals.grid import Grid, Samples
from pipeline.method.signals.routing import Readings, Router
from pipeline.method.signals.screen import Screen


@dataclass(frozen=True)
class Step:
    """What a batch of readings decided."""

    samples: Samples
    status: Array  # of the valve at each sample
    predictions: Predictions
    verdicts: Array  # one for each row of the predictions
    events: list[Event]
    failing: Array  # at each sample, when the failure alarm that stands was raised, or 0


class Engine:
    """Its events depend on the order of each cohort's readings, and never on their batching.

    Threads may feed different cohorts at once, so its parts keep only each valve's own state.
    """

    def __init__(self, models: Sequence[ValveModel], cohort: Array | None = None) -> None:
        """A part of a fleet is given each valve's `cohort` in the whole."""
        self.models = list(models)
        layouts = [model.layout for model in models]
        self.router = Router([use for layout in layouts for use in layout.uses()])
        self.grid = Grid(layouts)
        self.screen = Screen(layouts)
        valves = [(model.layout, [watch.relation for watch in model.watches]) for model in models]
        self.predictor = Predictor(valves)
        settings, periods = [model.watched() for model in models], self.grid.valves["period"].copy()
        self.cohort = cohorts(models) if cohort is None else np.unique_inverse(cohort)[1]
        in_group = grouped(models)
        self.skews = Skews(settings)
        self.detector = Detector(settings)
        self.witnesses = Witnesses(settings, self.cohort, in_group)
        self.sharing = Sharing([model.valve for model in models], self.cohort, in_group, periods)
        self.annunciator = Annunciator(self.detector.first_relation, periods, self.sharing.waits)
        self.diagnoser = Diagnoser(
            [
                (SymptomSources(*valve), model.healthy_symptoms)
                for valve, model in zip(valves, models, strict=True)
            ]
        )
        self.herald = Herald(self.models, self.annunciator, self.sharing, self.diagnoser)

    def relation_names(self) -> pa.Table:
        """Give the `valve` and `signal` of each relation, in the order of the fleet's arrays."""
        names = [
            (model.valve, watch.relation.signal) for model in self.models for watch in model.watches
        ]
        columns = [pa.array(column).dictionary_encode() for column in zip(*names, strict=True)]
        return pa.table(columns, names=["valve", "signal"])

    def second_relations(self) -> Array:
        """Mark the relations whose tag has another before them, such as "flow (seat)"."""
        return np.array(
            [
                watch.relation.signal != model.layout.tags[watch.relation.target].label
                for model in self.models
                for watch in model.watches
            ]
        )

    def state(self) -> Iterator[tuple[str, Array, Array]]:
        """Name each array of state, with where each valve's rows start in it."""
        valves = np.arange(len(self.models) + 1)
        tags, relations = self.grid.first_tag, self.detector.first_relation
        yield "clocks", self.grid.valve_state, valves
        yield "readings", self.grid.tag_state, tags
        yield "waiting", self.grid.waiting, self.grid.first_cell
        yield "running", self.screen.arrays.valve_state, valves
        yield "stops", self.screen.arrays.use_state, valves
        yield "flats", self.screen.arrays.life_state, tags
        yield "units", self.screen.arrays.unit_state, tags
        yield "lags", self.predictor.state, relations
        yield "skews", self.skews.state, self.skews.first_pair
        yield "statistics", self.detector.state, relations
        yield "offsets", self.witnesses.state, valves
        yield "alarms", self.annunciator.state, valves
        yield "blindness", self.annunciator.blindness, valves
        yield "upsets", self.sharing.state, valves
        yield "evidence", self.diagnoser.evidence.state, valves
        yield "diagnoses", self.diagnoser.state, valves

    def feed(self, table: pa.Table) -> Iterator[Step]:
        return self.process(self.router.route(table))

    def process(self, readings: Readings) -> Iterator[Step]:
        """Advance the state as the steps are taken from the iterator."""
        return starmap(self.decide, self.predict(readings))

    def predict(self, readings: Readings) -> Iterator[tuple[Samples, Array, Predictions]]:
        """The first half of `process`. It shares no state with `decide`, so it may run ahead."""
        for samples in self.grid.align(readings):
            yield samples, self.screen.screen(samples), self.predictor.predict(samples)

    def decide(self, samples: Samples, screened: Array, predictions: Predictions) -> Step:
        self.skews.check(samples, screened, predictions)
        verdicts = self.detector.judge(samples, screened, predictions)
        self.witnesses.hear(samples, predictions, verdicts)
        announced = self.annunciator.announce(samples, screened, predictions, verdicts)
        judged = Judged(samples, announced.failing, predictions, verdicts)
        events = list(self.herald.events(judged, announced.changes))
        return Step(samples, announced.status, predictions, verdicts, events, announced.failing)
