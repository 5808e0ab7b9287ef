"""How much of the time each valve was judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pipeline import status
from pipeline.clock import as_datetime
from pipeline.compiled import Array, fields, kernel
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel

SEEN = fields(
    counts=(int, len(status.NAMES)),
    first=int,  # sample
    last=int,
    end=int,  # the valve's last row, though it be empty
    status=int,
    samples=int,
)


@dataclass(frozen=True)
class Coverage:
    valve: str
    status: str  # at the end of the readings
    first: datetime | None
    last: datetime | None
    shares: dict[str, float]  # of the time in each status; a gap counts as bad data

    @property
    def judged(self) -> float:
        return self.shares.get("healthy", 0.0) + self.shares.get("alarm", 0.0)


class Tally:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._seen = np.zeros(len(engine.models), SEEN)

    def add(self, step: Step) -> None:
        _count(self._seen, step.samples.valve, step.samples.time, step.status)

    @property
    def seen(self) -> Array:
        grid, router = self._engine.grid, self._engine.router
        blank = np.maximum.reduceat(router.last_blank, grid.first_tag[:-1])
        self._seen["end"] = np.maximum(blank, grid.valve_state["clock"])
        return self._seen


def coverage_of(models: Sequence[ValveModel], tallied: Array) -> list[Coverage]:
    covered = []
    end = tallied["end"].max()
    for model, seen in zip(models, tallied, strict=True):
        if not seen["samples"]:
            covered.append(Coverage(model.valve, "no readings", None, None, {}))
            continue
        counts, layout = seen["counts"].copy(), model.layout
        counts[status.BAD_DATA] += max(
            (seen["end"] - seen["first"]) // layout.period + 1 - seen["samples"], 0
        )
        # A valve whose readings stop before the rows do is not known to be healthy.
        stopped = end - seen["last"] > 2 * layout.max_gap or end - seen["end"] > 2 * layout.silence
        last = max(seen["status"], status.BAD_DATA if stopped else status.HEALTHY)
        shares = dict(zip(status.NAMES, (counts / counts.sum()).tolist(), strict=True))
        span = as_datetime(seen["first"]), as_datetime(seen["last"])
        covered.append(Coverage(model.valve, status.NAMES[last], *span, shares))
    return covered


@kernel
def _count(seen: Array, valves: Array, times: Array, statuses: Array) -> None:
    for index in range(len(times)):
        valve = seen[valves[index]]
        if valve["samples"] == 0:
            valve["first"] = times[index]
        valve["last"], valve["status"] = times[index], statuses[index]
        valve["counts"][statuses[index]] += 1
        valve["samples"] += 1
