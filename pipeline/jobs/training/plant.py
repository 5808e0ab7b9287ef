"""The hourly means of every tag in a history, whether or not a valve has it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method.signals.grid import COMPRESSED_GAP
from pipeline.method.signals.routing import Column, cells_of

MOST_HOURS = 24 * 120  # the latest; more would only take longer


class Plant(NamedTuple):
    columns: list[Column]
    hours: Array  # their numbers, in a row
    means: Array  # [hour, column]


def plant_of(tables: Iterable[pa.Table], first: int, last: int) -> Plant:
    """Cover the hours between two times."""
    hours = np.arange(max(first // HOUR, last // HOUR - MOST_HOURS), last // HOUR + 1)
    totals: dict[Column, Array] = {}
    for table in filter(len, tables):
        cells, hour = cells_of(table), table["time"].cast(pa.int64()).to_numpy() // HOUR - hours[0]
        inside = (hour >= 0) & (hour < len(hours))
        if not inside.any():
            continue
        start, span = hour[inside].min(), np.ptp(hour[inside]) + 1
        place = np.where(inside, cells.kind * span + hour - start, 0)
        for name, values in zip(cells.names, cells.values, strict=True):
            good = inside & np.isfinite(values)
            weights = np.where(good, values, 0.0), good
            sums = np.array([np.bincount(place, one, len(cells.kinds) * span) for one in weights])
            sums = sums.reshape(2, -1, span)
            for kind in np.flatnonzero(sums[1].any(axis=1)).tolist():
                valve, tag = cells.kinds[kind]
                if (column := (valve, tag or name)) not in totals:
                    totals[column] = np.zeros((2, len(hours)))
                totals[column][:, start : start + span] += sums[:, kind]
    with np.errstate(invalid="ignore"):
        means = pd.DataFrame({n: sums / count for n, (sums, count) in enumerate(totals.values())})
    # A historian stores nothing of a tag that stands still.
    return Plant(list(totals), hours, means.ffill(limit=COMPRESSED_GAP // HOUR).to_numpy())
