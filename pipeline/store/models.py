"""Keeps each valve's tags and the versions of its model."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sql

from pipeline.clock import as_datetime
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError, no_such_valve
from pipeline.roles import TagUse
from pipeline.store.database import metadata, upsert

valves = sql.Table(
    "valves",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("tags", sql.JSON, nullable=False),
    sql.Column("false_alarms", sql.Text, nullable=False),
    sql.Column("version", sql.Integer),  # the model in use; null if the valve is unmonitored
    sql.Column("baseline", sql.Integer),  # the model from when it was last known good
    sql.Column("note", sql.Text),  # why it is unmonitored, or what to do about it
)
models = sql.Table(
    "models",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("version", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("created", sql.BigInteger, nullable=False),
    sql.Column("reason", sql.Text, nullable=False),
    sql.Column("model", sql.LargeBinary, nullable=False),
)


@dataclass(frozen=True)
class Valve:
    valve: str
    tags: tuple[TagUse, ...]
    false_alarms: str
    version: int | None = None
    baseline: int | None = None
    note: str | None = None


@dataclass(frozen=True)
class Version:
    number: int
    created: datetime
    reason: str
    model: ValveModel


def list_valves(connection: sql.Connection) -> dict[str, Valve]:
    rows = connection.execute(sql.select(valves))
    found = {row.valve: msgspec.convert(row, Valve, from_attributes=True) for row in rows}
    return dict(sorted(found.items()))


def find_valve(known: dict[str, Valve], name: str) -> Valve:
    """Look up a name as a user typed it."""
    folded = {valve.casefold(): valve for valve in known}
    if found := known.get(name) or known.get(folded.get(name.strip().casefold(), "")):
        return found
    raise InputError(no_such_valve(name, known))


def save_valves(connection: sql.Connection, changed: Sequence[Valve]) -> None:
    upsert(connection, valves, [asdict(valve) for valve in changed])


def add_version(connection: sql.Connection, valve: Valve, model: ValveModel, reason: str) -> Valve:
    """Store a model and put it in use. A valve's first model is also its baseline."""
    mine = models.c.valve == valve.valve
    number = (connection.scalar(sql.select(sql.func.max(models.c.version)).where(mine)) or 0) + 1
    body = msgspec.msgpack.encode(model, enc_hook=_from_numpy)
    row = {"version": number, "created": time.time_ns() // 1000, "reason": reason, "model": body}
    connection.execute(models.insert(), {"valve": valve.valve, **row})
    valve = replace(valve, version=number, baseline=valve.baseline or number, note=None)
    save_valves(connection, [valve])
    return valve


def load_versions(connection: sql.Connection, *conditions: Any) -> list[Version]:
    """Load the versions that meet the conditions, each with its valve's present rate."""
    joined = models.join(valves, valves.c.valve == models.c.valve)
    query = sql.select(models, valves.c.false_alarms).select_from(joined).where(*conditions)
    versions = [
        Version(
            row.version,
            as_datetime(row.created),
            row.reason,
            replace(_DECODER.decode(row.model), false_alarms=row.false_alarms),
        )
        for row in connection.execute(query)
    ]
    return sorted(versions, key=lambda version: (version.model.valve, version.number))


def load_version(connection: sql.Connection, valve: str, number: int) -> Version | None:
    found = load_versions(connection, models.c.valve == valve, models.c.version == number)
    return found[0] if found else None


def models_in_use(connection: sql.Connection) -> list[ValveModel]:
    in_use = [one.model for one in load_versions(connection, models.c.version == valves.c.version)]
    if not in_use:
        raise InputError("the store has no fitted valve: run `valvewatch fit` first")
    return in_use


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.shape, value.astype("<f8").tobytes()


def _to_numpy(_: type, value: Any) -> Any:
    shape, data = value
    return np.frombuffer(data, "<f8").reshape(shape)


_DECODER = msgspec.msgpack.Decoder(ValveModel, dec_hook=_to_numpy)
