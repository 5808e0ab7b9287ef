"""What the engine needs of a model once, to build its arrays."""

from functools import lru_cache
from typing import Any, NamedTuple

from pipeline.compiled import Rows
from pipeline.engine.model import ValveModel
from pipeline.method.clocks import Pair, pairs_of
from pipeline.method.judge.valve import Brief
from pipeline.method.models.predictor import Packing
from pipeline.method.signals.layout import Layout


class RelationName(NamedTuple):
    kind: str
    target: int
    signal: str


class Outline(NamedTuple):
    layout: Layout
    relations: tuple[RelationName, ...]
    quantities: tuple[str, ...]  # of its condition


class Parts(NamedTuple):
    """A model is read once, since a monitor does not keep it whole."""

    outline: Outline
    packing: Packing
    pairs: Rows[Pair]
    brief: Brief

    @staticmethod
    def of(model: ValveModel) -> "Parts":
        relations, settings = [watch.relation for watch in model.watches], model.watched()
        names = tuple(RelationName(one.kind, one.target, one.signal) for one in relations)
        quantities = tuple(measure.quantity for measure in model.measures)
        outline = Outline(model.layout, _shared(names), _shared(quantities))
        packing = Packing.of(model.layout, relations)
        return Parts(outline, packing, pairs_of(settings), Brief.of(settings))


@lru_cache(256)
def _shared(part: Any) -> Any:
    """Most valves have the same."""
    return part
