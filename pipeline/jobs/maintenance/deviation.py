"""How far a relation was from its model, hour by hour, and in a few words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sqlalchemy as sql

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method.relations import kind_of
from pipeline.method.tests.settings import Setting
from pipeline.store.summaries import load_summaries, summaries

LOW_FLOW = 0.25  # of the typical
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
        cls, connection: sql.Connection, valve: str, signal: str, start: int, end: int = 2**62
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

    @property
    def offset(self) -> Array:
        offset: Array = self.measured - self.expected
        return offset

    def telling(self, setting: Setting) -> Self:
        """Leave out the hours with too little flow to show a fault of the valve's capacity."""
        if not (typical := setting.relation.typical):
            return self
        return self[np.maximum(self.measured, self.expected) >= LOW_FLOW * typical]

    def typical(self) -> "Deviation":
        columns = self.offset, self.expected, self.spread
        return Deviation(*(float(np.median(column)) for column in columns))


@dataclass(frozen=True)
class Deviation:
    offset: float
    expected: float
    spread: float

    @property
    def share(self) -> float:
        return self.offset / self.expected if self.expected > 0 else 0.0

    def is_offset(self, setting: Setting) -> bool:
        """Say whether it is enough for an alarm, if it lasts."""
        tolerated = setting.tolerated.above if self.offset > 0 else setting.tolerated.below
        scale = max(self.expected / setting.relation.typical, 1) if setting.relation.typical else 1
        return abs(self.offset) > tolerated + scale * finest_offset(setting)

    def offset_in_words(self, setting: Setting) -> str:
        side = "above" if self.offset > 0 else "below"
        return f"{amount(setting, self.offset, self.expected)} {side} its baseline"

    def swing_in_words(self, setting: Setting) -> str:
        return f"swinging by {amount(setting, self.spread, self.expected)}"


def finest_offset(setting: Setting) -> float:
    """The smallest lasting offset that passes a bound, before anything is tolerated."""
    return setting.least_offset


def amount(setting: Setting, size: float, of: float = 0.0) -> str:
    """Give a size in the plant's terms: for a flow, as a share of `of` or of the typical flow."""
    relation = setting.relation
    if relation.typical:
        return f"{abs(size / (of or relation.typical)):.1%}"
    return kind_of(relation).amount(setting.layout.tags[relation.target], size)
