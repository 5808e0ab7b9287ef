"""What the store holds for each valve, in plant terms."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sql

from pipeline.clock import SECOND, as_datetime
from pipeline.detection import rate
from pipeline.detection.detector import STATISTICS
from pipeline.engine.model import ValveModel, Watch
from pipeline.errors import InputError
from pipeline.retraining.drift import VALVE_MOVED, drift_of
from pipeline.retraining.trial import Trial
from pipeline.store import models
from pipeline.store.database import Store
from pipeline.store.retraining import ends_in_alarm, latest_hours
from valvewatch.api.inputs import DEFAULT_STORE, Location

log = logging.getLogger(__name__)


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


@dataclass(frozen=True)
class LeftOutInfo:
    start: datetime
    end: datetime
    reason: str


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
    relations: tuple[RelationInfo, ...] = ()
    left_out: tuple[LeftOutInfo, ...] = ()
    in_use: bool = False
    advice: str | None = None  # if the process or the valve has moved
    settings: dict[str, str] = field(default_factory=dict)  # when the version was made
    trials: tuple[Trial, ...] = ()  # that it won as a challenger


def list_models(store: Location = DEFAULT_STORE, *, all_versions: bool = False) -> list[ValveInfo]:
    """Describe the model in use for each valve, or every version that is kept."""
    with Store(store) as opened, opened.reading() as connection:
        found = []
        for name, valve in models.list_valves(connection).items():
            numbers = models.version_numbers(connection, name) if all_versions else []
            found += [describe(connection, valve, n) for n in numbers or [valve.version or 0]]
        return found


def show_model(
    valve: str, store: Location = DEFAULT_STORE, version: int | None = None
) -> ValveInfo:
    """Describe a version of a valve's model; by default, the one in use."""
    with Store(store) as opened, opened.reading() as connection:
        return describe(
            connection, models.find_valve(models.list_valves(connection), valve), version
        )


def set_false_alarms(
    false_alarms: str, valves: Sequence[str] = (), store: Location = DEFAULT_STORE
) -> list[ValveInfo]:
    """Move the bounds of some valves, or of all, without refitting."""
    rate.interval_of(false_alarms)
    names = [valves] if isinstance(valves, str) else valves
    with Store(store) as opened, opened.writing() as connection:
        known = models.list_valves(connection)
        chosen = [models.find_valve(known, name) for name in names] or known.values()
        changed = [replace(valve, false_alarms=false_alarms) for valve in chosen]
        models.save_valves(connection, changed)
        return [describe(connection, valve) for valve in changed]


def rollback(valve: str, store: Location = DEFAULT_STORE, version: int | None = None) -> ValveInfo:
    """Put a stored version in use; by default, the one that the present version replaced."""
    with Store(store) as opened, opened.writing() as connection:
        found = models.find_valve(models.list_valves(connection), valve)
        if not found.version or not found.baseline:
            raise InputError(f"{found.valve} has no model: {found.note}")
        present = models.find_version(connection, found.valve, found.version)
        number = present.replaced if version is None else version
        if number is None:
            raise InputError(f"version {present.number} of {found.valve} replaced no other")
        restored = models.find_version(connection, found.valve, number)
        if number != present.number and ends_in_alarm(connection, found):
            log.warning(
                "%s was last seen in alarm. If version %d clears it, that is no sign of a repair.",
                found.valve,
                number,
            )
        if restored.number < found.baseline:
            log.warning("%s keeps version %d as its baseline.", found.valve, found.baseline)
        found = replace(found, version=restored.number, note=None)
        models.save_valves(connection, [found])
        return describe(connection, found)


def describe(
    connection: sql.Connection, valve: models.Valve, number: int | None = None
) -> ValveInfo:
    status = "monitored" if valve.version else "unmonitored"
    info = ValveInfo(
        valve.valve, status, valve.false_alarms, valve.note or valve.finding, valve.baseline
    )
    number = number or valve.version
    if not number:
        return info
    version = models.find_version(connection, valve.valve, number)
    model = version.model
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
        stiction=model.stiction,
        relations=tuple(
            _relation(model, watch, watched.limits)
            for watch, watched in zip(model.watches, model.watched(), strict=True)
        ),
        left_out=tuple(
            LeftOutInfo(as_datetime(period.start), as_datetime(period.end), period.reason)
            for period in model.left_out
        ),
        in_use=number == valve.version,
        advice=_advice(connection, valve, model) if number == valve.version else None,
        settings=version.settings,
        trials=version.trials,
    )


def _advice(connection: sql.Connection, valve: models.Valve, model: ValveModel) -> str | None:
    if valve.finding or ends_in_alarm(connection, valve):
        return VALVE_MOVED
    return drift_of(model, latest_hours(connection, valve)).advice


def _relation(model: ValveModel, watch: Watch, limits: Sequence[float]) -> RelationInfo:
    tags, relation, trend = model.layout.tags, watch.relation, watch.relation.trend
    slots = (trend.driver, trend.inlet, trend.outlet, *relation.remainder.inputs)
    return RelationInfo(
        signal=tags[relation.target].label,
        unit=tags[relation.target].unit,
        inputs=tuple(tags[slot].label for slot in slots if slot >= 0),
        pruned=watch.validation.pruned,
        family=watch.validation.chosen,
        errors=watch.validation.errors,
        final_error=watch.validation.final_error,
        centre=watch.bounds.centre,
        width=watch.bounds.width,
        bounds={n: limit for n, limit in zip(STATISTICS, limits, strict=True) if limit < math.inf},
        new_ranges=len(relation.extensions),
    )
