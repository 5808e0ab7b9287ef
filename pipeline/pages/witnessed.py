"""A valve's hourly opening against what its witnesses predict, for its page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.engine import Step
from pipeline.engine.model import ValveModel
from pipeline.jobs.catalogue.witnesses import prediction_of
from pipeline.method.witnesses.panel import Trial
from pipeline.status import ALARM, HEALTHY

MOST_HOURS = 24 * 90  # the latest of a replay


class Openings:
    """Keeps a replay's hourly sums of each predicted opening, and of its witnesses."""

    def __init__(self, models: Sequence[ValveModel]) -> None:
        self._models = models
        self._wanted = np.array([bool(model.panel and model.panel.trial) for model in models])
        self._sums: list[dict[int, Array]] = [{} for _ in models]  # by hour: [sum and count, tag]

    def add(self, step: Step) -> None:
        samples = step.samples
        rows = np.flatnonzero(self._wanted[samples.valve] & np.isin(step.status, (HEALTHY, ALARM)))
        for valve in np.unique(samples.valve[rows]).tolist():
            layout, kept = self._models[valve].layout, self._sums[valve]
            own = rows[samples.valve[rows] == valve]
            slots = [layout.slot("position", "command"), *range(layout.own_tags, len(layout.tags))]
            values = samples.values[samples.cell[own, None] + slots]
            known = np.isfinite(values)
            hours, starts = np.unique(samples.time[own] // HOUR, return_index=True)
            sums = np.add.reduceat(np.stack([np.where(known, values, 0), known], axis=1), starts)
            for hour, one in zip(hours.tolist(), sums, strict=True):
                kept[hour] = one + kept.get(hour, 0)
            while len(kept) > MOST_HOURS:
                del kept[next(iter(kept))]

    def trial(self, valve: int) -> Trial | None:
        panel, kept = self._models[valve].panel, self._sums[valve]
        if not (panel and kept):
            return None
        hours = range(max(min(kept), max(kept) - MOST_HOURS), max(kept) + 1)
        sums = np.array([kept.get(hour, 0 * kept[hours[-1]]) for hour in hours])
        means, view = sums[:, 0] / np.where(sums[:, 1], sums[:, 1], np.nan), panel.views[0]
        actual = (means[:, 0] - panel.shut) / (panel.full - panel.shut)
        return Trial(hours[0], actual, view.expected(view.inputs_of(means[:, 1:])))


def witnessed(model: ValveModel, replayed: Trial | None = None) -> dict[str, Any]:
    trials = {"In these readings": replayed, "In its history": model.panel and model.panel.trial}
    plots = [
        {"title": title, "start": trial.first_hour * HOUR // 1000}
        | {"actual": _percent(trial.actual), "predicted": _percent(trial.predicted)}
        for title, trial in trials.items()
        if trial
    ]
    return {"text": prediction_of(model), "plots": plots}


def _percent(shares: Array) -> list[float]:
    return list(map(float, (100 * shares.astype(float)).round(1)))
