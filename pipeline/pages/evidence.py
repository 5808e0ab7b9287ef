"""All that the page draws for one valve, as plain data. Times are in milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import numpy.typing as npt

from pipeline.clock import DAY, as_datetime
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel, Watch
from pipeline.engine.summaries import COUNTS
from pipeline.method.relations import kind_of
from pipeline.method.relations.policy import resolution_of
from pipeline.method.signals.layout import Tag
from pipeline.pages.characteristic import at_usual_conditions, baseline_curve, driver_of
from pipeline.pages.episodes import Episode
from pipeline.pages.thinning import Rows, loop_slots
from pipeline.pages.witnessed import witnessed

REASONS = ("out_of_range", "warming_up", "bad_data", "off")
NOW = 0.15  # the last share of the period, and a day at most, stands for the present
Plain = dict[str, Any]


@dataclass(frozen=True)
class View:
    """A period that the trends can show."""

    label: str
    start: int
    end: int
    rows: Sequence[Rows] | None = None  # finer than those of the whole period
    time: datetime | None = None  # that ends the label, in the viewer's zone


def evidence(
    model: ValveModel,
    baseline: ValveModel,
    whole: Sequence[Rows],
    views: Sequence[View],
    episodes: Sequence[Episode],
) -> Plain:
    """`whole` has the rows of each of the valve's traces, over the whole period."""
    relations = whole[: len(model.watches)]
    judged = np.concatenate([rows["end"][rows["compared"] > 0] for rows in relations])
    now = judged.max() - min(NOW * np.ptp(judged), DAY) if len(judged) else 0

    def finer(trace: int) -> list[Rows | None]:
        return [view.rows[trace] if view.rows else None for view in views]

    return {
        "episodes": sorted(episodes, key=lambda episode: episode.raised, reverse=True),
        "history": [as_datetime(model.start), as_datetime(model.end)],
        "falseAlarms": model.false_alarms,
        "period": model.layout.period / 1000,
        "witnesses": witnessed(model),
        "now": now / 1000,
        "views": [
            {"label": v.label, "time": v.time, "start": v.start / 1000, "end": v.end / 1000}
            for v in views
        ],
        "relations": [
            _relation(model, baseline, watch, whole[at], finer(at))
            for at, watch in enumerate(model.watches)
        ],
        "loop": [
            _loop_tag(model.layout.tags[slot], whole[at], finer(at))
            for at, slot in enumerate(loop_slots(model).values(), len(relations))
        ],
    }


def packed(values: npt.ArrayLike, step: float) -> Plain:
    """Round to `step` and keep each difference from the value before, which compresses well."""
    steps = np.asarray(values, float) / step
    known = np.isfinite(steps)
    changes = np.full(len(steps), None)
    whole = np.clip(steps[known], -(2**51), 2**51).round().astype(np.int64)
    changes[known] = np.diff(whole, prepend=0)
    return {"step": step, "changes": changes.tolist()}


def fine_step(values: Array, tag: Tag | None = None) -> float:
    """Choose a power of ten too small to be seen in a plot of where the values mostly lie.

    >>> fine_step(np.linspace(950, 980, 100)), fine_step(np.full(5, 40.0))
    (0.1, 0.001)
    """
    known = values[np.isfinite(values)]
    if not known.any():
        return 0.001
    low, high = np.quantile(known, [0.25, 0.75])
    size = np.median(np.abs(known[known != 0]))
    # Values that mostly rest are drawn to the scale of their moves.
    spread = max(high - low or min(np.ptp(known), size), 0.005 * size)
    # A lag leaves dust, such as 1e-20, where a tag rests at zero.
    return _power_of_ten(max(spread, 1e-3 * (tag.most - tag.least) if tag else 0) / 100)


def _power_of_ten(most: float) -> float:
    return float(10.0 ** np.floor(np.log10(most)))


def _relation(
    model: ValveModel, baseline: ValveModel, watch: Watch, whole: Rows, finer: Sequence[Rows | None]
) -> Plain:
    relation, driver = watch.relation, driver_of(model, watch.relation)
    target = model.layout.tags[relation.target]

    def series(rows: Rows) -> Plain:
        step = fine_step(rows["measured"], target)
        columns = _readings(rows, step) | _comparison(rows, step, relation.gate is not None)
        if driver:
            columns["opening"] = packed(rows["opening"], fine_step(rows["opening"], driver))
            corrected = at_usual_conditions(model, relation, rows)
            columns["correction"] = packed(corrected - rows["measured"], step)
        return columns

    shown = {
        "target": _tag(target),
        "signal": relation.signal,
        "against": "its recent level" if watch.bounds.follow else kind_of(relation).against,
        "gated": relation.gate is not None,
        "validation": watch.validation,
        "whole": series(whole),
        "finer": [rows and series(rows) for rows in finer],
    }
    if driver:
        curve = baseline_curve(model, relation, baseline, whole["opening"])
        shown["driver"] = _tag(driver)
        shown["baseline"] = {
            "opening": packed(curve.opening, fine_step(curve.opening) / 100),
            "value": packed(curve.value, fine_step(curve.value) / 100),
            "learned": curve.learned,
        }
    return shown


def _loop_tag(tag: Tag, whole: Rows, finer: Sequence[Rows | None]) -> Plain:
    def series(rows: Rows) -> Plain:
        return _readings(rows, fine_step(rows["measured"], tag))

    return {
        "target": _tag(tag),
        "whole": series(whole),
        "finer": [rows and series(rows) for rows in finer],
    }


def _tag(tag: Tag) -> Plain:
    scales = {(0.0, 100.0): "%", (0.0, 1.0): "of full travel"}
    unit = tag.unit or (scales.get(tag.travel) if tag.role in ("command", "position") else None)
    names = {"label": tag.label, "role": tag.role, "name": tag.name}
    return names | {"unit": unit or "", "resolution": resolution_of(tag)}


def _readings(rows: Rows, step: float) -> Plain:
    """Give values as offsets from others near them, since small numbers compress better."""
    return {
        "start": packed(rows["start"] / 1000, 1),
        "length": packed((rows["end"] - rows["start"]) / 1000, 1),
        "measured": packed(rows["measured"], step),
        "dip": packed(rows["measured"] - rows["least"], step),
        "peak": packed(rows["most"] - rows["measured"], step),
    }


def _comparison(rows: Rows, step: float, gated: bool) -> Plain:
    samples = np.maximum(sum(rows[name] for name in COUNTS), 1)
    reasons = np.column_stack([rows[name] for name in REASONS])
    # While an alarm stands, the counts do not say why a sample was not compared. A relation with
    # a gate, such as that of a shut valve, is not meant to be compared at every opening.
    missed = 0 if gated else samples - rows["compared"]
    unjudged = np.maximum(reasons.sum(axis=1), missed) / samples
    # Deviations are also drawn alone, to the scale of the bounds.
    bands = (rows["high"] - rows["low"])[rows["high"] > rows["low"]]
    step = min(step, _power_of_ten(np.median(bands) / 40)) if len(bands) else step
    return {
        "deviation": packed(rows["measured"] - rows["expected"], step),
        "below": packed(rows["expected"] - rows["low"], step),
        "above": packed(rows["high"] - rows["expected"], step),
        "spread": packed(rows["spread"], step),
        "score": packed(rows["score"], 0.02),
        "unjudged": packed(np.ceil(unjudged * 20) / 20, 0.05),
        "reason": packed(np.where(reasons.any(axis=1), reasons.argmax(axis=1), np.nan), 1),
    }
