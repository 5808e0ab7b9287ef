"""The models that a monitor should be using, as they change in the store."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import sqlalchemy as sql

from pipeline.engine.model import ValveModel, Watch
from pipeline.errors import InputError, no_such_valve
from pipeline.store.database import chunks
from pipeline.store.models import load_versions, models, valves


class Choice(NamedTuple):
    version: int
    baseline: int
    false_alarms: str


class Fleet(NamedTuple):
    choices: dict[str, Choice]
    models: dict[str, ValveModel]  # in order of name


NO_FLEET = Fleet({}, {})


def load_fleet(connection: sql.Connection, patterns: Sequence[str], known: Fleet) -> Fleet:
    """Load the valves that match a pattern, or all. Gives `known` itself if nothing has changed."""
    columns = (valves.c[name] for name in ("valve", *Choice._fields))
    rows = connection.execute(sql.select(*columns).where(valves.c.version.is_not(None)))
    choices = {valve: Choice(*rest) for valve, *rest in sorted(map(tuple, rows))}
    if not choices:
        raise InputError("the store has no fitted valve: run `valvewatch fit` first")
    if patterns:
        choices = {valve: choices[valve] for valve in _matching(list(choices), patterns)}
    if choices == known.choices:
        return known
    loaded = dict(known.models)
    for some in chunks([name for name in choices if choices[name] != known.choices.get(name)]):
        in_use = load_versions(
            connection, models.c.version == valves.c.version, valves.c.valve.in_(some)
        )
        loaded |= {version.model.valve: _lean(version.model) for version in in_use}
    return Fleet(choices, {valve: loaded[valve] for valve in choices})


def _lean(model: ValveModel) -> ValveModel:
    """Leave out what only people read, which would fill the memory of a large fleet."""
    watches = tuple(Watch(watch.relation, watch.bounds) for watch in model.watches)
    return replace(model, watches=watches, left_out=())


def _matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    folded: dict[str, list[str]] = {}
    for name in names:
        folded.setdefault(name.casefold(), []).append(name)
    chosen = set()
    for pattern in patterns:
        typed = pattern.strip().casefold()
        found = folded.get(typed) or [one for one in names if fnmatchcase(one.casefold(), typed)]
        if not found:
            raise InputError(no_such_valve(pattern, names))
        chosen.update(found)
    return sorted(chosen)
