"""JSON Lines, from a file or a stream, to readings tables. A malformed line is only counted."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files.cells import Cells
from connectors.files.fields import Section
from connectors.files.header import Header, NoReadingsError
from connectors.files.json.objects import Parser, column_section, row_sections
from connectors.files.options import NO_OPTIONS, Context, ReadOptions
from connectors.files.readings import NO_TIME_REASON, Reader
from connectors.files.units import UnitError

SHAPES = 256  # sets of keys whose shape is remembered


class JsonLines:
    """Turns chunks of whole JSON lines into readings tables, and never refuses one."""

    def __init__(
        self,
        options: ReadOptions = NO_OPTIONS,
        saved: ReadOptions = NO_OPTIONS,
        account: Account | None = None,
    ) -> None:
        self.account = Account() if account is None else account
        context = Context(options, saved, self.account, live=True)
        self._readers, self._parser = Readers(context), Parser(context)

    def read(self, chunk: bytes) -> list[pa.Table]:
        return self._tables(self._parser.sections(chunk.removeprefix(b"\xef\xbb\xbf"), 1))

    def read_rows(self, rows: Sequence[Mapping[str, Any]]) -> list[pa.Table]:
        """Do the same for flat objects that are already decoded."""
        return self._tables(row_sections(enumerate(rows, 1), self.account))

    def read_columns(self, columns: Mapping[str, Sequence[Any]], rows: int) -> list[pa.Table]:
        """Do the same for rows that all have the same keys."""
        return self._tables([column_section(columns, np.arange(1, rows + 1))] if rows else [])

    def _tables(self, sections: Iterable[Section]) -> list[pa.Table]:
        return [table for header, batch in sections for table in self._sparing(header, batch)]

    def _sparing(self, header: Header, batch: Cells) -> list[pa.Table]:
        """Read a batch but for the lines at which a file would be refused."""
        try:
            return self._readers.read(header, batch)
        except ReadError as error:
            if len(batch) > 1:
                half = len(batch) // 2
                return self._sparing(header, batch[:half]) + self._sparing(header, batch[half:])
            option = re.search(r"--[a-z-]+", str(error))
            other = "unit changed" if isinstance(error, UnitError) else "ambiguous"
            self.account.skip(f"needs {option[0]}" if option else other)
            return []


class Readers:
    """A reader for each set of keys that the lines have."""

    def __init__(self, context: Context, again: Callable[[], Iterable[Section]] = tuple) -> None:
        # What --fields names has been found already, and has the usual keys by now.
        self._context = replace(context, options=replace(context.options, fields=None))
        self._again = again
        self._readers: dict[tuple[str, ...], Reader] = {}

    def read(self, header: Header, batch: Cells) -> list[pa.Table]:
        keys = tuple(header.names)
        if keys not in self._readers:
            if len(self._readers) >= SHAPES:
                del self._readers[next(iter(self._readers))]
            try:
                self._readers[keys] = Reader(header, batch, self._context, self._again)
            except NoReadingsError:
                self._context.account.skip(NO_TIME_REASON, len(batch))
                return []
        return self._readers[keys].read(batch)
