"""The thread that saves a monitor's state, so that neither a slow disk nor a slow reader of the
alarms can hold up the other.
"""

import threading
import time
from collections.abc import Callable
from typing import Self

from pipeline.jobs.monitoring.monitor import Monitor

# In seconds.
AFTER_EVENT = (0.5, 5.0)  # between saves: for each thousand valves, and at most
ROUTINE = (5.0, 60.0)
HEARTBEAT = 5.0
REFRESH = 10.0
OPEN_HOURS = 60.0
GLANCE = 0.1
MOST_UNSAVED = 2_000_000  # rows


class Autosave:
    """While entered, saves each event soon, and all else regularly."""

    def __init__(self, monitor: Monitor, on_save: Callable[[], None]) -> None:
        self._monitor, self._on_save = monitor, on_save
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="autosave", daemon=True)
        self._saved = self._beaten = self._refreshed = self._summarised = time.monotonic()
        self._saved_all = self._saved

    def check(self) -> None:
        """Raise what went wrong in saving, and wait if too much is unsaved."""
        while self._is_full() and not self._error:
            time.sleep(GLANCE)
        if self._error:
            raise self._error

    def forgive(self) -> None:
        self._error = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        while not self._closing.wait(GLANCE):
            self._attempt(self._keep)
        self._attempt(lambda: self._save(open_hours=True))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            if not self._error:
                work()
        except Exception as error:
            self._error = error

    def _save(self, open_hours: bool, urgent: bool = False) -> None:
        self._monitor.save(open_hours=open_hours, urgent=urgent)
        self._saved = self._beaten = time.monotonic()
        self._saved_all = self._saved_all if urgent else self._saved
        self._on_save()

    def _keep(self) -> None:
        pending, clock = self._monitor.pending(), time.monotonic()
        # A larger fleet has more to write, so it is written less often.
        thousands = max(len(self._monitor.in_use) / 1000, 1)
        soon, seldom = (min(each * thousands, most) for each, most in (AFTER_EVENT, ROUTINE))
        routine = self._is_full() or (pending.changed and clock - self._saved_all >= seldom)
        if routine or (pending.events and clock - self._saved >= soon):
            open_hours = clock - self._summarised >= OPEN_HOURS * thousands
            self._save(open_hours, urgent=not routine)
            self._summarised = clock if open_hours else self._summarised
        elif clock - self._beaten >= HEARTBEAT:
            self._monitor.beat()
            self._beaten = clock
            if not self._monitor.pending().changed:  # so the last save is still up to date
                self._on_save()
        if clock - self._refreshed >= REFRESH:
            self._monitor.refresh()
            self._refreshed = time.monotonic()

    def _is_full(self) -> bool:
        return self._monitor.pending().rows > MOST_UNSAVED
