"""Live readings from a historian or a folder, which is looked at again and again."""

import logging
import threading
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from connectors.errors import BusyError, FeedError, LoginError, ReadError
from connectors.files.zones import SECOND
from connectors.history.historian import Historian, TagError, first_times, only
from connectors.streams.backlog import Backlog
from connectors.streams.handed import OVERLAP, Handed
from connectors.streams.progress import Progress
from connectors.streams.source import Batch, Source

log = logging.getLogger(__name__)

LOOK_AGAIN = 3600  # seconds, for the tags that it lacks or cannot read
NO_BURDEN = 0.5  # seconds of each look


class PollingSource(Source):
    """Hands over each reading once, however late it is stored."""

    def __init__(self, name: str, tags: Collection[str], progress: Progress, every: float) -> None:
        self.name, self._tags, self._every = name, tags, every
        self._handed = Handed(progress.open_holes())
        self._backlog: Backlog[Batch] = Backlog()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="polling", daemon=True)

    @abstractmethod
    def news(self) -> Iterator[Batch]:
        """Look once, and give what is new in order of time. `poll` starts a thread that does so."""

    def poll(self, timeout: float) -> Batch | None:
        if self._thread.ident is None and not self._closing.is_set():
            self._thread.start()
        parts = self._backlog.take(timeout)
        return None if parts is None else Batch.join(parts)

    def follow(self, tags: Collection[str]) -> None:
        self._tags = tags

    def close(self) -> None:
        self._closing.set()
        self._backlog.end()
        if self._thread.ident is not None:
            self._thread.join(5)

    def _run(self) -> None:
        trouble = None
        while not self._closing.is_set():
            pause = self._every
            try:
                for batch in self.news():
                    if self._closing.is_set():
                        return
                    if batch != Batch():
                        self._backlog.put(batch, sum(table.nbytes for table in batch.tables) + 1000)
                if trouble:
                    log.info("%s answers again", self.name)
                trouble = None
            except (OSError, ReadError) as error:
                asked = error.seconds if isinstance(error, BusyError | LoginError) else 0
                if str(error) != trouble:
                    when = f" in {asked:,.0f} s" * (asked > pause)
                    log.warning("%s; trying again%s", str(error).rstrip("."), when)
                trouble, pause = str(error), max(pause, asked)
            except Exception as error:
                self._backlog.end(error)
                return
            self._closing.wait(pause)


@dataclass
class _Chore:
    """Work that is done at each look if it is light, and otherwise for a share of the time."""

    share: float
    due: float = 0.0

    def took(self, began: float) -> None:
        now = time.monotonic()
        self.due = now + (now - began - NO_BURDEN) / self.share


class PolledHistorian(PollingSource):
    """Each look asks for the last minutes. As often as the server can bear, it also asks for each
    tag from where that tag stopped, and for all that is remembered, to find what was filled in.
    """

    def __init__(
        self, historian: Historian, tags: Collection[str], progress: Progress, every: float
    ) -> None:
        super().__init__(historian.name, tags, progress, every)
        self._historian, historian.wait = historian, self._closing.wait
        now = time.time_ns() // 1000
        self._handed.expect(progress.starts(tags, now - OVERLAP))
        self._scored = set(progress.scored())
        self._unbegun = [group for group in progress.groups(tags) if group - self._scored]
        self._caught_up = False
        self._sweep, self._review = _Chore(0.2), _Chore(0.05)
        self._looked_up, self._reported = time.monotonic(), set[str]()
        self._rejected = Counter[str]()  # the most that any look has found
        try:  # so that a wrong query or tag is an error at the start
            with suppress(TagError):
                list(historian.read(tags, now - SECOND, now))
            if historian.missing.keys() >= set(tags):
                raise ReadError(f"{self.name} has none of the tags, such as {sorted(tags)[:3]}")
        except (FeedError, ReadError):
            historian.close()
            raise
        if missing := sorted(historian.missing):
            log.warning("%s lacks %d tags: %s", self.name, len(missing), missing[:10])

    def close(self) -> None:
        super().close()
        self._historian.close()

    def news(self) -> Iterator[Batch]:
        began, rejects = time.monotonic(), Counter[str]()
        if began - self._looked_up > LOOK_AGAIN:
            self._historian.forget_troubles()
            self._looked_up, self._reported = began, set()
        chores = [chore for chore in (self._sweep, self._review) if began >= chore.due]
        starts, now = self._starts(chores), time.time_ns() // 1000
        for batch in self._historian.in_order(starts, now, few=self._caught_up):
            tables = [new for table in batch.tables if len(new := self._handed.sift(table)[0])]
            with suppress(FeedError):  # or these would be lost; the next batch tries again
                tables[:0] = self._standing(tables)
            rejects += batch.rejects
            further, self._rejected = rejects - self._rejected, self._rejected | rejects
            yield Batch(tables, further, self._gaps(), backfill=bool(tables))
        self._caught_up = True
        if chores:
            chores[-1].took(began)

    def _starts(self, chores: list[_Chore]) -> dict[str, int]:
        front = max(self._handed.reached().values())
        self._handed.expect(dict.fromkeys(self._tags, front))
        starts = self._handed.remembered() if self._review in chores else self._handed.reached()
        earliest = front - self._historian.reach if chores else front
        return {tag: max(start, earliest) for tag, start in starts.items()}

    def _gaps(self) -> list[str]:
        broken = self._historian.broken
        new, self._reported = sorted(broken.keys() - self._reported), set(broken)
        return [f"{self.name} could not read {tag}: {broken[tag]}" for tag in new]

    def _standing(self, tables: list[pa.Table]) -> Iterator[pa.Table]:
        """A historian stores only changes, so a valve begins with its quiet tags' last values."""
        if not (tables and self._unbegun):
            return
        firsts, starts, unbegun = first_times(tables), dict[str, int](), []
        for group in self._unbegun:
            if times := [firsts[tag.lower()] for tag in group if tag.lower() in firsts]:
                quiet = (tag for tag in group - self._scored if tag.lower() not in firsts)
                starts |= dict.fromkeys(quiet, min(times))
            else:
                unbegun.append(group)
        found = list(self._historian.last_before(starts, min(firsts.values())))
        self._unbegun = unbegun
        for table in found:
            for start in sorted(set(starts.values())):
                own = only([tag for tag in starts if starts[tag] == start], table)
                if len(own):
                    yield own.set_column(0, "time", pa.array([start] * len(own), own["time"].type))
