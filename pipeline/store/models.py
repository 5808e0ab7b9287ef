"""Keeps each valve's tags and the versions of its model."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sql

from pipeline.clock import as_datetime
from pipeline.engine.model import ValveModel
from pipeline.errors import FormatError, InputError, no_such_valve
from pipeline.roles import WITNESS, TagUse
from pipeline.store import model_format
from pipeline.store.database import chunks, metadata, upsert
from pipeline.store.summaries import summaries
from pipeline.store.trial import Trial

KEPT_VERSIONS = 10  # the newest of each valve, besides its baselines and the one in use

valves = sql.Table(
    "valves",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("tags", sql.JSON, nullable=False),
    sql.Column("false_alarms", sql.Text, nullable=False),
    sql.Column("version", sql.Integer),  # the model in use; null if the valve is unmonitored
    sql.Column("baseline", sql.Integer),  # the model from when it was last known good
    sql.Column("note", sql.Text),  # why it is unmonitored
    sql.Column("finding", sql.Text),  # why retraining wants it inspected
    sql.Column("summaries_from", sql.BigInteger, nullable=False),  # none are of an older baseline
)
models = sql.Table(
    "models",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("version", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("created", sql.BigInteger, nullable=False),
    sql.Column("reason", sql.Text, nullable=False),
    sql.Column("model", sql.LargeBinary, nullable=False),
    sql.Column("is_baseline", sql.Boolean, nullable=False),  # now or once
    sql.Column("replaced", sql.Integer),  # the version in use before it
    sql.Column("learned_until", sql.BigInteger),  # the end of its data, if it was a challenger
    sql.Column("settings", sql.JSON, nullable=False),
    sql.Column("trials", sql.JSON, nullable=False),
    sql.Column("stiction", sql.Text),  # in the history that it was fitted on; null if not surveyed
    sql.Column("alarm", sql.Text),  # whose verdict made it
)


@dataclass(frozen=True)
class Valve:
    valve: str
    tags: tuple[TagUse, ...]
    false_alarms: str
    version: int | None = None
    baseline: int | None = None
    note: str | None = None
    finding: str | None = None
    summaries_from: int = 0

    @property
    def own_tags(self) -> tuple[TagUse, ...]:
        """Those that the user gave it."""
        return tuple(use for use in self.tags if use.role != WITNESS)

    @property
    def former_names(self) -> tuple[str, ...]:
        return self.tags[0].former_names if self.tags else ()


@dataclass(frozen=True)
class Version:
    number: int
    created: datetime
    reason: str
    model: ValveModel
    is_baseline: bool
    replaced: int | None
    settings: dict[str, str]
    trials: tuple[Trial, ...]
    stiction: str | None
    alarm: str | None


def list_valves(connection: sql.Connection, only: str | None = None) -> dict[str, Valve]:
    rows = connection.execute(sql.select(valves).filter_by(**{"valve": only} if only else {}))
    found = {row.valve: msgspec.convert(row, Valve, from_attributes=True) for row in rows}
    return dict(sorted(found.items()))


def find_valve(known: dict[str, Valve], name: str) -> Valve:
    """Look up a name as a user typed it."""
    folded = {valve.casefold(): valve for valve in known}
    if found := known.get(name) or known.get(folded.get(name.strip().casefold(), "")):
        return found
    raise InputError(no_such_valve(name, known))


def named_valve(connection: sql.Connection, name: str) -> Valve:
    return find_valve(list_valves(connection), name)


def save_valves(connection: sql.Connection, changed: Sequence[Valve]) -> None:
    upsert(connection, valves, [asdict(valve) for valve in changed])


def add_version(
    connection: sql.Connection,
    valve: Valve,
    model: ValveModel,
    reason: str,
    *,
    in_use: bool = True,
    is_baseline: bool = False,
    challenger: bool = False,
    settings: Mapping[str, str] | None = None,
    trials: Sequence[Trial] = (),
    stiction: str | None = None,
    alarm: str | None = None,
) -> Valve:
    """Store a model, and prune the old ones. A valve's first model is also its baseline."""
    number = max(version_numbers(connection, valve.valve), default=0) + 1
    is_baseline = is_baseline or not valve.baseline
    if not stiction:  # it builds on the version in use, and so on its history
        present = sql.select(models.c.stiction).filter_by(valve=valve.valve, version=valve.version)
        stiction = connection.scalar(present)
    row = {
        "valve": valve.valve,
        "version": number,
        "created": time.time_ns() // 1000,
        "reason": reason,
        "model": model_format.encode(model),
        "is_baseline": is_baseline,
        "replaced": valve.version,
        "learned_until": model.end if challenger else None,
        "settings": {"false_alarms": valve.false_alarms, "model": model.family or "automatic"}
        | dict(settings or {}),
        "trials": [asdict(trial) for trial in trials],
        "stiction": stiction,
        "alarm": alarm,
    }
    connection.execute(models.insert(), row)
    spare = models.delete().where(
        models.c.valve == valve.valve,
        models.c.version <= number - KEPT_VERSIONS,
        models.c.version != valve.version,
        ~models.c.is_baseline,
    )
    connection.execute(spare)
    if is_baseline:
        fresh = max(model.end, last_hour(connection, valve.valve) + 1)
        valve = replace(valve, baseline=number, finding=None, summaries_from=fresh)
    if in_use:
        valve = replace(valve, version=number, note=None)
    return save_with_witnesses(connection, valve)


def save_with_witnesses(connection: sql.Connection, valve: Valve) -> Valve:
    """Save a valve whose tags end in the witnesses of its model in use and of its baseline."""
    numbers = models.c.version.in_({valve.version or 0, valve.baseline or 0})
    rows = connection.execute(sql.select(models).where(models.c.valve == valve.valve, numbers))
    uses = (use for row in rows for use in _decoded(row).layout.uses() if use.role == WITNESS)
    witnesses = sorted({use.tag: use for use in uses}.values(), key=lambda use: use.tag)
    valve = replace(valve, tags=(*valve.own_tags, *witnesses))
    save_valves(connection, [valve])
    return valve


def overwrite_version(
    connection: sql.Connection, valve: str, number: int, model: ValveModel
) -> None:
    """Change the names in a stored model. Any other change is a new version."""
    packed = model_format.encode(model)
    connection.execute(models.update().filter_by(valve=valve, version=number).values(model=packed))


def last_hour(connection: sql.Connection, valve: str) -> int:
    query = sql.select(sql.func.max(summaries.c.start)).where(summaries.c.valve == valve)
    return connection.scalar(query) or 0


def version_numbers(connection: sql.Connection, valve: str) -> list[int]:
    return sorted(connection.scalars(sql.select(models.c.version).where(models.c.valve == valve)))


def learned_until(connection: sql.Connection, valve: Valve) -> int:
    """Return the end of the data that challengers since the baseline have learned from."""
    since = models.c.valve == valve.valve, models.c.version > valve.baseline
    return connection.scalar(sql.select(sql.func.max(models.c.learned_until)).where(*since)) or 0


def load_versions(connection: sql.Connection, *conditions: Any) -> list[Version]:
    """Load the versions that meet the conditions, each with its valve's present rate."""
    joined = models.join(valves, valves.c.valve == models.c.valve)
    query = sql.select(models, valves.c.false_alarms).select_from(joined).where(*conditions)
    versions = [
        Version(
            row.version,
            as_datetime(row.created),
            row.reason,
            replace(_decoded(row), false_alarms=row.false_alarms),
            row.is_baseline,
            row.replaced,
            row.settings,
            msgspec.convert(row.trials, tuple[Trial, ...]),
            row.stiction,
            row.alarm,
        )
        for row in connection.execute(query)
    ]
    return sorted(versions, key=lambda version: (version.model.valve, version.number))


def load_version(connection: sql.Connection, valve: str, number: int) -> Version | None:
    found = load_versions(connection, models.c.valve == valve, models.c.version == number)
    return found[0] if found else None


def find_version(connection: sql.Connection, valve: str, number: int) -> Version:
    if found := load_version(connection, valve, number):
        return found
    kept = ", ".join(map(str, version_numbers(connection, valve))) or "none"
    raise InputError(f"{valve} has no version {number}; it has {kept}")


def models_in_use(connection: sql.Connection) -> list[ValveModel]:
    in_use = [one.model for one in load_versions(connection, models.c.version == valves.c.version)]
    if not in_use:
        raise InputError("the store has no fitted valve: run `valvewatch fit` first")
    return in_use


def each_in_use(connection: sql.Connection, names: Collection[str]) -> Iterator[ValveModel]:
    """Read the models in use of these valves. Each is decoded in its turn, and then let go."""
    in_use = models.join(
        valves, (valves.c.valve == models.c.valve) & (valves.c.version == models.c.version)
    )
    query = sql.select(*models.c["valve", "version", "model"]).select_from(in_use)
    found = (connection.execute(query.where(valves.c.valve.in_(some))) for some in chunks(names))
    rows = {row.valve: row for some in found for row in some}
    return (_decoded(rows.pop(name)) for name in names)


def baselines(connection: sql.Connection) -> list[ValveModel]:
    return [one.model for one in load_versions(connection, models.c.version == valves.c.baseline)]


def _decoded(row: sql.Row[Any]) -> ValveModel:
    try:
        return model_format.decode(row.model)
    except FormatError as error:
        raise FormatError(
            f"version {row.version} of the model of {row.valve} cannot be read: {error}. "
            "Restore the store from a backup"
        ) from error
