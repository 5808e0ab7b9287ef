"""The register: each valve's name, tags, description, area and criticality."""

from dataclasses import dataclass

import sqlalchemy as sql

from pipeline.errors import InputError
from pipeline.jobs.maintenance import renaming
from pipeline.roles import REPEATABLE, of_valve
from pipeline.store import models, register
from pipeline.store.register import Details
from valvewatch.api.inputs import DEFAULT_STORE
from valvewatch.api.records import AnyStore, opening, signing


@dataclass(frozen=True)
class RegisterEntry:
    valve: str
    description: str
    area: str
    criticality: str
    group: str
    monitored: bool  # whether it has a model
    tags: dict[str, str | list[str]]  # by role; a list for `context`, `signal` and `witness`
    former_names: tuple[str, ...]


def list_valves(store: AnyStore = DEFAULT_STORE, *, area: str | None = None) -> list[RegisterEntry]:
    """List every valve, or those of one area.

    >>> [(valve.valve, valve.monitored) for valve in list_valves()]
    [('FV-101', True), ('LV-102', True)]
    """
    with opening(store) as opened, opened.reading() as connection:
        details = register.load_details(connection)
        chosen = None if area is None else register.in_area(details, area)
        return [
            _entry(valve, details.get(name, Details()))
            for name, valve in models.list_valves(connection).items()
            if chosen is None or name in chosen
        ]


def set_valve(
    valve: str,
    store: AnyStore = DEFAULT_STORE,
    *,
    description: str | None = None,
    area: str | None = None,
    criticality: str | int | None = None,
    by: str | None = None,
    note: str = "",
) -> RegisterEntry:
    """Change what is given of a valve. Empty text removes it.

    >>> set_valve("FV-101", area="Crude unit", by="planning").area
    'Crude unit'
    """
    details = {"description": description, "area": area, "criticality": criticality}
    if not (given := {name: str(text) for name, text in details.items() if text is not None}):
        raise InputError("give a --description, --area or --criticality")
    with signing(store, by, note) as (connection, signed):
        name = _find(connection, valve).valve
        register.set_details(connection, signed, name, **given)
        return _entry_of(connection, name)


def rename_valve(
    old: str, new: str, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> RegisterEntry:
    """Rename a valve, which keeps its models, alarms and notes. A running monitor follows.

    >>> rename_valve("FV-101", "21-FV-101", by="planning").former_names
    ('FV-101',)
    """
    with signing(store, by, note) as (connection, signed):
        return _entry_of(
            connection, renaming.rename(connection, signed, _find(connection, old), new)
        )


def retag_valve(
    valve: str,
    role: str,
    tag: str,
    store: AnyStore = DEFAULT_STORE,
    *,
    by: str | None = None,
    note: str = "",
) -> RegisterEntry:
    """Read a role from a tag of another name, which measures the same in the same unit.

    >>> retag_valve("FV-101", "flow", "FT101B.PV", by="planning").tags["flow"]
    'FT101B.PV'
    """
    with signing(store, by, note) as (connection, signed):
        found = _find(connection, valve)
        renaming.retag(connection, signed, found, role, tag)
        return _entry_of(connection, found.valve)


def remove_valve(
    valve: str, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> RegisterEntry:
    """Delete a valve with its models and trends. Its alarms end, and stay in the history.

    >>> _ = remove_valve("LV-102", by="planning")
    >>> [valve.valve for valve in list_valves()]
    ['FV-101']
    """
    with signing(store, by, note) as (connection, signed):
        found = _find(connection, valve)
        entry = _entry_of(connection, found.valve)
        renaming.remove(connection, signed, found)
        return entry


def _find(connection: sql.Connection, name: str) -> models.Valve:
    return models.find_valve(models.list_valves(connection), name)


def _entry_of(connection: sql.Connection, name: str) -> RegisterEntry:
    details = register.load_details(connection).get(name, Details())
    return _entry(models.list_valves(connection, name)[name], details)


def _entry(valve: models.Valve, details: Details) -> RegisterEntry:
    tags: dict[str, str | list[str]] = {
        use.role: [one.tag for one in valve.tags if one.role == use.role]
        if use.role in REPEATABLE
        else use.tag
        for use in valve.tags
    }
    return RegisterEntry(
        valve.valve,
        **vars(details),
        group=of_valve(valve.tags, "group") or "",
        monitored=valve.version is not None,
        tags=tags,
        former_names=valve.former_names,
    )
