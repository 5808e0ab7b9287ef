"""Everything that a monitor tells the world, apart from the events that it yields."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from connectors.outputs.delivery import Deliverer
from connectors.outputs.metrics import Metrics
from connectors.streams import Batch
from pipeline.clock import SECOND
from pipeline.engine.alarms.events import Event
from pipeline.errors import InputError
from pipeline.jobs.monitoring.session import Overview, Results
from pipeline.method.signals.reorder import AHEAD, DROPS, LATE
from pipeline.store.outbox import Outbox
from pipeline.text import some
from valvewatch.api.inputs import log_unknown

FIRST_COMPLAINT = 2  # seconds; the wait doubles up to an hour, so that a log stays readable
MOST_UNKNOWN = 100
MOST_NAMED = 20  # tags
LOSSES = DROPS[LATE], DROPS[AHEAD]  # a repeat is none
NEARLY_ALL = 0.99
log = logging.getLogger(__name__)


@dataclass
class Totals:
    rows: int = 0
    readings: int = 0
    bad: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by reason and tag
    unknown: Counter[str] = field(default_factory=Counter)


class Outputs:
    def __init__(self) -> None:
        self.metrics: Metrics | None = None
        self.write_scores: Callable[[pa.Table], None] | None = None
        self.deliveries: list[tuple[Deliverer, Outbox]] = []
        self.overlaps = False  # whether the source begins a little before the last run's end
        self._totals = Totals()
        self._complained, self._wait, self._troubled = time.monotonic(), FIRST_COMPLAINT, False

    def received(self, batch: Batch) -> None:
        rows = sum(map(len, batch.tables))
        self._totals.rows += rows
        self._reject(batch.rejects)
        for gap in batch.gaps:
            log.warning("Gap in the feed: %s.", gap)
        if self.metrics:
            self.metrics.count_input(rows, {}, len(batch.gaps))

    def report(self, results: Results) -> Iterable[Event]:
        totals = self._totals
        totals.readings += results.readings
        totals.bad += results.bad
        self._reject(results.rejects)
        totals.dropped.update(results.dropped)
        for name, rows in results.unknown.items():
            listed = name in totals.unknown or len(totals.unknown) < MOST_UNKNOWN
            totals.unknown[name[:80] if listed else "(others)"] += rows
        self._troubled |= bool(results.bad or results.unknown)
        if self._troubled and time.monotonic() > self._complained + self._wait:
            self._complain()
        if self.write_scores:
            for table in results.scores:
                self.write_scores(table)
        if self.metrics:
            others = {"unknown valve or tag": results.unknown.total(), "bad reading": results.bad}
            self.metrics.count_input(0, others)
            for event in results.events:
                self.metrics.count_event(event.kind, event.event)
        return results.events

    def observe(self, overview: Overview) -> None:
        if self.metrics:
            self.metrics.set_valves(overview.statuses)
            if overview.newest:
                self.metrics.set_newest(overview.newest / SECOND)

    def saved(self) -> None:
        for deliverer, _ in self.deliveries:
            deliverer.wake()
        if self.metrics:
            self.metrics.mark_checkpoint()
            self.metrics.set_webhook_pending(sum(box.count() for _, box in self.deliveries))

    def require_readings(self) -> None:
        if not self._totals.readings:
            raise InputError("the files have no readings of any watched valve")

    def conclude(self, overview: Overview) -> None:
        totals = self._totals
        counts = ", ".join(f"{n:,} {name}" for name, n in overview.statuses.items() if n)
        log.info("Read %s rows. Valves: %s.", f"{totals.rows:,}", counts or "none")
        if self._troubled:
            self._complain()

    def _reject(self, rejects: Counter[str]) -> None:
        self._totals.rejects += rejects
        self._troubled |= bool(rejects)
        if self.metrics:
            self.metrics.count_input(0, rejects)

    def _complain(self) -> None:
        totals = self._totals
        if totals.rejects:
            reasons = (f"{reason} ({count:,})" for reason, count in totals.rejects.most_common())
            log.warning("Set aside so far: %s.", ", ".join(reasons))
        for reason in LOSSES:
            if tags := [
                (tag, n) for (why, tag), n in totals.dropped.most_common() if why == reason
            ]:
                named = [f"{tag} ({count:,})" for tag, count in tags]
                log.warning("Not scored, as %s: %s.", reason, some(named, MOST_NAMED))
        old = totals.rejects["late"] + totals.rejects["repeated"]
        if old > NEARLY_ALL * totals.readings and not self.overlaps:
            log.warning(
                "Nearly all readings so far are no newer than those that the store has scored. To "
                "judge old readings use `valvewatch replay`, or start the monitor with --afresh."
            )
        if totals.bad:
            log.warning("Bad readings so far, such as NaN: %s.", f"{totals.bad:,}")
        log_unknown(totals.unknown.most_common())
        self._complained, self._wait = time.monotonic(), min(2 * self._wait, 3600)
        self._troubled = False
