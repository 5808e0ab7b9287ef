"""A quantity's course as SVG, since a printed list runs no script and may hold hundreds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.condition.record import ConditionRow

LEAST_AHEAD = timedelta(days=60)  # of a projection that is shown, or as long as the record
LONGEST_JOINED = timedelta(days=3)


@dataclass(frozen=True)
class Plot:
    last: ConditionRow
    unit: str
    start: datetime
    end: datetime
    bottom: float
    top: float
    paths: dict[str, str]  # by their class, in a box of 1000 by 100


def plot_of(rows: Sequence[ConditionRow], repairs: Sequence[datetime]) -> Plot:
    """`rows` are those of one quantity, in order."""
    last, start = rows[-1], rows[0].time
    ahead = last.time + max(last.time - start, LEAST_AHEAD)
    end = max(min(last.limit_latest or last.time, ahead), start + timedelta(days=1))
    limit = math.copysign(last.limit, last.value if QUANTITIES[last.quantity].signed else 1)
    levels = [0.0, limit] if math.isfinite(limit) else [0.0]
    bottom = math.floor(min(*levels, *(row.low for row in rows)))
    top = max(math.ceil(max(*levels, *(row.high for row in rows))), bottom + 1)

    def line(points: Iterable[tuple[datetime, float]]) -> str:
        places = (((t - start) / (end - start), (top - y) / (top - bottom)) for t, y in points)
        return "M" + "L".join(f"{1000 * x:.0f} {100 * y:.1f}" for x, y in places) + "h0"

    breaks = [n for n in range(1, len(rows)) if rows[n].time - rows[n - 1].time > LONGEST_JOINED]
    runs = [rows[a:b] for a, b in zip([0, *breaks], [*breaks, None], strict=True)]
    bands = ([(r.time, r.low) for r in run] + [(r.time, r.high) for r in run[::-1]] for run in runs)
    paths = {
        "interval": "".join(map(line, bands)),
        "zero": line([(start, 0), (end, 0)]),
        "limit": "".join(line([(start, level), (end, level)]) for level in levels[1:]),
        "repair": "".join(line([(time, bottom), (time, top)]) for time in repairs),
        "value": "".join(line((row.time, row.value) for row in run) for run in runs),
    }
    if last.limit_at:
        paths["projection"] = line([(last.time, last.value), (last.limit_at, limit)])
    return Plot(last, QUANTITIES[last.quantity].unit, start, end, bottom, top, paths)
