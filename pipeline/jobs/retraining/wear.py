"""What the condition record says of a valve: that it has moved, that it is sound, or neither."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.clock import DAY, as_time
from pipeline.engine.cohorts import cohorts, groups, members
from pipeline.engine.model import ValveModel
from pipeline.method.condition.neighbours import unshared
from pipeline.method.condition.quantities import QUANTITIES, Measure, Reading, as_log, per_unit
from pipeline.method.condition.record import ConditionRow, bound_of, is_indirect
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.tests import rate
from pipeline.method.tests.settings import Setting
from pipeline.method.tests.wear import NEUTRAL

OFFSETS = ("capacity", "offset", "leak")  # the quantities that are a relation's mean residual
FRESH = 3 * DAY  # an older row no longer speaks for the valve


class Flow(NamedTuple):
    """The change in a capacity that the valve's header moves too, on the scale of `as_log`."""

    layout: Layout
    change: float = math.nan
    bound: float = 0.0  # 0 if it has no such capacity

    @property
    def is_off(self) -> bool:
        return abs(self.change) > self.bound


class Wear(NamedTuple):
    finding: str | None  # why the valve should be inspected
    sound: bool  # a model that is in doubt finds nothing, and that is not enough
    flow: Flow  # as yet no part of the finding, if the rows were made with no neighbours


def wear_of(model: ValveModel, rows: Sequence[ConditionRow], now: int, alone: bool) -> Wear:
    """Hold against the valve only what each quantity's last two days agree on."""
    fresh = [row for row in rows if as_time(row.time) > now - FRESH]
    settings, found, sound, flow = usual_settings(model), None, True, Flow(model.layout)
    for measure in model.measures:
        bound, indirect = bound_of(measure, settings), is_indirect(measure, settings)
        if shared := alone and indirect and measure.relation != ABSENT:
            flow = flow._replace(bound=bound)
        if not (last := [row for row in fresh if row.quantity == measure.quantity][-2:]):
            sound &= measure.quantity not in ("capacity", "offset")  # a seat may never be tried
            continue
        value = min((row.value - measure.healthy for row in last), key=abs)
        ends = (
            _change(measure, settings, x - measure.healthy) for x in (last[-1].low, last[-1].high)
        )
        change, sound = _change(measure, settings, value), sound and max(map(abs, ends)) < bound
        if shared:
            flow = flow._replace(change=change)
        elif abs(change) > bound * (1.0 if indirect else NEUTRAL):
            found = found or in_words(measure.quantity, value)
    return Wear(found, sound and not found, flow)


def in_words(quantity: str, change: float) -> str:
    unit = "%" if quantity == "capacity" else QUANTITIES[quantity].unit
    side = "above" if change > 0 else "below"
    return f"its {quantity} is {abs(change):.1f}{unit} {side} its baseline"


def own_changes(flows: Sequence[Flow]) -> list[float]:
    """Hear each valve's neighbours. One that has no readings might have shared any change."""
    own, group = np.array([flow.change for flow in flows]), groups(flows)
    changes, unheard = (
        own.copy(),
        np.isnan(own) & np.array([flow.bound > 0 for flow in flows], bool),
    )
    for cohort in members(cohorts(flows)) if flows else ():
        for place in np.flatnonzero(np.isfinite(changes[cohort])):
            heard = np.where(unheard[cohort], changes[cohort[place]], changes[cohort])
            own[cohort[place]] = unshared(heard, group[cohort])[place]
    return list(own)


def flow_finding(flow: Flow, own: float) -> str | None:
    """Give the finding, unless most of the flow's change is shared, and little is left."""
    left = flow.is_off and abs(own) >= min(NEUTRAL * flow.bound, abs(flow.change) / 2)
    return in_words("capacity", 100 * math.expm1(own / 100)) if left else None


def usual_settings(model: ValveModel) -> list[Setting]:
    """The user's rate of false alarms must not decide what is learned."""
    return replace(model, false_alarms=rate.DEFAULT).watched()


def finest_offset(model: ValveModel, settings: Sequence[Setting], place: int) -> float:
    """Give the least offset of a relation that alarms if it lasts, in its target's units."""
    own = (one for one in model.measures if one.relation == place and one.quantity in OFFSETS)
    setting = settings[place]
    slow = [bound_of(one, settings) / abs(per_unit(one.quantity, setting) or 1e-9) for one in own]
    return slow[0] if slow and setting.policy.indirect else min([setting.least_offset, *slow])


def _change(measure: Measure, settings: Sequence[Setting], change: float) -> float:
    """Leave out what engineers have found harmless."""
    if measure.relation != ABSENT:
        setting = settings[measure.relation]
        if measure.quantity in OFFSETS:
            unit, tolerated = per_unit(measure.quantity, setting), setting.tolerated
            change = Reading(change, unit * tolerated.below, unit * tolerated.above).beyond_doubt
        elif setting.tolerated.swing:
            return 0.0
    change = as_log(change) if measure.quantity == "capacity" else change
    return change if QUANTITIES[measure.quantity].signed else max(change, 0.0)
