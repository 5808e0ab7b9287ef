"""How much of a replay's time each valve was judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import numpy as np

from pipeline import status
from pipeline.clock import as_datetime
from pipeline.compiled import Array, Rows, Struct, kernel
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel


class Seen(Struct):
    spans: Annotated[Array, int, len(status.NAMES)]  # the time in each status
    first: int  # sample
    last: int
    step: int  # between the last two
    pace: int  # the last step that came twice running
    end: int  # the valve's last row, though it be empty
    status: int
    samples: int


@dataclass(frozen=True)
class Coverage:
    valve: str
    status: str  # at the end of its readings
    first: datetime | None
    last: datetime | None
    shares: dict[str, float]  # of the whole replay's time; time without readings is bad data
    stopped: bool = False  # its readings end before the replay does
    findings: tuple[str, ...] = ()  # of the survey in `fit`, which its model takes for normal

    @property
    def judged(self) -> float:
        return self.shares.get("healthy", 0.0) + self.shares.get("alarm", 0.0)


class Tally:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._periods = np.array([model.layout.period for model in engine.models])
        self._seen = Seen.zeros(len(engine.models))

    def add(self, step: Step) -> Array:
        """Count a step, and return the time that each of its samples stands for."""
        samples, spans = step.samples, np.empty(len(step.status), np.int64)
        _count(self._seen, self._periods, samples.valve, samples.time, step.status, spans)
        return spans

    @property
    def seen(self) -> Rows[Seen]:
        grid, router = self._engine.grid, self._engine.router
        blank = np.maximum.reduceat(router.last_blank, grid.first_tag[:-1])
        seen, clock = self._seen, grid.valve_state["clock"]
        # One row long after all the others is wrongly dated, and does not lengthen the replay.
        far = 2 * np.maximum([model.layout.max_gap for model in self._engine.models], seen["pace"])
        before = seen["last"] - seen["step"] * (seen["step"] > far)
        alone = (seen["samples"] > 1) & (clock - before > far)
        seen["end"] = np.where(alone & (blank <= clock), before, np.maximum(blank, clock))
        return seen


def coverage_of(models: Sequence[ValveModel], tallied: Rows[Seen]) -> list[Coverage]:
    """Measure every valve over the same time: from the fleet's first sample to its last row."""
    covered, end = [], tallied["end"].max()
    start = tallied["first"][tallied["samples"] > 0].min(initial=end)
    for model, seen in zip(models, tallied, strict=True):
        if not seen.samples:
            covered.append(Coverage(model.valve, "no readings", None, None, {}))
            continue
        spans, layout = seen.spans.copy(), model.layout
        missing = end - start + layout.period - spans.sum()
        spans[status.BAD_DATA] += max(missing - missing % layout.period, 0)
        # On a feed that is slower than the history, the next reading is simply not due yet.
        pace = seen.pace
        stopped = bool(
            end - seen.last > 2 * max(layout.max_gap, pace)
            or end - seen.end > 2 * max(layout.silence, pace)
        )
        # A valve whose readings stop before the rows do is not known to be healthy.
        last = max(seen.status, status.BAD_DATA if stopped else status.HEALTHY)
        shares = dict(zip(status.NAMES, (spans / spans.sum()).tolist(), strict=True))
        span = as_datetime(seen.first), as_datetime(seen.last)
        covered.append(Coverage(model.valve, status.NAMES[last], *span, shares, stopped))
    return covered


@kernel
def _count(
    seen: Rows[Seen], periods: Array, valves: Array, times: Array, statuses: Array, spans: Array
) -> None:
    for index in range(len(times)):
        valve, time = seen[valves[index]], times[index]
        if valve.samples == 0:
            valve.first = valve.last = time
        # A longer step is a gap, unless it repeats: then the feed has become slower.
        step = time - valve.last
        steady = step > 0 and step == valve.step
        spans[index] = step if steady else periods[valves[index]]
        valve.last, valve.step, valve.status = time, step, statuses[index]
        valve.pace = step if steady else valve.pace
        valve.spans[statuses[index]] += spans[index]
        valve.samples += 1
