"""Fits one valve from its readings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline import status
from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.model import LeftOut, ValveModel, Watch, step_in_words
from pipeline.errors import InputError
from pipeline.jobs.training.calibration import calibrate
from pipeline.jobs.training.episodes import odd_episodes
from pipeline.jobs.training.fleetwide import Fitted, marks_of
from pipeline.jobs.training.growth import NO_GROWTH, Growth, steadied
from pipeline.jobs.training.history import History
from pipeline.jobs.training.layouts import learn_layout
from pipeline.jobs.training.selection import early_part, select
from pipeline.method.condition.change import Change, find_change
from pipeline.method.condition.quantities import Measure, as_log, measures_of, per_unit, wander_of
from pipeline.method.models.design import speaking
from pipeline.method.models.pressures import fit_head, heads
from pipeline.method.models.relation import Head
from pipeline.method.ranks import median, quantiles
from pipeline.method.relations import kind_of, plans_for
from pipeline.method.relations.kind import CAPACITY, FEWEST_ROWS, Kind, Plan
from pipeline.method.relations.policy import Policy
from pipeline.method.signals.layout import ABSENT
from pipeline.method.signals.routing import Readings
from pipeline.method.strokes import spells
from pipeline.method.tests.settings import Setting
from pipeline.method.witnesses.hours import WHOLE
from pipeline.roles import WITNESS, TagUse, of_valve

MOST_TAGS = 200
MOST_LISTED = 50  # periods left out for each reason; the longest are listed
Period = tuple[int, int]


class _Learned(NamedTuple):
    watch: Watch
    policy: Policy
    trace: Array  # of its statistics
    days: dict[str, pd.DataFrame]
    expected: Array  # by models that had not seen each sample


def fit_valve(
    uses: Sequence[TagUse],
    readings: Readings,
    excluded: Sequence[Period],
    family: str | None,
    growth: Growth = NO_GROWTH,
) -> Fitted:
    """Fit sorted readings whose channels number `uses`, or raise InputError with the reason."""
    first, last = readings.time[[0, -1]].tolist() if len(readings.time) else (0, 0)
    readings = readings.take(~within(readings.time, excluded))
    good = np.bincount(readings.channel[np.isfinite(readings.value)], minlength=len(uses)) > 0
    good &= [use.role != WITNESS for use in uses]  # they are chosen anew, by the whole fleet's fit
    # A measurement that never varied is a dead tag, and the valve is better off without it.
    dead = [
        slot
        for slot, use in enumerate(uses)
        if use.role in ("position", "flow", "pv") and good[slot] and _constant(readings, slot)
    ]
    good[dead] = False
    group, phase = of_valve(uses, "group"), of_valve(uses, "phase")  # perhaps on a dead tag's row
    uses = [replace(use, group=group, phase=phase) for use in uses]
    if not good.any():
        raise InputError("the history has no good, varying readings of its tags")
    if good.sum() > MOST_TAGS:
        raise InputError(
            f"it has {good.sum()} tags, and the limit is {MOST_TAGS}; give a tags file"
        )
    readings = readings.take(good[readings.channel])
    readings = readings._replace(channel=(np.cumsum(good) - 1).astype(np.int32)[readings.channel])
    history = learn_layout([use for use, has in zip(uses, good, strict=True) if has], readings)
    usable = (history.status == status.HEALTHY) & ~within(history.time, excluded)
    if changed := _before_a_change(history, usable):
        usable &= history.time >= changed.end

    fitted = _watches(history, usable, family, growth)
    # An upset that only the supply or the setpoint shows is the plant's everyday business.
    telling = [one for one in fitted if one.policy.essential]
    odd = odd_episodes([(one.policy, one.trace) for one in telling], usable, history.layout.period)
    if odd.any():
        fitted = _watches(history, usable & ~odd, family, growth)
    watches = tuple(one.watch for one in fitted)
    measured = np.isfinite(history.values[:, [watch.relation.target for watch in watches]])
    time, period = history.time, history.layout.period
    gaps = np.flatnonzero(np.diff(time) > history.layout.silence)
    left_out = [
        *([changed] if changed else []),
        *(LeftOut(first, last, f"constant {uses[slot].role}") for slot in dead),
        *(
            LeftOut(max(a, first), min(b, last), "excluded")
            for a, b in excluded
            if a <= last and b >= first
        ),
        *listed(time, period, history.status != status.HEALTHY, "off"),
        *listed(time, period, usable & ~measured.all(axis=1), "bad data"),
        *listed(time, period, odd, "suspected fault", suspect=True),
        *(LeftOut(int(time[at]), int(time[at + 1]), "gap") for at in gaps[:MOST_LISTED]),
    ]
    model = ValveModel(
        history.layout,
        watches,
        start=int(history.time[0]),
        end=int(history.time[-1]),
        samples=int(np.sum(usable & ~odd & measured.any(axis=1))),
        left_out=tuple(sorted(left_out, key=lambda one: one.start)),
        family=family,
    )
    settings = model.watched()
    measures = tuple(
        _learned(one, settings[one.relation], fitted[one.relation].days.get(one.quantity))
        for one in measures_of(settings)
    )
    command, setpoint = (marks_of(history, role) for role in ("command", "setpoint"))
    fit = Fitted(replace(model, measures=measures), command=command, setpoint=setpoint)
    flow = next((one for one in fitted if kind_of(one.watch.relation).shows == CAPACITY), None)
    if flow and flow.policy.indirect and flow.days:
        fit = replace(fit, flows=flow.days["capacity"].value.dropna())
    if (flow and not flow.policy.indirect) or history.layout.slot("position", "command") == ABSENT:
        return fit
    return replace(
        fit, hours=hours_at_work(history, usable & ~odd & (bool(flow) | history.working), flow)
    )


def hours_at_work(history: History, working: Array, flow: _Learned | None = None) -> pd.DataFrame:
    """Give the means of the hours in which the loop was at work, as the engine takes them."""
    values, hour = history.values, history.time // HOUR
    measured = values[:, flow.watch.relation.target] if flow else 0.0
    opening = values[:, history.layout.slot("position", "command")]
    expected = flow.expected if flow else 0.0
    samples = pd.DataFrame({"opening": opening, "measured": measured, "expected": expected})
    working = working & np.isfinite(opening + expected)
    whole = pd.Series(working).groupby(hour).mean() > WHOLE
    return samples[working].groupby(hour[working]).mean().reindex(whole.index[whole])


def _learned(measure: Measure, setting: Setting, days: pd.DataFrame | None) -> Measure:
    """Give a measure what its days in the history showed."""
    values = np.empty(0) if days is None else days.value.dropna().to_numpy()
    values = np.array([as_log(one) for one in values]) if measure.quantity == "capacity" else values
    absolute = measure.quantity in ("friction", "stroke-time") and len(values)
    healthy = median(values) if absolute else 0.0
    wander = wander_of(values - healthy)
    if math.isnan(wander):  # the residual's whole width is the most that its slow part can be
        sized = measure.quantity in ("capacity", "offset", "leak")
        wander = (
            setting.bounds.width * per_unit(measure.quantity, setting) if sized else healthy / 2
        )
    return replace(measure, wander=wander, healthy=healthy)


def within(time: Array, periods: Sequence[Period]) -> Array:
    """Mark the sorted times that fall in any period, ends included."""
    mask = np.zeros(len(time), bool)
    for start, end in periods:
        mask[np.searchsorted(time, start) : np.searchsorted(time, end, "right")] = True
    return mask


def _constant(readings: Readings, slot: int) -> bool:
    values = readings.value[readings.channel == slot]
    return bool(np.nanmin(values) == np.nanmax(values))


def _watches(history: History, usable: Array, family: str | None, growth: Growth) -> list[_Learned]:
    layout = history.layout
    if not (plans := plans_for(layout)):
        roles = ", ".join(tag.role for tag in layout.tags)
        raise InputError(f"its tags ({roles}) allow no comparison: add a position, flow or pv")
    fitted: list[_Learned] = []
    for kind, plan in plans:
        signal = layout.tags[plan.target].label
        if any(signal == other.watch.relation.signal for other in fitted):
            signal = f"{signal} ({kind.name})"
        steady = steadied(history, kind, plan, growth)
        if found := _watch(steady, kind, plan, signal, usable, family):
            fitted.append(found)
    if not any(one.watch.bounds.span for one in fitted):
        raise InputError(f"its tags never vary, or have fewer than {FEWEST_ROWS} good samples")
    return fitted


def _watch(
    history: History, kind: Kind, plan: Plan, signal: str, usable: Array, family: str | None
) -> _Learned | None:
    layout, known = history.layout, np.isfinite(history.values)
    usable = usable & known[:, plan.target] & (plan.driver == ABSENT or known[:, plan.driver])
    # An input that is often missing would cost more judged time than it is worth.
    context = tuple(s for s in plan.context if known[usable, s].sum() >= 0.7 * usable.sum())
    rows = np.flatnonzero(usable & known[:, list(context)].all(axis=1))
    if len(rows) < FEWEST_ROWS:
        return None
    design = kind.design(layout, history.values, replace(plan, context=context), early_part(rows))
    if design is None:
        return None
    design = replace(design, form=replace(design.form, signal=signal))
    spoken = speaking(design.form.gate, history.values, rows, layout.period)
    selected = select(history, kind, design, spoken, family)
    relation, unseen = selected.relation, selected.unseen
    bounds, trace, days = calibrate(history, relation, unseen, rows)
    policy = kind.policy(layout, relation, bounds)
    spoken = spoken[np.isfinite(unseen["expected"][spoken])]
    residual = unseen["measured"][spoken] - unseen["expected"][spoken]
    watch = Watch(relation, bounds, replace(selected.validation, histogram=_histogram(residual)))
    return _Learned(
        watch, policy, trace, days, np.where(unseen["speaks"], unseen["expected"], np.nan)
    )


def _histogram(residual: Array) -> tuple[tuple[float, int], ...]:
    if not len(residual):
        return ()
    low, high = quantiles(residual, [0.001, 0.999])
    counts, edges = np.histogram(residual, 30, range=(low, high + 1e-6 * max(abs(high), 1e-3)))
    return tuple(zip(((edges[:-1] + edges[1:]) / 2).tolist(), counts.tolist(), strict=True))


def _before_a_change(history: History, usable: Array) -> LeftOut | None:
    """Find a lasting step in the valve's curve. What follows it is what the valve is like now."""
    layout, values = history.layout, history.values
    opening, flow = layout.slot("position", "command"), layout.slot("flow")
    if ABSENT in (opening, flow):
        return None
    pressures = layout.slots("inlet_pressure", "outlet_pressure")
    known = usable & np.isfinite(values[:, [opening, flow, *pressures]]).all(axis=1)
    values = values[known]

    def change_under(head: Head) -> Change | None:
        with np.errstate(divide="ignore", invalid="ignore"):
            passed = values[:, flow] / heads(head, values)
        return find_change(history.time[known], values[:, opening], passed)

    plain = Head(layout.slot("inlet_pressure"), layout.slot("outlet_pressure"))
    change = change_under(plain if len(pressures) == 2 else Head())
    if change:  # a choked valve or a gas seems to step when its pressures do
        change = change_under(fit_head(layout, values, values[:, opening], values[:, flow]))
    if (
        not (change and change.sudden)
        or np.sum(usable & (history.time >= change.time)) < 2 * FEWEST_ROWS
    ):
        return None
    reason = f"before {step_in_words(change.size, change.time)}"
    return LeftOut(int(history.time[0]), change.time, reason, step=change.size)


def listed(time: Array, period: int, mask: Array, why: str, suspect: bool = False) -> list[LeftOut]:
    longest = sorted(spells(mask), key=lambda spell: spell[0] - spell[1])[:MOST_LISTED]
    return [LeftOut(int(time[a]), int(time[b - 1]) + period, why, suspect) for a, b in longest]
