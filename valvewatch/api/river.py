"""Offers a fitted valve to river's users as an anomaly detector."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from river.base import AnomalyDetector

from connectors.words import to_number
from pipeline import status
from pipeline.engine.alarms.events import Event
from pipeline.engine.driver.driver import Driver
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.method.signals.routing import Readings
from pipeline.store import models
from pipeline.store.database import Store
from valvewatch.api.inputs import DEFAULT_STORE, Location

ASKED = 4  # times at most that river's filters and pipelines score one reading


class ValveDetector(AnomalyDetector):
    """Scores one valve's readings, in order of time, with the engine that `monitor` runs."""

    def __init__(self, model: ValveModel) -> None:
        self.model = model
        self.status = status.NAMES[status.WARMING_UP]
        self.events: list[Event] = []  # that the last reading decided
        self._driver, self._time, self._score = Driver([model]), model.end, 0.0
        self._last: Mapping[Any, Any] = {}
        self._values: dict[Any, Any] = {}  # as they were, should the caller change its dict
        self._asked = 0

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Do nothing: a model that learned from what it scores would take a fault for normal."""

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """Return the worst statistic as a share of its bound: at least 1 in alarm, 0 if unjudged.

        `x` maps roles or tags to numbers, or to text as in a file. Without a `time`, it comes one
        period after the last. One whose time is not later is not judged. The last reading may be
        scored again, as river's filters do, and nothing changes.
        """
        if self._is_last(x):
            self._asked += 1
        else:
            self._judge(x)
            self._last, self._values, self._asked = x, dict(x), 1
        return self._score

    def _is_last(self, x: Mapping[Any, Any]) -> bool:
        if not x or x.keys() != self._values.keys():
            return False
        pairs = [(value, self._values[name]) for name, value in x.items()]
        if not all(new is old or repr(new) == repr(old) for new, old in pairs):
            return False
        # With no time, equal values may be a new reading of a still valve. The same reading is the
        # same dict or, after one of river's transformers, holds the very same floats.
        same = x is self._last or any(new is old and isinstance(new, float) for new, old in pairs)
        return x.get("time") is not None or (same and self._asked < ASKED)

    def _judge(self, x: Mapping[Any, Any]) -> None:
        cells = [
            (channel, _number(value))
            for name, value in x.items()
            for channel in self._driver.engine.router.channels(self.model.valve, str(name))
        ]
        if not cells:
            tags = ", ".join(tag.name for tag in self.model.layout.tags)
            raise InputError(f"the reading has none of the tags of {self.model.valve}: {tags}")
        time = self._time + self.model.layout.period
        if x.get("time") is not None:
            unit = "s" if isinstance(x["time"], int | float) else None
            time = pd.Timestamp(x["time"], unit=unit).value // 1000
        self._time = max(self._time, time) if self._driver.started else time
        channels, values = np.array(cells).T
        values = np.where(np.isfinite(values), values, np.nan)
        readings = Readings(channels.astype(np.int32), np.full(len(cells), time), values)

        self.events = []
        dropped = self._driver.late + self._driver.repeated
        steps = list(self._driver.steps(readings))
        # The last verdict says nothing of a reading that was not used, but an alarm still stands.
        if self._driver.late + self._driver.repeated > dropped and self.status != "alarm":
            self.status, self._score = "bad-data", 0.0
        for step in steps:
            self.events += step.events
            self.status = status.NAMES[step.status[-1]]
            worst = np.fmax.reduce(step.verdicts["score"][step.predictions.first[-1] :])
            least = {"healthy": 0.0, "alarm": 1.0}.get(self.status)
            # river's statistics cannot take NaN or infinity.
            self._score = 0.0 if least is None else float(np.nan_to_num(np.fmax(worst, least)))


def _number(value: Any) -> float:
    if isinstance(value, str):
        return to_number(value)
    return math.nan if pd.isna(value) else float(value)


def river_detector(valve: str, store: Location = DEFAULT_STORE) -> ValveDetector:
    """Return a valve's model in use as a river anomaly detector, in a clean state.

    >>> detector = river_detector("FV-101")
    >>> for row in pd.read_parquet("week.parquet").query("valve == 'FV-101'").to_dict("records"):
    ...     score = detector.score_one(row)
    >>> detector.status, score > 1
    ('alarm', True)
    """
    with Store(store) as opened, opened.reading() as connection:
        found = models.named_valve(connection, valve)
        if not found.version:
            raise InputError(f"{found.valve} has no model: {found.note}")
        return ValveDetector(models.find_version(connection, found.valve, found.version).model)
