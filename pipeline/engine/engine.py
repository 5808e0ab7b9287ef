"""Runs readings through every step, from alignment to alarms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import pyarrow as pa

from pipeline.clock import DAY, FOREVER
from pipeline.compiled import Array, Rows
from pipeline.engine.alarms.events import Event
from pipeline.engine.alarms.keeper import Keeper
from pipeline.engine.cohorts import cohorts, groups, members
from pipeline.engine.model import ValveModel
from pipeline.engine.on_demand import OnDemand
from pipeline.engine.outline import Parts
from pipeline.method.clocks import Skews
from pipeline.method.condition.record import ConditionRow, Record, Watched
from pipeline.method.judge.valve import Judge, Judged, Verdict
from pipeline.method.models.predictor import Predictions, Predictor
from pipeline.method.signals.grid import Grid, Samples
from pipeline.method.signals.routing import Readings, Router
from pipeline.method.signals.screen import Screen, Screened
from pipeline.method.stiction.clip import judge_clip
from pipeline.status import ALARM


@dataclass(frozen=True)
class Step:
    """What a batch of readings decided."""

    samples: Samples
    status: Array  # of the valve at each sample
    predictions: Predictions
    verdicts: Rows[Verdict]  # one for each row of the predictions
    events: list[Event]
    failing: Array  # at each sample, when the failure alarm that stands was raised, or 0
    condition: list[ConditionRow]  # of the days that have ended


class Engine:
    """Its events depend on the order of each cohort's readings, and never on their batching.

    Threads may feed different cohorts at once, so its parts keep only each valve's own state.
    """

    def __init__(
        self,
        models: Sequence[ValveModel],
        cohort: Array | None = None,
        remembered: int | None = None,
        parts: Sequence[Parts] = (),
    ) -> None:
        """A part of a fleet is given each valve's `cohort` in the whole.

        A model is looked at again only for an alarm or at a day's end, and what is worked out from
        it is then kept for the latest valves that are `remembered`, or for all. So it need not be
        whole, if its `parts` were taken from it before.
        """
        self.models = models
        parts = parts or list(map(Parts.of, models))
        self.outlines = outlines = [one.outline for one in parts]
        self.layouts = layouts = [one.layout for one in outlines]
        self.router = Router([use for layout in layouts for use in layout.uses()])
        self.grid = Grid(layouts)
        self.screen = Screen(layouts)
        self.predictor = Predictor([one.packing for one in parts])
        self.skews = Skews([one.pairs for one in parts])
        self.judge = Judge([one.brief for one in parts])
        self.first_relation = self.judge.first_relation
        self.cohort = cohorts(outlines) if cohort is None else np.unique_inverse(cohort)[1]
        self._members, group = members(self.cohort), groups(outlines)
        self._watched = watched = OnDemand(_watched, models, remembered)
        self.record = Record(watched, (len(one.quantities) for one in outlines), group, self.judge)
        self.alarms = Keeper(watched, layouts, self.cohort, group, self.judge, self.record)

    def shed(self) -> None:
        """Let go of each valve's objects, once all that builds on the engine has read them."""
        del self.outlines, self.layouts

    def relation_names(self) -> pa.Table:
        """Give the `valve` and `signal` of each relation, in the order of the fleet's arrays."""
        names = [(own.layout.valve, one.signal) for own in self.outlines for one in own.relations]
        columns = [pa.array(column).dictionary_encode() for column in zip(*names, strict=True)]
        return pa.table(columns, names=["valve", "signal"])

    def second_relations(self) -> Array:
        """Mark the relations whose tag has another before them, such as "flow (seat)"."""
        return np.array(
            [
                one.signal != own.layout.tags[one.target].label
                for own in self.outlines
                for one in own.relations
            ]
        )

    def state(self) -> Iterator[tuple[str, Array, Array]]:
        """Name each array of state, with where each valve's rows start in it."""
        valves = np.arange(len(self.models) + 1)
        tags, relations = self.grid.first_tag, self.first_relation
        parts = (
            ("clocks", self.grid.valve_state, valves),
            ("readings", self.grid.tag_state, tags),
            ("waiting", self.grid.waiting, self.grid.first_cell),
            ("running", self.screen.arrays.valve_state, valves),
            ("stops", self.screen.arrays.use_state, valves),
            ("flats", self.screen.arrays.life_state, tags),
            ("units", self.screen.arrays.unit_state, tags),
            ("lags", self.predictor.state, relations),
            ("skews", self.skews.state, self.skews.first_pair),
            ("tests", self.judge.relations, relations),
            ("commands", self.judge.commands, valves),
            ("clips", self.judge.clips, self.judge.first_clip),
            ("findings", self.judge.valves, valves),
            ("witnessed", self.judge.hours.arrays.sums, self.judge.hours.first),
            ("tracks", self.record.tracks, self.record.first),
            ("alarms", self.alarms.state, valves),
            ("upsets", self.alarms.process.state, valves),
            ("outages", self.alarms.data.state, valves),
        )
        return ((name, np.asarray(rows), first) for name, rows, first in parts)

    def feed(self, table: pa.Table) -> Iterator[Step]:
        return self.process(self.router.route(table))

    def process(self, readings: Readings) -> Iterator[Step]:
        """Advance the state as the steps are taken from the iterator."""
        return starmap(self.decide, starmap(self.predict, self.sample(readings)))

    def sample(self, readings: Readings) -> Iterator[tuple[Samples, Rows[Screened]]]:
        """The three stages of `process` share no state, so each may run ahead of the next."""
        return map(self.screen.screen, self.grid.align(readings))

    def predict(
        self, samples: Samples, screened: Rows[Screened]
    ) -> tuple[Samples, Rows[Screened], Predictions]:
        predictions = self.predictor.predict(samples)
        self.skews.check(samples, screened, predictions)
        return samples, screened, predictions

    def decide(self, samples: Samples, screened: Rows[Screened], predictions: Predictions) -> Step:
        judged = Judged.of(samples, screened, predictions)
        events: list[Event] = []
        condition: list[ConditionRow] = []
        for sample, new_day in self.judge.run(judged):
            valve, time = int(samples.valve[sample]), int(samples.decided[sample])
            if new_day:
                closed, rows = self._close_day(valve, time)
                condition += rows
                for one in closed:
                    if self.record.worn(one) or self.judge.valves[one].failing:
                        events += self.alarms.attend(one, time, judged, None)
                continue
            if (command := self.judge.commands[valve]).clip_ready:
                loops = (one for one in self._watched[valve].settings if one.relation.control)
                clip = self.judge.clips[int(self.judge.first_clip[valve])]
                judge_clip(command.cycle, clip.points, next(loops))
                command.clip_ready = False
            events += self.alarms.attend(valve, time, judged, sample)
            found = self.judge.valves[valve]
            judged.status[sample] = ALARM if found.alarmed else found.status
            judged.failing[sample] = found.failing
        verdicts = judged.verdicts
        return Step(
            samples, judged.status, predictions, verdicts, events, judged.failing, condition
        )

    def last_day(self) -> list[ConditionRow]:
        """End the days that are open, as at the end of a replay. That raises no alarm."""
        ends = self.judge.valves["day_end"]
        open_days = (valve for valve in range(len(ends)) if 0 < ends[valve] < FOREVER)
        return [row for valve in open_days for row in self._close_day(valve, FOREVER)[1]]

    def _close_day(self, valve: int, time: int) -> tuple[list[int], list[ConditionRow]]:
        """The first sample of a day ends the last for the whole cohort, whose figures compare."""
        cohort, ends = self._members[self.cohort[valve]], self.judge.valves["day_end"]
        end = int(ends[valve])
        closing = ends[cohort] == end if end else cohort == valve
        ends[cohort[closing]] = (time // DAY + 1) * DAY
        if not end:
            return [], []
        return cohort[closing].tolist(), self.record.close_day(cohort, closing, end // DAY - 1)


def _watched(model: ValveModel) -> Watched:
    return Watched(model.watched(), model.measures, model.panel)
