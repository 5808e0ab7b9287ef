"""Readings from a pipe, as JSON Lines or as CSV with a header."""

import contextlib
import os
import sys
import threading

from connectors.streams.backlog import Backlog
from connectors.streams.source import Batch, Source
from connectors.streams.text import MAX_LINE, TextReader

READ_SIZE = 1 << 20
# Times the usual backlog. Behind a fast pipe, a batch then has several rows of each valve of a
# large fleet, whose name is looked up and whose state is fetched once for them all.
DEPTH = 4


class PipeSource(Source):
    name = "stdin"

    def __init__(self, descriptor: int, reader: TextReader) -> None:
        self._descriptor = descriptor
        self._reader = reader
        self._lines: Backlog[bytes | None] = Backlog()  # None stands for an overlong one.
        self._backlog: Backlog[Batch] = Backlog(DEPTH)
        # A thread, as Windows cannot wait on a pipe with a timeout. It reads the bare descriptor:
        # blocked inside sys.stdin it would hold a lock that Python needs in order to exit.
        self._thread = threading.Thread(target=self._read, name="stdin", daemon=True)
        # Another parses, on a second core while the caller scores.
        self._parser = threading.Thread(target=self._parse, name="parser", daemon=True)
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # Fewer reads, each of which waits for the GIL.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_SIZE)

    def poll(self, timeout: float) -> Batch | None:
        # Started late, because on Windows a blocked read stalls the loading of some libraries.
        if self._thread.ident is None:
            self._thread.start()
            self._parser.start()
        parts = self._backlog.take(timeout)
        return None if parts is None else Batch.join(parts)

    def close(self) -> None:
        self._lines.end()
        self._backlog.end()
        if self._parser.ident is not None:
            self._parser.join()

    def _parse(self) -> None:
        try:
            while (chunks := self._lines.take(60)) is not None:
                batch = self._reader.read(b"".join(filter(None, chunks)))
                if overlong := chunks.count(None):
                    batch.rejects["line too long"] += overlong
                self._backlog.put(batch, sum(table.nbytes for table in batch.tables) + 1000)
        except Exception as error:
            self._backlog.end(error)
        self._backlog.end()

    def _read(self) -> None:
        started, length = bytearray(), 0  # The line that has not ended yet.
        try:
            while not self._lines.ended:
                data = os.read(self._descriptor, READ_SIZE)
                first, last = data.find(b"\n"), data.rfind(b"\n")
                if data and first < 0:
                    length += len(data)
                    if length <= MAX_LINE:
                        started += data
                    continue
                if length + max(first, 0) > MAX_LINE:
                    self._lines.put(None, 1)
                    lines = data[first + 1 : last + 1]
                else:
                    lines = b"".join((started, memoryview(data)[: last + 1]))
                if lines:
                    self._lines.put(lines, len(lines))
                if not data:
                    break
                started = bytearray(data[last + 1 :])
                length = len(started)
        except OSError as error:
            self._lines.end(error)
        self._lines.end()
