"""Which faults a valve's tags can reveal: those that the relations which they allow would name."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from pipeline.method.causes.rules import CAUSES
from pipeline.method.relations import plans_for
from pipeline.method.relations.kind import CAPACITY, STEM, SUPPLY, Kind, Plan
from pipeline.method.signals.layout import Layout, Tag, Working
from pipeline.roles import ROLES

_FRICTION, _TRIM = {"stuck", "stiction", "deadband"}, {"leak", "erosion", "clogging"}
_TO_ADD = ("command", "position", "flow", "inlet_pressure", "outlet_pressure")  # likeliest first
_PRESSURES = {"inlet_pressure", "outlet_pressure"}


@dataclass(frozen=True)
class Visibility:
    reveals: list[str]
    hints: list[str]  # may raise an alarm when large, but the tags cannot single them out
    needs: dict[str, list[str]]  # for each cause that is not revealed, the fewest roles to add


def visibility(roles: Collection[str], on_off: bool = False) -> Visibility:
    """Sort the causes by what tags of these roles show of them.

    >>> visibility({"command", "pv", "setpoint", "mode"}).reveals
    ['stuck', 'stiction']
    """
    own = frozenset(roles)
    named, hinted = _seen(own, on_off)
    needs: dict[str, list[str]] = {}
    for count in range(1, len(_TO_ADD) + 1):
        for added in combinations([role for role in _TO_ADD if role not in own], count):
            for cause in _seen(own.union(added), on_off)[0] - named:
                needs.setdefault(cause, list(added))
    return Visibility(
        [cause for cause in CAUSES if cause in named],
        [cause for cause in CAUSES if cause in hinted and cause in needs],
        {cause: needs[cause] for cause in CAUSES if cause in needs},
    )


@cache
def _seen(roles: frozenset[str], on_off: bool) -> tuple[set[str], set[str]]:
    tags = tuple(Tag(role, role, None, False, 0, 0) for role in ROLES if role in roles)
    layout = Layout("", 0, tags, action=Working(on_off=on_off))
    found = [_shown(layout, kind, plan) for kind, plan in plans_for(layout)]
    return {c for named, _ in found for c in named}, {c for _, hinted in found for c in hinted}


def _shown(layout: Layout, kind: Kind, plan: Plan) -> tuple[set[str], set[str]]:
    """Return the causes that a relation's alarm can name, and others that can raise it."""
    roles, on_off = {tag.role for tag in layout.tags}, layout.action.on_off
    if kind.shows == STEM:
        return _FRICTION | {"actuator", "position-sensor"}, set()
    if kind.shows == CAPACITY:
        named = {"erosion", "clogging", "flow-sensor"}
        named |= {"pressure-sensor"} if roles >= _PRESSURES else set()
        if not on_off:
            named |= {"leak", "deadband"} if "position" in roles else {"leak"} | _FRICTION
        return named, {"supply", "position-sensor" if "position" in roles else "actuator"}
    if kind.shows == SUPPLY:
        return {"supply"}, set()
    target = layout.tags[plan.target].role
    moves_the_pv = target in ("pv", "flow") and roles & {"command", "position"}
    hinted = _TRIM | {"supply"} if moves_the_pv else set()
    hinted |= _FRICTION | {"actuator"} if moves_the_pv and "command" in roles else set()
    return set(kind.evident_causes(layout)), hinted
