"""Gives each valve that the plant's other tags explain a panel of witnesses."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pipeline.compiled import Array
from pipeline.jobs.training.fleetwide import Fitted
from pipeline.jobs.training.plant import HourlySums, Plant
from pipeline.method.condition.quantities import Measure, Reading, as_log, wander_of
from pipeline.method.models.predictor import STEEPEST_TRIM
from pipeline.method.ranks import quantiles
from pipeline.method.signals.grid import COMPRESSED_GAP
from pipeline.method.signals.layout import ABSENT, OPENINGS, Layout, Tag
from pipeline.method.signals.routing import Router
from pipeline.method.witnesses.hours import Means
from pipeline.method.witnesses.panel import FEWEST_HOURS as FEWEST_A_DAY
from pipeline.method.witnesses.panel import Backtest, Panel, agreed, stands_still
from pipeline.method.witnesses.search import find_views, shortlist, steps_of
from pipeline.roles import WITNESS, TagUse

FEWEST_HOURS = 100  # at work
SELDOM_MISSING = 0.9
BACKTEST_HOURS = 14 * 24  # that are kept to be drawn
WIDE = 3.0  # times its lowest flow, over which a history shows what opening each flow needs
# What a position or a copy of the command reads at 0 and 100%: percent, a fraction, mA, V and psi.
SIGNALS = np.array([(0, 100), (0, 1), (4, 20), (0, 10), (2, 10), (1, 5), (3, 15)])
A_COPY = 0.03  # of the travel, or of the opening's spread at any other scale
LASTING = 0.2  # the correlation of one hour with the next, past which a residual is more than noise


def with_witnesses(
    fits: Sequence[Fitted],
    sums: HourlySums,
    uses: Sequence[TagUse],
    ignored: Collection[str] = (),
) -> list[Fitted]:
    """`uses` are those of all valves, and `ignored` the tags that no model may use."""
    wanting = [fit for fit in fits if len(fit.hours) >= FEWEST_HOURS and not fit.model.layout.outer]
    if not wanting:
        return list(fits)
    span = min(fit.model.start for fit in wanting), max(fit.model.end for fit in wanting)
    search = _Search(sums.plant(*span), uses, ignored)
    with threadpool_limits(1):  # the matrices are small, and threads only get in the way
        found = {fit.valve: search.for_valve(fit) for fit in wanting}
    return [found.get(fit.valve, fit) for fit in fits]


class _Search:
    def __init__(self, plant: Plant, uses: Sequence[TagUse], ignored: Collection[str]) -> None:
        self._plant, self._steps = plant, steps_of(plant.means.astype(np.float32))
        self._names = [f"{valve}.{name}" if valve else name for valve, name in plant.columns]
        uses = [use for use in uses if use.role != WITNESS]
        router, barred = Router(uses), {name.strip().casefold() for name in ignored}
        self._own: dict[str, dict[int, str]] = {use.valve: {} for use in uses}
        self._allowed = np.array([name.strip().casefold() not in barred for name in self._names])
        for column, name in enumerate(plant.columns):
            for use in (uses[channel] for channel in router.channels(*name)):
                self._own[use.valve][column] = use.role
                # Another valve's opening tells of the plant only until that valve wears.
                self._allowed[column] &= use.role not in (*OPENINGS, "mode")

    def for_valve(self, fit: Fitted) -> Fitted:
        model, plant = fit.model, self._plant
        own = fit.hours.reindex(plant.hours)
        opening, measured, expected = own[["opening", "measured", "expected"]].to_numpy().T
        hours = Means(plant.hours, opening, measured, expected, plant.means)
        of_flow = any(setting.policy.indirect for setting in model.watched())
        panel = Panel((), *model.layout.ends(model.layout.slot("position", "command")), of_flow)
        target, allowed, roles = panel.target(hours), self._allowed.copy(), self._own[model.valve]
        if np.isfinite(target).sum() < FEWEST_HOURS:
            return fit
        # The loop's own measurements follow its valve, or are held where they are.
        outside = ("context", "temperature", "inlet_pressure", *(() if of_flow else ("setpoint",)))
        allowed[[column for column, role in roles.items() if role not in outside]] = False
        listed = [
            column
            for column in shortlist(target, plant.means, self._steps, allowed)
            if np.isfinite(plant.means[np.isfinite(target), column]).mean() > SELDOM_MISSING
            and not _is_copy(plant.means[:, column], panel.opened(hours), supplies=of_flow)
            and not (of_flow and _is_copy(plant.means[:, column], hours.measured, ()))
        ]
        holds_its_flow = any(kind == "setpoint" for kind in roles.values())
        shared = [place for place, column in enumerate(listed) if roles.get(column) == "setpoint"]
        panel = _with_needs(panel, hours) if of_flow and holds_its_flow else panel
        found = list(
            find_views(target, plant.means[:, listed], shared)
            if listed and not panel.needed
            else ()
        )
        found = [(view, unseen) for view, unseen in found if view.inputs or not of_flow]
        if not (found or panel.needed):
            return fit

        used = sorted({place for view, _ in found for place in view.inputs})
        views = tuple(replace(v, inputs=tuple(map(used.index, v.inputs))) for v, _ in found)
        table = pd.DataFrame(plant.means[:, [listed[n] for n in used]][np.isfinite(target)])
        together = table.cov().to_numpy() * (1 + 1e-3 * np.eye(len(used)))
        panel = replace(
            panel,
            views=views,
            usual=table.mean().to_numpy(),
            covariance=together,
            restless=tuple(not stands_still(plant.means[:, listed[place]]) for place in used),
        )
        days = _days(panel, hours, [unseen for _, unseen in found], fit.flows)
        if found and of_flow:
            left = [
                agreed([Reading(fit.flows.get(day, math.nan)), Reading(heard)])
                for day, heard in days.items()
            ]
            panel = replace(
                panel,
                wander=np.nan_to_num(
                    wander_of(np.array([as_log(one.value) for one in left]))
                ).item(),
            )
        elif found:
            panel = replace(panel, backtest=_backtest(plant.hours, target, found[0][1]))
        tags = [_witness(self._names[listed[place]], model.layout) for place in used]
        model = replace(
            model, panel=panel, layout=replace(model.layout, tags=(*model.layout.tags, *tags))
        )
        if not of_flow:
            model = replace(model, measures=(Measure("capacity", ABSENT), *model.measures))
        fit = replace(fit, model=model)
        return replace(fit, flows=days) if panel.needed else replace(fit, heard=days)


def _witness(name: str, layout: Layout) -> Tag:
    return Tag(WITNESS, name, None, True, max(COMPRESSED_GAP, 3 * layout.period), 0)


def _backtest(hours: Array, actual: Array, predicted: Array) -> Backtest:
    end = np.flatnonzero(np.isfinite(actual))[-1] + 1
    shown = slice(max(end - BACKTEST_HOURS, 0), end)
    return Backtest(
        int(hours[shown][0]), *(one[shown].astype(np.float32) for one in (actual, predicted))
    )


def _is_copy(
    tag: Array, own: Array, signals: Array | tuple[()] = SIGNALS, supplies: bool = False
) -> bool:
    """Say whether a tag only repeats one of the valve's own, perhaps on another scale.

    A load may fit as closely, but what it leaves is the plant's other doings, which last for hours.
    So may one that `supplies` a held flow, but the valve closes as that rises.
    """
    known = np.isfinite(tag + own)
    slope, zero = np.polyfit(own[known], tag[known], 1)
    left = np.std(tag[known] - slope * own[known]) / abs(slope) / np.std(own[known])
    ends = sorted([zero, zero + slope])
    signal = any(np.abs(one - ends).max() < 2 * A_COPY * np.ptp(one) for one in signals)
    curve = np.polynomial.Polynomial.fit(tag[known], own[known], min(3, len(set(tag[known])) - 1))
    rest = (own[known] - curve(tag[known])) / np.std(own[known])
    is_noise = rest[1:] @ rest[:-1] < LASTING * rest @ rest and not (supplies and slope < 0)
    return bool(min(left, np.std(rest)) < (10 if signal or is_noise else 0.1) * A_COPY)


def _with_needs(panel: Panel, hours: Means) -> Panel:
    from sklearn.isotonic import IsotonicRegression

    known = np.isfinite(hours.measured + hours.opening) & (hours.measured > 0)
    flow, opened = hours.measured[known], panel.opened(hours)[known]
    low, high = quantiles(flow, [0.02, 0.98])
    curve = IsotonicRegression(out_of_bounds="clip").fit(flow, opened)
    flows = np.geomspace(low, high, 24)
    travel = np.ptp(curve.predict([low, high]))
    if high < WIDE * low or travel <= 0:
        return panel
    return replace(
        panel,
        needed=(flows, curve.predict(flows)),
        gain=min(math.log(high / low) / travel, STEEPEST_TRIM),
    )


def _days(
    panel: Panel, hours: Means, unseen: list[Array], flows: "pd.Series[float]"
) -> "pd.Series[float]":
    """Give what the panel would have said of each day of the history, had it not seen that day."""
    target, days, found = panel.target(hours), hours.hour // 24, {}
    for day in np.unique(days[np.isfinite(target)]).tolist():
        rows, own = (days == day) & np.isfinite(target), Reading(flows.get(day, math.nan))
        if rows.sum() >= FEWEST_A_DAY:
            said = [panel.day(target[rows], one[rows], np.zeros(1), own) for one in unseen]
            said = panel.together(said)
            if panel.needed:
                said = [panel.by_opening(Means(*(column[days == day] for column in hours)), own)]
            found[day] = agreed(said).value
    return pd.Series(found, dtype=float)
