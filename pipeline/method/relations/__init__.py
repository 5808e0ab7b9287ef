"""The things that a valve's tags can be held to: a file for each, and this list of them."""

from pkgutil import resolve_name

from pipeline.method.models.relation import Relation
from pipeline.method.relations.kind import Kind, Plan
from pipeline.method.signals.layout import Layout

# The most direct evidence comes first, and speaks for an alarm that several of them raise.
_CLASSES = (
    "position:Position",
    "on_off:OnOff",
    "flow:Flow",
    "supply:Supply",
    "seat:Seat",
    "response:Response",
    "idle:Idle",
    "loop:Loop",
    "signal:Signal",
)
_KINDS: list[Kind] = [resolve_name(f"{__name__}.{name}")() for name in _CLASSES]
KINDS = {kind.name: kind for kind in _KINDS}


def kind_of(relation: Relation) -> Kind:
    return KINDS[relation.kind]


def plans_for(layout: Layout) -> list[tuple[Kind, Plan]]:
    """List every relation that a valve's tags allow."""
    return [(kind, plan) for kind in KINDS.values() for plan in kind.plans(layout)]
