"""What a valve is predicted from, in plant terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.clock import HOUR
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.sought import was_sought
from pipeline.jobs.training.witnesses import FEWEST_HOURS
from pipeline.method.condition.record import is_indirect
from pipeline.method.signals.layout import ABSENT
from pipeline.store.models import Version


@dataclass(frozen=True)
class ViewInfo:
    """One of a valve's predictions from its witnesses, the best first."""

    tags: tuple[str, ...]
    delays: tuple[int, ...]  # hours
    family: str
    error: float  # mean absolute, on hours that it had not seen: % of travel, or of the flow


def views_of(model: ValveModel) -> tuple[ViewInfo, ...]:
    names = [tag.name for tag in model.layout.tags[model.layout.own_tags :]]
    return tuple(
        ViewInfo(tuple(names[n] for n in view.inputs), view.delays, view.family, 100 * view.error)
        for view in (model.panel.views if model.panel else ())
        if view.inputs
    )


def prediction_of(model: ValveModel) -> str | None:
    """Say what explains a valve or that nothing does, unless it has no need of witnesses."""
    layout, views = model.layout, views_of(model)
    if model.panel and views:
        best = views[0]
        others = [tag for view in views[1:] for tag in view.tags if tag not in best.tags]
        predicted = f"is predicted from {_listed(best.tags)}, to within {best.error:.1f}%"
        if model.panel.of_flow:
            return f"Its flow at a given opening {predicted} on average"
        checks = _listed(list(dict.fromkeys(others))) if others else "its usual opening"
        return f"Its opening {predicted} of travel on average, and checked against {checks}"
    capacity = next((one for one in model.measures if one.quantity == "capacity"), None)
    direct = capacity and not is_indirect(capacity, model.watched())
    throttles = layout.slot("position", "command") != ABSENT and not layout.action.on_off
    if model.panel or direct or layout.outer or not throttles:
        return None
    if model.span < FEWEST_HOURS * HOUR:
        return f"Predicting it from other tags takes {FEWEST_HOURS} hours at work in its history"
    return f"No other tag of the plant is known to explain its {'flow' if capacity else 'opening'}"


def awaits_witnesses(version: Version) -> bool:
    """Say whether it could use witnesses, and none were sought."""
    return not was_sought(version) and prediction_of(version.model) is not None


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
