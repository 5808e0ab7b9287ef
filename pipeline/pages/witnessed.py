"""What a valve is predicted from, and how well that went in its history, for its page."""

from typing import Any

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.catalogue.witnesses import prediction_of


def witnessed(model: ValveModel) -> dict[str, Any]:
    trial = model.panel and model.panel.trial
    history = trial and {
        "time": [(trial.first_hour + hour) * HOUR // 1000 for hour in range(len(trial.actual))],
        "actual": _percent(trial.actual),
        "predicted": _percent(trial.predicted),
    }
    return {"text": prediction_of(model), "history": history}


def _percent(shares: Array) -> list[float]:
    return list(map(float, (100 * shares.astype(float)).round(1)))
