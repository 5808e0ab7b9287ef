"""All that the page draws for one valve, as plain data. Times are in milliseconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from pipeline.align.layout import ABSENT, Tag
from pipeline.clock import DAY, as_datetime
from pipeline.engine.model import ValveModel, Watch
from pipeline.engine.summaries import COUNTS
from pipeline.report.characteristic import at_usual_conditions, baseline_curve
from pipeline.report.ranking import Episode
from pipeline.report.thinning import Rows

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


def evidence(
    model: ValveModel,
    baseline: ValveModel,
    whole: Sequence[Rows],
    views: Sequence[View],
    episodes: Sequence[Episode],
) -> Plain:
    """`whole` has the rows of each of the model's relations, over the whole period."""
    judged = np.concatenate([rows["end"][rows["compared"] > 0] for rows in whole])
    now = judged.max() - min(NOW * np.ptp(judged), DAY) if len(judged) else 0

    def finer(relation: int) -> list[Rows | None]:
        return [view.rows[relation] if view.rows else None for view in views]

    return {
        "episodes": sorted(episodes, key=lambda episode: episode.raised, reverse=True),
        "history": [as_datetime(model.start), as_datetime(model.end)],
        "falseAlarms": model.false_alarms,
        "stiction": model.stiction,
        "period": model.layout.period / 1000,
        "now": now / 1000,
        "views": [{"label": v.label, "start": v.start / 1000, "end": v.end / 1000} for v in views],
        "relations": [
            _relation(model, baseline, watch, whole[at], finer(at))
            for at, watch in enumerate(model.watches)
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


def _relation(
    model: ValveModel, baseline: ValveModel, watch: Watch, whole: Rows, finer: Sequence[Rows | None]
) -> Plain:
    relation, tags = watch.relation, model.layout.tags
    target = tags[relation.target]
    noise = max(watch.bounds.width, target.resolution, 1e-5 * abs(target.typical), 1e-12)
    step = 10.0 ** math.floor(math.log10(noise / 2))

    def series(rows: Rows) -> Plain:
        columns = _trend(rows, step)
        if relation.trend.driver != ABSENT:
            low, high = relation.trend.travel
            columns["opening"] = packed(rows["opening"], min(high - low, 100) / 5000)
            corrected = at_usual_conditions(model, relation, rows)
            columns["correction"] = packed(corrected - rows["measured"], step)
        return columns

    shown = {
        "kind": relation.kind,
        "target": _tag(target),
        "validation": watch.validation,
        "whole": series(whole),
        "finer": [rows and series(rows) for rows in finer],
    }
    if relation.trend.driver != ABSENT:
        curve = baseline_curve(model, relation, baseline, whole["opening"])
        shown["driver"] = _tag(tags[relation.trend.driver])
        shown["baseline"] = {
            "opening": packed(curve.opening, 1e-4),
            "value": packed(curve.value, step / 10),
            "learned": curve.learned,
        }
    return shown


def _tag(tag: Tag) -> Plain:
    in_percent = tag.role in ("command", "position") and tag.travel == (0, 100)
    unit = tag.unit or ("%" if in_percent else "")
    return {"label": tag.label, "role": tag.role, "name": tag.name, "unit": unit}


def _trend(rows: Rows, step: float) -> Plain:
    """Give values as offsets from others near them, since small numbers compress better."""
    samples = np.maximum(sum(rows[name] for name in COUNTS), 1)
    reasons = np.column_stack([rows[name] for name in REASONS])
    # While an alarm stands, the counts do not say why a sample was not compared.
    unjudged = np.maximum(reasons.sum(axis=1), samples - rows["compared"]) / samples
    return {
        "start": packed(rows["start"] / 1000, 1),
        "length": packed((rows["end"] - rows["start"]) / 1000, 1),
        "expected": packed(rows["expected"], step),
        "deviation": packed(rows["measured"] - rows["expected"], step),
        "below": packed(rows["expected"] - rows["low"], step),
        "above": packed(rows["high"] - rows["expected"], step),
        "dip": packed(rows["measured"] - rows["least"], step),
        "peak": packed(rows["most"] - rows["measured"], step),
        "spread": packed(rows["spread"], step),
        "score": packed(rows["score"], 0.02),
        "unjudged": packed(np.ceil(unjudged * 20) / 20, 0.05),
        "reason": packed(np.where(reasons.any(axis=1), reasons.argmax(axis=1), np.nan), 1),
    }
