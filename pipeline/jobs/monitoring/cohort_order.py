"""Keeps live readings in order of time across the valves of a cohort, as a replay has them."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.clock import SECOND
from pipeline.compiled import Array
from pipeline.engine.driver.in_step import InStep
from pipeline.method.signals.layout import Layout
from pipeline.method.signals.reorder import Reorder
from pipeline.method.signals.routing import NO_READINGS, Readings

PATIENCE = 3 * SECOND  # by the wall clock, so that no alarm waits long for another valve


class CohortOrder(Reorder):
    """A reading that its own valve has let go also waits, briefly, for those of its neighbours."""

    def __init__(self, layouts: Sequence[Layout], cohort: Array, allowance: int | None) -> None:
        super().__init__(layouts, allowance)
        self._step = InStep(cohort, self.valve_of)
        self._waited = np.zeros(len(self._step.given), np.int64)
        self._before = self._step.given.copy()  # when time last passed

    def push(self, readings: Readings, now: int, backfill: bool = False) -> Readings:
        return self._in_step(super().push(readings, now, backfill))

    def flush(self, valves: Array, quiet: Array | int = 0, ended: bool = False) -> Readings:
        due = self._in_step(super().flush(valves, quiet, ended))
        return Readings.join([due, self.overtake()]) if ended else due

    def overtake(self) -> Readings:
        """Let no valve wait for another."""
        return self._step.overtake()

    def wait(self, elapsed: int) -> Readings:
        """Let time pass, and give out what has waited too long.

        A cohort that moves at over twice the clock's pace is working off a backlog, and waits on.
        """
        gained, self._before = (self._step.given - self._before) // 2, self._step.given.copy()
        self._waited = self._step.held_up() * np.maximum(self._waited + elapsed - gained, 0)
        overdue = self._waited >= PATIENCE
        return self._step.overtake(overdue) if overdue.any() else NO_READINGS

    def _waiting(self, valves: Array) -> Iterator[Readings]:
        yield self._step.waiting
        yield from super()._waiting(valves)

    def hold(self, readings: Readings) -> None:
        freed = readings.time <= self.valve_state["released"][self.valve_of[readings.channel]]
        self._step.waiting = Readings.join([self._step.waiting, readings.take(freed)])
        super().hold(readings.take(~freed))

    def _in_step(self, freed: Readings) -> Readings:
        return self._step.push(freed, self.valve_state["newest"], self.valve_state["released"])
