"""What a valve is predicted from, and how well that went in its history, for its page."""

from typing import Any

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.catalogue.witnesses import prediction_of


def witnessed(model: ValveModel) -> dict[str, Any]:
    backtest = model.panel and model.panel.backtest
    history = backtest and {
        "time": [
            (backtest.first_hour + hour) * HOUR // 1000 for hour in range(len(backtest.actual))
        ],
        "actual": _percent(backtest.actual),
        "predicted": _percent(backtest.predicted),
    }
    return {"text": prediction_of(model), "history": history}


def _percent(shares: Array) -> list[float]:
    return list(map(float, (100 * shares.astype(float)).round(1)))
