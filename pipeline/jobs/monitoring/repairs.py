"""Follows up the repairs of a monitor's valves, by the clock of their readings."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from pipeline.clock import FOREVER, HOUR, SECOND
from pipeline.jobs.maintenance import follow_up, return_to_service
from pipeline.jobs.monitoring.monitor import Monitor, now
from pipeline.jobs.monitoring.session import Repaired
from pipeline.store.database import Store

MOST_PARTS = 400  # of one batch: over two weeks
# After a repair, so that at any period few samples pass before the valve is judged afresh.
SOON_AFTER = SECOND * 4 ** np.arange(7)
log = logging.getLogger(__name__)


class Relearning(NamedTuple):
    valve: str
    began: int  # by the valve's clock
    fitted: Future[follow_up.Step]


class Repairs:
    """Reviews a repair as each hour closes, and when a failure alarm comes or goes.

    After a turnaround many baselines fall due together, so they are fitted one at a time.
    """

    def __init__(self, store: Store, monitor: Monitor) -> None:
        self._store, self._monitor = store, monitor
        self._reviewed: dict[str, tuple[int, bool]] = {}
        self._to_learn: set[str] = set()  # valves whose baseline may be due
        self._fit: Relearning | None = None
        self._fitter = ThreadPoolExecutor(1, "relearning")

    def paced(self, tables: list[pa.Table]) -> list[list[pa.Table]]:
        """Cut a backlog at each repair, and into hours lest a leeway outlast its check."""
        valves = self._monitor.repaired().values()
        repairs = [one.awaits for one in valves if one.awaits]
        if not (starts := repairs + [0 for one in valves if one.has_leeway]):
            return [tables]
        times = [table["time"].cast(pa.int64()).to_numpy() for table in tables]
        later = np.concatenate([np.empty(0, np.int64), *times])
        later = later[later >= min(starts)]
        hours = np.unique(later // HOUR + 1)[:MOST_PARTS] * HOUR
        cuts = np.unique(np.concatenate([hours, *(at + SOON_AFTER for at in repairs)]))
        ends = cuts[(cuts > later.min(initial=FOREVER)) & (cuts <= later.max(initial=0))]
        parts = [
            (table, np.searchsorted(ends, own, "right"))
            for table, own in zip(tables, times, strict=True)
        ]
        return [
            [table.filter(part == number) for table, part in parts if number in part]
            for number in range(len(ends) + 1)
        ]

    def follow(self, ended: bool) -> None:
        """Call between batches. Once the feed has `ended`, it leaves no fit undone."""
        valves = self._monitor.repaired()
        if back := {n: one.time for n, one in valves.items() if 0 < (one.awaits or 0) <= one.time}:
            self._begin_checks(back)
            valves = self._monitor.repaired()
        turns = {n: (one.time // HOUR, one.failing) for n, one in valves.items() if not one.awaits}
        due = [name for name in turns if ended or turns[name] != self._reviewed.get(name)]
        self._reviewed = turns
        self._to_learn.update(due)
        if due:
            self._monitor.save(open_hours=ended)
        changed = [name for name in due if self._review(name)]
        while fit := self._fit or self._begin(valves):
            # Scoring goes on beside a fit, but a recording must not run far ahead of its model.
            ahead = fit.valve in valves and valves[fit.valve].time > fit.began + HOUR
            if not (ended or ahead or fit.fitted.done()):
                break
            self._fit = None
            self._finish(fit)
            changed.append(fit.valve)
        if changed:
            self._monitor.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A fit that is left undone is begun again by the next monitor."""
        self._fitter.shutdown(wait=False, cancel_futures=True)

    def _begin_checks(self, newest: Mapping[str, int]) -> None:
        self._monitor.save(open_hours=True)
        with self._store.writing() as connection:
            for valve, time in newest.items():
                _logged(valve, return_to_service.begin_check(connection, now(), valve, time))
        self._monitor.refresh()

    def _review(self, valve: str) -> bool:
        with self._store.writing() as connection:
            return _logged(valve, follow_up.advance(connection, now(), valve))

    def _begin(self, valves: Mapping[str, Repaired]) -> Relearning | None:
        while self._to_learn and not self._fit:
            from pipeline.jobs.maintenance import (
                relearning,  # large, and most monitors never need it
            )

            name = self._to_learn.pop()
            with self._store.reading() as connection:
                if name in valves and (lesson := relearning.lesson(connection, name)):
                    self._fit = Relearning(name, valves[name].time, self._fitter.submit(lesson))
        return self._fit

    def _finish(self, fit: Relearning) -> None:
        adopt = fit.fitted.result()
        self._monitor.save()  # with any failure that was raised during the fit
        with self._store.writing() as connection:
            _logged(fit.valve, adopt(connection, now()))


def _logged(valve: str, outcome: str | None) -> bool:
    if outcome:
        log.info("Repair of %s: %s.", valve, outcome)
    return bool(outcome)
