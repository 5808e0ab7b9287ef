"""The models that a monitor should be using, as they change in the store."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sql

from pipeline.engine.checkpoint import RESTART
from pipeline.engine.model import ValveModel, Watch
from pipeline.errors import InputError, no_such_valve
from pipeline.method.tests.bounds import Tolerated
from pipeline.store.models import each_in_use, valves
from pipeline.store.register import register
from pipeline.store.renames import NO_RENAMES, Renames, former_names, renamed
from pipeline.store.verdicts import Leeway, awaited_repairs, leeways


class Choice(NamedTuple):
    """What the store says of a valve. When any of it changes, the model is loaded again."""

    version: int
    baseline: int
    false_alarms: str
    edits: int = 0  # of its name and tags
    restarts: int = 0  # by verdicts
    leeway: dict[str, Leeway] | None = None  # by signal; None unless a repair is being followed
    repaired_at: int | None = None  # a time that its readings have yet to reach

    @property
    def origin(self) -> int:
        """When this changes, detection starts afresh."""
        return self.baseline + self.restarts * RESTART


def load_choices(
    connection: sql.Connection, patterns: Sequence[str], became: Renames = NO_RENAMES
) -> dict[str, Choice]:
    """List the monitored valves that match a pattern, or once did, or all, in order of name."""
    columns = (valves.c[name] for name in ("valve", "version", "baseline", "false_alarms"))
    counts = (sql.func.coalesce(register.c[name], 0) for name in ("edits", "restarts"))
    query = sql.select(*columns, *counts).outerjoin(register, register.c.valve == valves.c.valve)
    rows = connection.execute(query.where(valves.c.version.is_not(None)))
    choices = {valve: Choice(*rest) for valve, *rest in sorted(map(tuple, rows))}
    for valve, leeway in leeways(connection).items():
        choices[valve] = choices[valve]._replace(leeway=leeway)
    for valve, time in awaited_repairs(connection).items():
        if valve in choices:
            choices[valve] = choices[valve]._replace(repaired_at=time)
    if not patterns:
        return choices
    former = former_names(connection)
    matched = {
        *chain(*_matches(choices, patterns)),
        *renamed(chain(*_matches(former, patterns)), former),
        *renamed(chain(*_matches(became, patterns)), became),
    }
    return {name: choice for name, choice in choices.items() if name in matched}


def require_valves(connection: sql.Connection, patterns: Sequence[str]) -> None:
    """Refuse to start with no valve, or with a pattern that matches none."""
    if not (names := load_choices(connection, ())):
        raise InputError("the store has no fitted valve: run `valvewatch fit` first")
    former = (old for old, new in former_names(connection).items() if new in names)
    for pattern, found in zip(patterns, _matches([*names, *former], patterns), strict=True):
        if not found:
            raise InputError(no_such_valve(pattern, names))


def load_models(connection: sql.Connection, choices: Mapping[str, Choice]) -> Iterator[ValveModel]:
    """Give the chosen models one by one, each with its valve's present rate and any leeway."""
    return map(_as_chosen, each_in_use(connection, choices), choices, choices.values())


def _as_chosen(model: ValveModel, name: str, choice: Choice) -> ValveModel:
    leeway = choice.leeway or {}
    watches = tuple(_allowing(one, leeway.get(one.relation.signal)) for one in model.watches)
    # Its own copy of the name would outlive the objects around it, and pin their memory.
    layout = replace(model.layout, valve=name)
    return replace(model, layout=layout, watches=watches, false_alarms=choice.false_alarms)


def _allowing(watch: Watch, more: Leeway | None) -> Watch:
    if not more:
        return watch
    return replace(watch, tolerated=Tolerated(*map(max, astuple(watch.tolerated), more)))


def _matches(names: Collection[str], patterns: Sequence[str]) -> Iterator[list[str]]:
    folded: dict[str, list[str]] = {}
    for name in names:
        folded.setdefault(name.casefold(), []).append(name)
    for typed in (pattern.strip().casefold() for pattern in patterns):
        yield folded.get(typed) or [one for one in names if fnmatchcase(one.casefold(), typed)]
