"""Decides which version of a valve's model is in use, when a person fits or rolls back."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sql

from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.retraining.refit import Refit
from pipeline.jobs.retraining.sought import SOUGHT
from pipeline.method.tests import rate
from pipeline.roles import TagUse
from pipeline.store import models
from pipeline.store.models import Valve
from pipeline.store.register import take_details
from pipeline.store.retraining import ends_in_alarm

log = logging.getLogger(__name__)


def keep_fit(
    connection: sql.Connection,
    valve: Valve,
    tags: tuple[TagUse, ...],
    found: ValveModel | str,
    refit: Refit | None,
    stiction: str,
) -> Valve:
    """Store a fit's model, or the reason why it has none.

    A model goes into use unless the valve's own model objects to its history.
    """
    take_details(connection, valve.tags, tags)
    if isinstance(found, str) and valve.version:
        return replace(valve, note=f"kept version {valve.version}: {found}")
    if isinstance(found, str):
        valve = replace(valve, tags=tags, note=found)
        models.save_valves(connection, [valve])
        return valve
    found = refit.against_baseline(found) if refit else found
    if not (refit and refit.objection):
        valve = replace(valve, tags=tags)
        return models.add_version(
            connection, valve, found, "fit", settings=SOUGHT, stiction=stiction
        )
    objection = f"in this history {refit.objection}. After an overhaul, use `retrain --rebaseline`"
    reason = f"fit, but {objection}"
    models.add_version(
        connection, valve, found, reason, in_use=False, settings=SOUGHT, stiction=stiction
    )
    valve = replace(valve, note=f"kept version {valve.version}: {objection}")
    log.warning("%s %s.", valve.valve, valve.note)
    return valve


def roll_back(connection: sql.Connection, valve: Valve, number: int | None) -> Valve:
    """Put a stored version in use; by default, the one that the present version replaced."""
    if not valve.version or not valve.baseline:
        raise InputError(f"{valve.valve} has no model: {valve.note}")
    present = models.find_version(connection, valve.valve, valve.version)
    number = present.replaced if number is None else number
    if number is None:
        raise InputError(f"version {present.number} of {valve.valve} replaced no other")
    restored = models.find_version(connection, valve.valve, number)
    if number != present.number and ends_in_alarm(connection, valve):
        log.warning(
            "%s was last seen in alarm. If version %d clears it, that is no sign of a repair.",
            valve.valve,
            number,
        )
    if restored.number < valve.baseline:
        log.warning("%s keeps version %d as its baseline.", valve.valve, valve.baseline)
    return models.save_with_witnesses(
        connection, replace(valve, version=restored.number, note=None)
    )


def set_rate(connection: sql.Connection, names: Sequence[str], false_alarms: str) -> list[Valve]:
    """Give the named valves, or all, another rate of false alarms."""
    rate.interval_of(false_alarms)
    known = models.list_valves(connection)
    chosen = [models.find_valve(known, name) for name in names] or known.values()
    changed = [replace(valve, false_alarms=false_alarms) for valve in chosen]
    models.save_valves(connection, changed)
    return changed
