"""Keeps a second fit from taking a fault for normal, and from erasing the wear that came before."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from pipeline.clock import DAY, as_time
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.examination import Incumbent, examine
from pipeline.jobs.retraining.rerun import rerun
from pipeline.jobs.retraining.wear import OFFSETS, Flow, flow_finding, own_changes, wear_of
from pipeline.jobs.training.episodes import MOST_SHARE
from pipeline.jobs.training.growth import Growth, Wearing
from pipeline.jobs.training.valve import Period, within
from pipeline.method.condition.quantities import QUANTITIES, Measure, as_log
from pipeline.method.condition.record import ConditionRow, is_indirect
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse


@dataclass(frozen=True)
class Refit:
    """What a valve's model in use makes of another history."""

    flow: Flow
    objection: str | None = None
    worn: dict[str, float] = field(default_factory=dict)  # by quantity, on average over the history
    earlier: Sequence[Measure] = ()
    growth: Growth = field(default_factory=dict)

    def against_baseline(self, model: ValveModel) -> ValveModel:
        """Have the new fit's record go on from the baseline's. Wear in its history is no wander."""
        earlier, measures = {one.quantity: one for one in self.earlier}, []
        for new in model.measures:
            old, worn = earlier.get(new.quantity, new), self.worn.get(new.quantity, 0.0)
            wander = (new.quantity in self.growth and old.wander) or new.wander
            measures.append(replace(new, worn=worn, healthy=old.healthy, wander=wander))
        return replace(model, measures=tuple(measures))


def check_refit(
    uses: Sequence[TagUse], readings: Readings, incumbent: Incumbent, excluded: Sequence[Period]
) -> Refit:
    model = incumbent.champion
    worn = {one.quantity: one.worn for one in model.measures}
    if not (run := rerun(model, uses, readings.take(~within(readings.time, excluded)))):
        return Refit(wear_of(model, (), 0, alone=True).flow, None, worn, model.measures)
    for quantity in OFFSETS:
        if days := [row.value for row in run.condition if row.quantity == quantity]:
            worn[quantity] = float(np.mean(days))
    growth = dict(_growth(model, run.condition))
    wear, failing = examine(run, incumbent), np.mean(run.failing > 0)
    objection = wear.finding
    if not objection and failing > MOST_SHARE and not wear.flow.is_off:  # a fit leaves out less
        objection = f"it is faulty for {failing:.0%} of the time"
    # From a clean start, in a range that the baseline hardly knows, a standing fault looks well.
    if incumbent.suspicion and run.time[-1] > incumbent.baseline.end and not wear.sound:
        objection = objection or f"nothing shows that it was repaired ({incumbent.suspicion})"
    return Refit(wear.flow, objection, worn, model.measures, growth)


def _growth(model: ValveModel, rows: Sequence[ConditionRow]) -> Iterator[tuple[str, Wearing]]:
    """Give the course of what wore during the history, unless the plant moves that too."""
    settings = model.watched()
    for measure in (one for one in model.measures if one.quantity in ("capacity", "offset")):
        own = [row for row in rows if row.quantity == measure.quantity]
        if own and not is_indirect(measure, settings):
            values = np.array([row.value for row in own])
            rises = bool(values[-1] > np.mean(values))
            course = scipy.optimize.isotonic_regression(values, increasing=rises).x
            if np.ptp(course) > max(measure.wander, QUANTITIES[measure.quantity].finest):
                noons = np.array([as_time(row.time) + DAY // 2 for row in own])
                yield measure.quantity, Wearing(noons, course)


def heard_refits(checked: Iterable[Refit]) -> dict[str, Refit]:
    """Hold against each valve only the change of flow that its neighbours do not share."""
    refits = list(checked)
    now = own_changes([one.flow for one in refits])
    usual = own_changes([one.flow._replace(change=_usual_change(one)) for one in refits])
    return {
        one.flow.layout.valve: replace(
            one,
            objection=one.objection or flow_finding(one.flow, last),
            worn=one.worn | ({} if math.isnan(own) else {"capacity": 100 * math.expm1(own / 100)}),
        )
        for one, last, own in zip(refits, now, usual, strict=True)
    }


def _usual_change(refit: Refit) -> float:
    return math.nan if math.isnan(refit.flow.change) else as_log(refit.worn["capacity"])
