"""Live readings from the exports that a scheduler drops into a folder."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from connectors.errors import ReadError
from connectors.files import Files, ReadOptions
from connectors.files.folder import exports_in
from connectors.files.header import IdleError, NoReadingsError
from connectors.files.window import whole
from connectors.files.zones import DAY
from connectors.history.historian import by_time
from connectors.history.timeline import Timeline
from connectors.outputs.long import long_form
from connectors.streams.polled import PollingSource
from connectors.streams.progress import Progress
from connectors.streams.source import OLD, Batch, rejects_of

log = logging.getLogger(__name__)

PATIENCE = 6  # looks, for a file that seems half-written


@dataclass
class _Seen:
    state: tuple[int, int]  # its size, and when it was last written
    unchanged: int = 0  # looks
    waiting: int = 0  # looks since it was new, or last read
    done: bool = False


class WatchedFolder(PollingSource):
    def __init__(
        self,
        folder: Path,
        tags: Collection[str],
        options: ReadOptions,
        saved: ReadOptions,
        progress: Progress,
        every: float,
    ) -> None:
        if not folder.is_dir():
            raise ReadError(f"There is no folder {folder}.")
        super().__init__(str(folder.absolute()), tags, progress, every)
        self._options, self._saved = whole(options), saved
        self._first = (progress.since or 0) + 1
        scored = progress.scored()
        self._handed.expect({tag: max(scored.get(tag, 0) + 1, self._first) for tag in tags})
        # A file that is there at the start, and was written well before every valve's last
        # reading, has been read.
        valves = [max(valve.values()) for valve in progress.valves]
        self._stale = max(min(valves, default=0), self._first) - DAY
        self._seen: dict[Path, _Seen] = {}

    def news(self) -> Iterator[Batch]:
        waiting = self._waiting()
        ready = [path for path, seen in waiting.items() if _is_whole(path, seen)]
        # Files that come together are read together, or the newest would make the others late.
        if any(
            seen.waiting <= 2 * PATIENCE and path not in ready for path, seen in waiting.items()
        ):
            return
        if not ready:
            return
        with closing(Timeline()) as timeline:
            notes = {path: self._read(path, timeline) for path in ready}
            if any(notes[path].gaps and waiting[path].unchanged < PATIENCE for path in ready):
                return  # half of a workbook cannot be told from a damaged one
            for path, note in notes.items():
                if note.rejects:
                    reasons = ", ".join(f"{why} ({count:,})" for why, count in note.rejects.items())
                    log.warning("Lines set aside in %s: %s.", path, reasons)
                yield note
            self._handed.expect(dict.fromkeys(self._tags, self._first))
            yield from map(self._new, timeline.slices())
        for path in ready:
            waiting[path].done = True

    def _read(self, path: Path, timeline: Timeline) -> Batch:
        """Add a file to the timeline, and give what of it could not be used."""
        try:
            timeline.add(files := Files(path, self._options, self._saved))
        except NoReadingsError as error:
            if not isinstance(error, IdleError):
                log.warning("No readings in %s", error)
            return Batch()
        except (ReadError, OSError) as error:
            return Batch(gaps=[f"Could not read {str(error).rstrip('.')}"])
        return Batch(rejects=rejects_of(files.account))

    def _new(self, tables: list[pa.Table]) -> Batch:
        sifted = [self._handed.sift(table) for table in by_time(list(map(long_form, tables)))]
        old = Counter({OLD: sum(count for _, count in sifted)})
        return Batch([table for table, _ in sifted if len(table)], +old)

    def _waiting(self) -> dict[Path, _Seen]:
        found = {}
        for path in exports_in(Path(self.name)):
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            seen = found[path] = self._seen.get(path) or _Seen((-1, -1))
            if seen.state == (state := (status.st_size, status.st_mtime_ns)):
                seen.unchanged += 1
            else:
                old = status.st_mtime_ns // 1000 < self._stale and path not in self._seen
                seen = found[path] = _Seen(state, 0, 0 if seen.done else seen.waiting, old)
            seen.waiting += 1
            if seen.waiting == 10 * PATIENCE and not seen.done:
                log.warning("%s keeps changing, and is not read until it stops", path)
        self._seen, self._stale = found, 0
        return {path: seen for path, seen in found.items() if not seen.done}


def _is_whole(path: Path, seen: _Seen) -> bool:
    """The 11 that ends a file may be the start of 118.5."""
    if not 0 < seen.unchanged < PATIENCE:
        return seen.unchanged > 0
    if path.suffix.lower() in (".parquet", ".pq", ".xlsx", ".xlsm", ".gz", ".json"):
        return True
    try:
        with path.open("rb") as file:
            file.seek(max(seen.state[0] - 4, 0))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    except OSError:  # Windows locks a file that is being written.
        return False
