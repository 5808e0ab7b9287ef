"""The models that a monitor should be using, as they change in the store."""

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, fields, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sql

from pipeline.engine.checkpoint import RESTART
from pipeline.engine.model import ValveModel, Watch
from pipeline.errors import InputError, no_such_valve
from pipeline.method.models.relation import Relation, Remainder
from pipeline.method.tests.bounds import Tail, Tolerated
from pipeline.store.database import chunks
from pipeline.store.models import load_versions, models, valves
from pipeline.store.register import register
from pipeline.store.renames import NO_RENAMES, Renames, former_names, renamed
from pipeline.store.verdicts import Leeway, awaited_repairs, leeways

NO_REMAINDER = Remainder()
_NUMBERS_OF = attrgetter(*(field.name for field in fields(Tail)))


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


class InUse(NamedTuple):
    choice: Choice
    model: ValveModel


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


def load_models(
    connection: sql.Connection, choices: Mapping[str, Choice], known: dict[str, InUse]
) -> dict[str, InUse]:
    """Load the chosen models that are not `known`. Gives `known` itself if nothing has changed."""
    loaded = {name: one for name, one in known.items() if choices.get(name) == one.choice}
    if len(loaded) == len(known) == len(choices):
        return known
    for some in chunks([name for name in choices if name not in loaded]):
        in_use = models.c.version == valves.c.version, valves.c.valve.in_(some)
        for model in (version.model for version in load_versions(connection, *in_use)):
            choice = choices[model.valve]
            loaded[model.valve] = InUse(choice, _as_used(model, choice.leeway or {}))
    return {name: loaded[name] for name in choices}


def _as_used(model: ValveModel, leeway: Mapping[str, Leeway]) -> ValveModel:
    """Leave out what only people read, which would fill the memory of a large fleet."""
    watches = []
    for watch in model.watches:
        tolerated = watch.tolerated
        if more := leeway.get(watch.relation.signal):
            tolerated = Tolerated(*map(max, astuple(tolerated), more))
        bounds = replace(watch.bounds, tails=_PackedTails(watch.bounds.tails))
        watches.append(Watch(_lean(watch.relation), bounds, tolerated=_shared(tolerated)))
    return replace(model, watches=tuple(watches), left_out=())


def _lean(relation: Relation) -> Relation:
    """Let relations share the parts that most of them have alike."""
    trend, remainder = relation.trend, relation.remainder
    trend = replace(trend, head=_shared(trend.head)) if trend.level else _shared(trend)
    remainder = remainder if remainder.inputs else NO_REMAINDER
    return replace(relation, trend=trend, remainder=remainder, gate=_shared(relation.gate))


class _PackedTails(Mapping[str, Tail]):
    """As objects, they would be a quarter of a model."""

    __slots__ = ("_names", "_numbers")

    def __init__(self, tails: Mapping[str, Tail]) -> None:
        self._names: tuple[str, ...] = _shared(tuple(tails))
        self._numbers = array("d", list(chain(*map(_NUMBERS_OF, tails.values()))))

    def __getitem__(self, name: str) -> Tail:
        if name not in self._names:
            raise KeyError(name)
        size, place = len(self._numbers) // len(self._names), self._names.index(name)
        return Tail(*self._numbers[size * place : size * (place + 1)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@lru_cache(256)
def _shared(part: Any) -> Any:
    return part


def _matches(names: Collection[str], patterns: Sequence[str]) -> Iterator[list[str]]:
    folded: dict[str, list[str]] = {}
    for name in names:
        folded.setdefault(name.casefold(), []).append(name)
    for typed in (pattern.strip().casefold() for pattern in patterns):
        yield folded.get(typed) or [one for one in names if fnmatchcase(one.casefold(), typed)]
