"""What a tag means to its valve."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

GIVEN_ROLES = (
    "command",
    "position",
    "opened",
    "closed",
    "flow",
    "inlet_pressure",
    "outlet_pressure",
    "temperature",
    "pv",
    "setpoint",
    "mode",
    "running",
    "context",
    "signal",
)
WITNESS = "witness"  # another tag of the plant, which `fit` has found to tell of this valve
ROLES = (*GIVEN_ROLES, WITNESS)
STROKE_ROLES = ("command", "position", "flow")  # compared directly, so they set the sample period
SWITCHES = ("opened", "closed")  # an on/off valve's limit switches
REPEATABLE = ("context", "signal", WITNESS)
SOLE_VALVE = "valve"  # the name of the one valve in a file that names none


@dataclass(frozen=True)
class TagUse:
    """A row of the tags file. What is None is learned from the history."""

    valve: str
    role: str
    tag: str
    unit: str | None = None
    low: float | None = None
    high: float | None = None
    fill: str | None = None
    max_gap: float | None = None  # seconds
    auto: tuple[float, ...] | None = None
    shut_at: float | None = None  # the commands at which a split-range valve is shut and open
    open_at: float | None = None
    # Of the valve, on any of its rows.
    group: str | None = None
    phase: str | None = None
    description: str | None = None
    area: str | None = None
    criticality: str | None = None
    former_names: tuple[str, ...] = ()  # from the register; readings may still bear them
    aliases: tuple[str, ...] = ()  # of a witness whose own valve was renamed


def of_valve(uses: Iterable[TagUse], column: str) -> str | None:
    """Return what the first of a valve's rows to fill this column says.

    >>> of_valve([TagUse("V", "flow", "F"), TagUse("V", "command", "C", area="North")], "area")
    'North'
    """
    return next((value for use in uses if (value := getattr(use, column))), None)


@functools.lru_cache(1024)
def role_named(name: str) -> str | None:
    """Return the role that a column is named after, however it is spelled."""
    spelled = re.sub(r"[\s-]+", "_", re.sub(r"[\[(].*[\])]", "", name).strip().lower())
    return spelled if spelled in GIVEN_ROLES else None


def implied_uses(columns: Iterable[tuple[str | None, str]]) -> list[TagUse]:
    """Give each (valve, column) its use when there is no tags file."""
    columns = list(columns)
    # `convert` writes a by-valve file's columns as valve.role. A loop's FIC101.PV is not that.
    split = (name.rpartition(".") for valve, name in columns if valve is None)
    owners = {owner for owner, _, last in split if owner and role_named(last) in STROKE_ROLES}
    uses: dict[tuple[str, str], TagUse] = {}
    for valve, name in columns:
        if valve is None:
            owner, _, last = name.rpartition(".")
            valve, name = (owner, last) if owner in owners else (SOLE_VALVE, name)
        role = role_named(name) or "signal"
        key = name if role in REPEATABLE else role
        uses.setdefault((valve, key), TagUse(valve, role, name))
    return list(uses.values())


def as_described(implied: Iterable[TagUse], described: Iterable[TagUse]) -> list[TagUse]:
    """Give implied uses what an earlier tags file said of the same columns.

    >>> as_described([TagUse("V", "flow", "flow")], [TagUse("V", "flow", "V.flow", "t/h")])[0].unit
    't/h'
    """

    def column(use: TagUse) -> tuple[str, str]:
        return use.valve.casefold(), use.tag.casefold().removeprefix(f"{use.valve.casefold()}.")

    known = {column(use): use for use in described}
    return [
        replace(known[column(use)], tag=use.tag) if column(use) in known else use for use in implied
    ]


def server_name(valve: str, role: str, tag: str) -> str:
    """Name a tag as a server would: a bare role needs its valve.

    >>> server_name("FV-101", "flow", "flow"), server_name("FV-101", "flow", "FT101")
    ('FV-101.flow', 'FT101')
    """
    bare = valve != SOLE_VALVE and role not in REPEATABLE and role_named(tag)
    return f"{valve}.{tag}" if bare else tag
