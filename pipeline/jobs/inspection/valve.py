"""Inspects one valve from its readings."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from pipeline.clock import FOREVER, SECOND, as_datetime
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.catalogue.witnesses import prediction_of
from pipeline.jobs.inspection.grades import TagGrade, grade
from pipeline.jobs.inspection.remarks import OUTER_LOOP, action_of, remarks_on
from pipeline.jobs.inspection.visibility import visibility
from pipeline.jobs.survey.jobs import stiction_of
from pipeline.jobs.training.fleet import in_threads
from pipeline.jobs.training.fleetwide import Fitted, marks_of, with_cascades
from pipeline.jobs.training.history import History
from pipeline.jobs.training.layouts import learn_layout
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.valve import MOST_TAGS, hours_at_work
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.method.causes.rules import CAUSES
from pipeline.method.relations import plans_for
from pipeline.method.signals.layout import ABSENT
from pipeline.method.signals.routing import Readings
from pipeline.roles import SWITCHES, TagUse, of_valve
from pipeline.status import HEALTHY

WEAR = ("erosion", "clogging")  # that witnesses reveal


@dataclass(frozen=True)
class InspectedValve:
    valve: str
    group: str | None
    start: datetime | None
    end: datetime | None
    period: float | None  # seconds
    running: float | None  # the share of its samples in which it runs in automatic
    action: str | None  # throttling, on/off, split range or outer loop; None with no opening
    stiction: str  # yes, no or unknown
    stiction_evidence: str
    reveals: list[str]
    hints: list[str]
    cannot_reveal: list[str]
    needs: dict[str, list[str]]
    remarks: list[str]  # on how this kind of loop is watched
    note: str  # why it could not be fitted
    tags: list[TagGrade]
    predicted: str | None = None  # from which other tags of the plant


def inspect_fleet(
    valves: Iterable[tuple[Sequence[TagUse], Readings]],
    plant: HourlySums | None = None,
    ignored: Collection[str] = (),
) -> list[InspectedValve]:
    """Inspect each valve's sorted readings, whose channels number its uses.

    A valve with no flow is tried against the rest of the `plant`, as in a fit.
    """
    found, marked, every_use = [], [], list[TagUse]()
    for uses, valve, fit in in_threads(_inspect_and_mark, valves):
        found.append(valve)
        every_use += uses
        marked += [fit] if fit else []
    marked = with_cascades(marked)
    marked = with_witnesses(marked, plant, every_use, ignored) if plant else marked
    models = {fit.valve: fit.model for fit in marked}
    return [_in_fleet(valve, models.get(valve.valve)) for valve in found]


def _inspect_and_mark(
    uses: Sequence[TagUse], readings: Readings
) -> tuple[Sequence[TagUse], InspectedValve, Fitted | None]:
    """Keep of its history only what the fleet's other valves are compared with."""
    valve, history = _inspect(uses, readings)
    if not history or history.layout.slot("command", "setpoint") == ABSENT:
        return uses, valve, None
    unfitted = ValveModel(history.layout, (), int(history.time[0]), int(history.time[-1]), 0)
    command, setpoint = (marks_of(history, role) for role in ("command", "setpoint"))
    fit = Fitted(unfitted, command=command, setpoint=setpoint)
    if history.layout.slot("flow") == ABSENT != history.layout.slot("command"):
        working = (history.status == HEALTHY) & history.working
        fit = replace(fit, hours=hours_at_work(history, working))
    return uses, valve, fit


def _in_fleet(valve: InspectedValve, model: ValveModel | None) -> InspectedValve:
    if model and model.layout.outer:
        return _as_outer(valve)
    if not (model and model.panel):
        return valve
    return replace(
        valve,
        reveals=[cause for cause in CAUSES if cause in (*valve.reveals, *WEAR)],
        hints=[cause for cause in valve.hints if cause not in WEAR],
        cannot_reveal=[cause for cause in valve.cannot_reveal if cause not in WEAR],
        needs={cause: roles for cause, roles in valve.needs.items() if cause not in WEAR},
        predicted=prediction_of(model),
    )


def _as_outer(valve: InspectedValve) -> InspectedValve:
    nothing: dict[str, Any] = {"reveals": [], "hints": [], "cannot_reveal": [], "needs": {}}
    return replace(valve, action="outer loop", remarks=[OUTER_LOOP], **nothing)


def _inspect(uses: Sequence[TagUse], readings: Readings) -> tuple[InspectedValve, History | None]:
    alive = np.bincount(readings.channel[np.isfinite(readings.value)], minlength=len(uses)) > 0
    slots = (np.cumsum(alive) - 1).astype(np.int32)
    history, note = None, ""
    try:
        history = _history(uses, readings, alive, slots)
        if not plans_for(history.layout):
            note = "its tags give nothing to compare"
    except InputError as error:
        note = str(error)
    grades = [
        grade(use, _own(readings, i), history if alive[i] else None, slots[i])
        for i, use in enumerate(uses)
    ]
    verdict = stiction_of(uses, readings)
    roles = {tag.role for tag in grades if tag.role and tag.grade != "poor"}
    on_off = history.layout.action.on_off if history else not roles.isdisjoint(SWITCHES)
    seen = visibility(roles, on_off)
    times = np.unique(readings.time) if history is None else readings.time
    period = history.layout.period if history else _usual_step(times)
    valve = InspectedValve(
        valve=uses[0].valve,
        group=of_valve(uses, "group"),
        start=as_datetime(times[0]) if len(times) else None,
        end=as_datetime(times[-1]) if len(times) else None,
        period=period / SECOND or None,
        running=float(np.mean(history.status == HEALTHY)) if history else None,
        action=action_of(history.layout) if history else None,
        stiction=verdict.stiction,
        stiction_evidence=verdict.evidence,
        reveals=seen.reveals,
        hints=seen.hints,
        cannot_reveal=[cause for cause in seen.needs if cause not in seen.hints],
        needs=seen.needs,
        remarks=remarks_on(history, roles, seen) if history else [],
        note=note,
        tags=grades,
    )
    return valve, history


def _history(uses: Sequence[TagUse], readings: Readings, alive: Array, slots: Array) -> History:
    if not alive.any():
        raise InputError("the history has no good readings of its tags")
    if alive.sum() > MOST_TAGS:
        raise InputError(f"it has {alive.sum()} tags, and the limit is {MOST_TAGS}")
    readings = readings.take(alive[readings.channel])
    kept = [use for use, has in zip(uses, alive, strict=True) if has]
    return learn_layout(kept, readings._replace(channel=slots[readings.channel]))


def _own(readings: Readings, channel: int) -> Array:
    """Return a tag's readings, once each where exports overlap."""
    own = readings.take(np.flatnonzero(readings.channel == channel))
    return np.asarray(own.value[np.diff(own.time, append=FOREVER) > 0])


def _usual_step(times: Array) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0
