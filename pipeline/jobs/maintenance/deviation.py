"""How far a relation was from its model, hour by hour, and in a few words."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import sqlalchemy as sql

from pipeline.clock import FOREVER, HOUR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.wear import finest_offset
from pipeline.method.condition.quantities import LOW_FLOW
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY
from pipeline.method.tests.settings import Setting
from pipeline.store.summaries import load_summaries, summaries

_COLUMNS = ("start", "end", "compared", "measured", "expected", "opening", "spread", "score")


@dataclass(frozen=True)
class Hours:
    """The summaries in which a relation was judged."""

    start: Array
    end: Array
    compared: Array  # samples
    measured: Array
    expected: Array
    opening: Array
    spread: Array
    score: Array

    @classmethod
    def load(
        cls, connection: sql.Connection, valve: str, signal: str, start: int, end: int = FOREVER
    ) -> Self:
        """Load those that begin in a period, or in the hour of its start."""
        row = summaries.c
        mine = row.valve == valve, row.signal == signal, row.compared > 0, row.expected.is_not(None)
        table = load_summaries(connection, *mine, row.start > start - HOUR, row.start <= end)
        kinds = [np.int64] * 3 + [float] * 5
        return cls(*(table[n].to_numpy().astype(k) for n, k in zip(_COLUMNS, kinds, strict=True)))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Signal:
    """A relation, with the hours of some period that can tell of the valve."""

    setting: Setting
    finest: float  # the least offset that alarms if it lasts, before anything is tolerated
    hours: Hours

    @property
    def shows(self) -> str | None:
        return kind_of(self.setting.relation).shows

    def of(self, rows: Array | slice) -> Self:
        return replace(self, hours=self.hours[rows])

    def last(self, span: int) -> Self | None:
        """Give the last hours that hold so much judged time, if there are enough."""
        judged = np.cumsum(self.hours.compared[::-1]) * self.setting.layout.period
        count = int(np.searchsorted(judged, span)) + 1
        return self.of(slice(-count, None)) if count <= len(judged) else None

    def typical(self) -> tuple[float, float, float]:
        """Give the offset, the expected value and the spread."""
        hours = self.hours
        columns = hours.measured - hours.expected, hours.expected, hours.spread
        offset, expected, spread = np.median(columns, axis=1).tolist()
        return offset, expected, spread

    def is_offset(self) -> bool:
        """Say whether it is enough for an alarm, if it lasts."""
        (offset, expected, _), tolerated = self.typical(), self.setting.tolerated
        scale = max(expected / (self.setting.relation.typical or np.inf), 1)
        allowed = tolerated.above if offset > 0 else tolerated.below
        return abs(offset) > allowed + scale * self.finest

    def share(self, offset: float, expected: float) -> float:
        return offset / (expected if expected > 0 else self.setting.relation.typical or np.inf)

    def amount(self, size: float, expected: float = 0.0) -> str:
        """Give a size in the plant's terms: for a flow, as a share."""
        relation = self.setting.relation
        if relation.typical:
            return f"{abs(self.share(size, expected)):.1%}"
        return kind_of(relation).amount(self.setting.layout.tags[relation.target], size)

    def in_words(self, offset: float, expected: float) -> str:
        return f"{self.amount(offset, expected)} {'above' if offset > 0 else 'below'} its baseline"


def signals_of(
    connection: sql.Connection, model: ValveModel, start: int, end: int = FOREVER
) -> dict[str, Signal]:
    settings, found = model.watched(), {}
    for place, setting in enumerate(settings):
        relation = setting.relation
        hours = Hours.load(connection, model.valve, relation.signal, start, end)
        if kind_of(relation).shows == CAPACITY:  # too little flow shows nothing of it
            hours = hours[np.maximum(hours.measured, hours.expected) >= LOW_FLOW * relation.typical]
        found[relation.signal] = Signal(setting, finest_offset(model, settings, place), hours)
    return found
