"""A folder of exports as a historian: each file is read once, and can then be asked by time."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from connectors.errors import ReadError
from connectors.files import Files, ReadOptions
from connectors.files.window import whole
from connectors.history.historian import Historian
from connectors.history.timeline import Timeline
from connectors.streams.source import Batch

log = logging.getLogger(__name__)


class FolderHistorian(Historian):
    tags_at_once, is_shared = None, False

    def __init__(self, path: Path, options: ReadOptions, saved: ReadOptions) -> None:
        super().__init__()
        if not path.is_dir():
            raise ReadError(f"There is no folder {path}.")
        self.name = str(path.absolute())
        self._unread = [Files(path, whole(options), saved)]
        self._timeline = Timeline()

    def close(self) -> None:
        self._timeline.close()

    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        while self._unread:
            self._timeline.add(files := self._unread.pop())
            for line in files.account.lines():
                log.info("%s", line)
        for table in self._timeline.between(start, end):
            yield Batch([table])
