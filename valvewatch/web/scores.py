"""The last week's peak scores of every valve, for the small charts in the list."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import sqlalchemy as sql

from pipeline.clock import HOUR, WEEK
from pipeline.report.ranking import BARS, peak_scores
from pipeline.store.database import chunks
from pipeline.store.summaries import summaries


def week_of_scores(
    connection: sql.Connection, valves: Collection[str], signals: Collection[str], newest: int
) -> dict[str, list[float | None]]:
    end, row = (newest // HOUR + 1) * HOUR, summaries.c
    start = end - WEEK
    query = (
        sql.select(row.valve, sql.func.min(row.start), sql.func.max(row.score))
        # Naming the signals completes the key, which lets the database skip the older hours.
        .where(row.signal.in_(signals), row.start >= start)
        .group_by(row.valve, (row.start - start) // (WEEK // BARS))
    )
    found = defaultdict(list)
    for some in chunks(valves):
        for valve, *peak in connection.execute(query.where(row.valve.in_(some))):
            found[valve].append(peak)
    peaks = {valve: np.array(own, float) for valve, own in found.items()}
    return {valve: peak_scores(own[:, 0], own[:, 1], start, end) for valve, own in peaks.items()}
