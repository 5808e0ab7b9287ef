"""Files and folders as one run of readings tables."""

import contextlib
import copy
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files.frames import Frame, Given, Source, sources_of
from connectors.files.header import IdleError, NoReadingsError
from connectors.files.options import NO_OPTIONS, Context, ReadOptions
from connectors.files.series import Rivals
from connectors.files.source import naming, read_file
from connectors.files.window import Window, shown

EXPORT = re.compile(
    r"(?i)\.(?:csv|tsv|tab|txt|dat|log|jsonl?|ndjson|parquet|pq|xls[xm]?)(?:\.gz)?$|\.gz$"
)
_DATED = re.compile(  # a month alone must follow the tag's number: FT-2001-01 is a tag
    r"(?:(?:^|[ _-])20\d\d([_-]?)[01]\d\1[0-3]\d|(?:^|(?<=\d)[ _])20\d\d-[01]\d)[\dT _.-]*$"
)
COMPARED = 20  # files whose beginnings are looked at before any is read


class Files:
    """The readings in files, folders and tables in memory, as tables of bounded size, in order.

    `saved` options apply only where a file is ambiguous and `options` is silent. Each pass starts
    `account` and `units` afresh.
    """

    def __init__(
        self,
        paths: Given | Iterable[Given],
        options: ReadOptions | None = NO_OPTIONS,
        saved: ReadOptions | None = NO_OPTIONS,
    ) -> None:
        self._given = sources_of(paths)
        self._options, self._saved = options or NO_OPTIONS, saved or NO_OPTIONS
        found = [file for path in self._given for file in _within(path)]
        files = (file for file in found if isinstance(file, Path) and file not in self._given)
        self._others = {file for file in files if not EXPORT.search(file.name)}
        wanted = (one for one in found if one not in self._others)
        unique = {one.resolve() if isinstance(one, Path) else one: one for one in wanted}
        self._sources = list(unique.values())
        self.paths = [source for source in self._sources if isinstance(source, Path)]
        if not self._sources:
            where = ", ".join(map(str, self._given)) or "the list of files"
            raise ReadError(f"There is no CSV, xlsx, JSON Lines or Parquet file in {where}.")
        self._window = Window.of(Context(self._options, self._saved))
        self._is_part = False
        self.account = Account()
        self.units: dict[str, str] = {}
        # Also give what precedes --from, marked in its metadata, for the states that it leaves.
        self.with_earlier = False

    @property
    def divisible(self) -> bool:
        """Whether reading it in parts gives the same tables and account."""
        return not self._window and len(self.paths) == len(self._sources) > 1

    def part(self, paths: Sequence[Path]) -> "Files":
        """Give some of its files, which may well hold no readings."""
        part = copy.copy(self)
        part._vague = self._vague  # which takes all the files to find
        part._sources, part.paths, part._is_part = list(paths), list(paths), True
        return part

    def __iter__(self) -> Iterator[pa.Table]:
        return self._in_window() if self._window else self._whole()

    @functools.cached_property
    def _vague(self) -> frozenset[str]:
        """Find the names under which files of one column each hold different series."""
        firsts = {(path.parent, _name(path)): path for path in reversed(self.paths)}
        rivals, vague = Rivals(), set[str]()
        for path in list(firsts.values())[-COMPARED:] if len(firsts) > 1 else ():
            context = Context(self._options, self._saved, name=_name(path))
            with contextlib.suppress(ReadError, StopIteration):  # which reading it will tell
                table = next(read_file(path, context))
                if sum(column.null_count < len(table) for column in table.columns) > 2:
                    break
                vague.update(rivals.of(path, table))
        return frozenset(vague)

    def _in_window(self) -> Iterator[pa.Table]:
        kept, ends = 0, []
        for table in self._whole():
            ends += pc.min_max(table["time"].cast(pa.int64())).as_py().values()
            if self.with_earlier and len(before := self._window.before(table)):
                yield before.replace_schema_metadata({"earlier": ""})
            if len(inside := self._window.cut(table)):
                kept += len(inside)
                yield inside
        if ends and not kept:
            raise ReadError(
                f"There are no readings {self._window}."
                f" The files run from {shown(min(ends))} to {shown(max(ends))}."
            )
        self.account.assume(f"only the readings {self._window} count ({kept:,} rows)")

    def _whole(self) -> Iterator[pa.Table]:
        self.account, self.units = Account(), {}
        refusals = []
        run = Context(self._options, self._saved, units=self.units, vague=self._vague)
        rivals = Rivals()
        for path in self._sources:
            context = replace(run, account=Account(), name=_name(path, run.vague))
            try:
                with naming(path):
                    for table in read_file(path, context):
                        rivals.refuse(path, table)
                        yield table
            except NoReadingsError as error:
                # A folder may also hold notes or a tags file, and an export may be of an idle day.
                if context.account.used or (
                    path in self._given and not isinstance(error, IdleError)
                ):
                    raise
                refusals.append(error)
                context.account.assumptions = [f"no readings in {str(error).rstrip('.')}"]
            self.account.add(str(path), context.account)
        if len(refusals) == len(self._sources) and not self._is_part:
            raise refusals[0]
        for path in sorted(self._others):
            self.account.assume(f"{path} is not an export")


def _name(path: Source, vague: frozenset[str] = frozenset()) -> str:
    if isinstance(path, Frame):
        return "value"
    name, folder = _DATED.sub("", EXPORT.sub("", path.name)), path.absolute().parent.name
    return f"{folder}.{name}" if name in vague else name or folder


def exports_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ReadError(f"There is no folder {folder}.")
    return [file for file in _within(folder) if isinstance(file, Path) and EXPORT.search(file.name)]


def _within(path: Source) -> Sequence[Source]:
    if isinstance(path, Frame) or not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(re.match(r"[._]|~\$", part) for part in file.relative_to(path).parts)
    ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.as_posix()))
