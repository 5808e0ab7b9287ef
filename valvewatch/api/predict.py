"""Asks a valve's model."""

from collections.abc import Mapping

import sqlalchemy as sql

from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.maintenance import asking
from pipeline.jobs.maintenance.asking import Prediction as Prediction
from pipeline.jobs.maintenance.asking import SpareCapacity as SpareCapacity
from pipeline.store import models
from valvewatch.api.inputs import DEFAULT_STORE
from valvewatch.api.records import AnyStore, opening


def predict(
    valve: str, values: Mapping[str, float | str], store: AnyStore = DEFAULT_STORE
) -> list[Prediction]:
    """Give what a healthy valve would measure at these values, each named by its role or tag.

    >>> [(one.signal, round(one.expected)) for one in predict("FV-101", {"position": 49})]
    [('flow', 15)]
    """
    with opening(store) as opened, opened.reading() as connection:
        return asking.predict(_model(connection, valve), values)


def spare_capacity(valve: str, store: AnyStore = DEFAULT_STORE) -> SpareCapacity | None:
    """Say how much more a valve could pass. None unless a monitor has lately judged its flow.

    >>> spare_capacity("LV-102").spare > 0
    True
    """
    with opening(store) as opened, opened.reading() as connection:
        return asking.spare_capacity(connection, _model(connection, valve))


def _model(connection: sql.Connection, name: str) -> ValveModel:
    valve = models.find_valve(models.list_valves(connection), name)
    if not valve.version:
        raise InputError(f"{valve.valve} has no model: {valve.note}")
    return models.find_version(connection, valve.valve, valve.version).model
