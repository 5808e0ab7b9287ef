"""What the store holds for each valve, in plant terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sql

from pipeline.clock import SECOND, as_datetime
from pipeline.engine.model import ValveModel, Watch, step_in_words
from pipeline.jobs.catalogue.witnesses import ViewInfo, awaits_witnesses, prediction_of, views_of
from pipeline.jobs.retraining.advice import advice_on
from pipeline.method.relations import kind_of
from pipeline.method.tests.base import NAMES
from pipeline.store import models, surveys
from pipeline.store.trial import Trial

REFIT = "an earlier version made this model: fit it again, so that it sees all that it can"
UNSOUGHT = "no witnesses were sought: fit it again, with the unit's other tags in the export"


@dataclass(frozen=True)
class RelationInfo:
    """Errors, widths and bounds are in the unit of the signal."""

    signal: str
    unit: str | None
    inputs: tuple[str, ...]
    pruned: tuple[str, ...]
    family: str
    errors: dict[str, float]  # mean absolute, cross-validated, by family
    final_error: float
    centre: float
    width: float
    bounds: dict[str, float]  # by statistic
    new_ranges: int  # that retraining has added
    against: str = ""  # what the signal is compared with, in words
    fluid: str | None = None  # whose equation gives the head: liquid, choking liquid or gas


@dataclass(frozen=True)
class LeftOutInfo:
    start: datetime
    end: datetime
    reason: str
    suspect: bool = False  # it looked like a fault
    step: float = 0.0  # if it came before a step in the flow, that step as a share


@dataclass(frozen=True)
class ValveInfo:
    valve: str
    status: str  # monitored or unmonitored
    false_alarms: str
    note: str | None
    baseline: int | None
    version: int | None = None
    created: datetime | None = None
    reason: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    period: float | None = None  # seconds
    samples: int = 0
    supported_rate: str | None = None
    stiction: str | None = None  # in its history: yes, no or unknown
    findings: tuple[str, ...] = ()  # of the valve's latest survey, worst first
    relations: tuple[RelationInfo, ...] = ()
    left_out: tuple[LeftOutInfo, ...] = ()
    in_use: bool = False
    advice: str | None = None  # if the process or the valve has moved
    settings: dict[str, str] = field(default_factory=dict)  # when the version was made
    trials: tuple[Trial, ...] = ()  # that it won as a challenger
    notices: str | None = None  # the smallest faults that it would notice
    predicted: str | None = None  # from which other tags of the plant, or that none explains it
    views: tuple[ViewInfo, ...] = ()
    weakly_watched: bool = False  # a fault past its limit could hide
    group: str | None = None
    step: str | None = None  # that its history showed, and which side of it was learned


def describe_fleet(connection: sql.Connection, all_versions: bool) -> list[ValveInfo]:
    found = []
    for name, valve in models.list_valves(connection).items():
        numbers = models.version_numbers(connection, name) if all_versions else []
        found += [describe(connection, valve, n) for n in numbers or [valve.version or 0]]
    return found


def describe(
    connection: sql.Connection, valve: models.Valve, number: int | None = None
) -> ValveInfo:
    status = "monitored" if valve.version else "unmonitored"
    info = ValveInfo(
        valve.valve, status, valve.false_alarms, valve.note or valve.finding, valve.baseline
    )
    found = surveys.load_findings(connection, valve.valve).get(valve.valve, ())
    info = replace(info, findings=tuple(one.name for one in found))
    number = number or valve.version
    if not number:
        return info
    version = models.find_version(connection, valve.valve, number)
    model = version.model
    sensitivity = model.sensitivity()
    return replace(
        info,
        version=version.number,
        created=version.created.replace(microsecond=0),
        reason=version.reason,
        start=as_datetime(model.start),
        end=as_datetime(model.end),
        period=model.layout.period / SECOND,
        samples=model.samples,
        supported_rate=model.supported_rate,
        stiction=version.stiction or "unknown",
        relations=tuple(
            _relation(model, watch, watched.limits)
            for watch, watched in zip(model.watches, model.watched(), strict=True)
        ),
        left_out=tuple(
            LeftOutInfo(
                as_datetime(one.start), as_datetime(one.end), one.reason, one.suspect, one.step
            )
            for one in model.left_out
        ),
        in_use=number == valve.version,
        advice=_advice(connection, valve, version) if number == valve.version else None,
        settings=version.settings,
        trials=version.trials,
        notices=sensitivity.text,
        predicted=None if awaits_witnesses(version) else prediction_of(model),
        views=views_of(model),
        weakly_watched=sensitivity.weak,
        group=model.layout.group,
        step=next((step_in_words(one.step, one.end) for one in model.left_out if one.step), None),
    )


def _advice(connection: sql.Connection, valve: models.Valve, version: models.Version) -> str | None:
    if moved := advice_on(connection, valve, version.model):
        return moved
    if not version.model.is_complete:
        return REFIT
    return UNSOUGHT if awaits_witnesses(version) else None


def _relation(model: ValveModel, watch: Watch, limits: Sequence[float]) -> RelationInfo:
    tags, relation, trend = model.layout.tags, watch.relation, watch.relation.trend
    slots = (trend.driver, trend.head.inlet, trend.head.outlet, *relation.remainder.inputs)
    return RelationInfo(
        signal=relation.signal,
        unit=tags[relation.target].unit,
        inputs=tuple(tags[slot].label for slot in slots if slot >= 0),
        pruned=watch.validation.pruned,
        family=watch.validation.chosen,
        errors=watch.validation.errors,
        final_error=watch.validation.final_error,
        centre=watch.bounds.centre,
        width=watch.bounds.width,
        bounds={n: limit for n, limit in zip(NAMES, limits, strict=True) if limit < math.inf},
        new_ranges=len(relation.extensions),
        against=kind_of(relation).against,
        fluid=trend.head.fluid,
    )
