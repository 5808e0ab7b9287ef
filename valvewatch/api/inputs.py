"""Reads what the jobs share: readings, the tags file, periods and a store's reading options."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from connectors.files import Files, ReadOptions, check_tags, read_periods, read_tags
from connectors.files.frames import Given, source_of, sources_of
from connectors.files.options import Context
from connectors.files.tags import IGNORE
from connectors.files.text import whole_text
from pipeline.clock import FOREVER, as_time
from pipeline.errors import InputError, no_such_valve
from pipeline.method.signals.routing import Router, ValueTable, columns_of, refuse_twins
from pipeline.roles import GIVEN_ROLES, TagUse, implied_uses
from pipeline.store.database import Store
from pipeline.store.settings import load_setting
from pipeline.text import some

Location = str | Path
TableFile = Given  # a file, or a pandas or Arrow table in its place
Paths = TableFile | Sequence[TableFile]
DEFAULT_STORE = "valvewatch-store"
log = logging.getLogger(__name__)


def saved_options(store: Store) -> ReadOptions:
    with store.reading() as connection:
        return ReadOptions(**load_setting(connection, "reading") or {})


def located(files: Paths, cluster: str | None) -> Paths:
    """Name the files in full for a cluster, whose workers have other working folders."""
    if cluster is None:
        return files
    return [one.absolute() if isinstance(one, Path) else one for one in sources_of(files)]


def merged(options: ReadOptions, saved: ReadOptions) -> ReadOptions:
    """The options to remember: --from and --until hold for one run only."""
    given = {name: value for name, value in asdict(options).items() if value}
    return replace(saved, **given | {"start": None, "end": None})


@dataclass(frozen=True)
class Shown:
    """Files that show a progress bar on a terminal each time they are read."""

    files: Files
    title: str

    def __iter__(self) -> Iterator[pa.Table]:
        with tqdm(desc=self.title, unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
            for table in self.files:
                yield table
                bar.update(len(table))


def output_path(name: Location, *endings: str) -> Path:
    """Refuse a bad name now, rather than after a long run or by overwriting the readings."""
    path = Path(name)
    if path.suffix.lower() not in endings:
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(endings)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    return path


def report_path(report: Location) -> Path:
    return output_path(report, ".html", ".htm")


def log_account(files: Files) -> None:
    for line in files.account.lines():
        log.info("%s", line)


def ignored_tags(tags: TableFile | None, options: ReadOptions) -> list[str]:
    rows = [] if tags is None else read_tags(tags, GIVEN_ROLES, options)
    return [row["tag"] for row in rows if row["role"] == IGNORE]


def tag_uses(
    files: Files,
    tags: TableFile | None,
    options: ReadOptions,
    observe: Callable[[ValueTable], None] | None = None,
) -> list[TagUse]:
    """Take the uses from the tags file or, without one, from the names of the columns.

    `observe` is shown the readings as they pass.
    """
    tags = None if tags is None else source_of(tags)
    listed = read_tags(tags, GIVEN_ROLES, options) if tags else []
    rows = [row for row in listed if row["role"] != IGNORE]
    if listed and not rows:
        raise InputError(f"{tags} only ignores tags; it must also give each valve's")
    columns = columns_of(Shown(files, "Reading"), observe)
    if not columns:
        raise InputError("there are no readings: " + " ".join(files.account.lines()))
    uses = [_use(row) for row in rows] if tags else implied_uses(columns)
    router, given = Router(uses), set(columns)
    refuse_twins((use.tag for use in uses if (None, use.tag) in given), "tags")
    found = {channel for column in columns for channel in router.channels(*column)}
    absent = [row for channel, row in enumerate(rows) if channel not in found]
    problems = check_tags(absent, {name for _, name in columns})
    if not found:
        raise InputError(
            "\n".join([f"the readings have none of the tags in {tags}", *problems[:5]])
        )
    names = {f"{valve}.{name}" if valve else name for valve, name in columns}
    folded = set(map(str.casefold, names))
    unmet = (row for row in listed if row["role"] == IGNORE and row["tag"].casefold() not in folded)
    for problem in problems + check_tags(unmet, names):
        log.warning("%s", problem)
    return [replace(use, unit=use.unit or files.units.get(use.tag)) for use in uses]


def periods_by_valve(
    path: TableFile, valves: Collection[str], options: ReadOptions, saved: ReadOptions
) -> dict[str, list[dict[str, Any]]]:
    """Read a truth or exclusion file, with times as numbers. The valve `*` is every valve."""
    path = source_of(path)
    names = {valve.casefold(): [valve] for valve in valves} | {"*": list(valves)}
    periods: dict[str, list[dict[str, Any]]] = {valve: [] for valve in valves}
    for row in read_periods(path, options, saved):
        if row["valve"].casefold() not in names:
            raise InputError(f"{path}, line {row['line']}: {no_such_valve(row['valve'], valves)}")
        span = {
            "start": as_time(row["start"]),
            "end": as_time(row["end"]) if row["end"] else FOREVER,
        }
        for valve in names[row["valve"].casefold()]:
            periods[valve].append(row | span)
    return periods


def query_text(query: Location | None) -> str | None:
    """Take a query as it is, unless it names a file."""
    if query is None or (isinstance(query, str) and re.search(r"(?i)\bselect\s|:start", query)):
        return query
    if not Path(query).is_file():
        raise InputError(f"--query is neither a SELECT nor a file: {query}")
    return whole_text(Path(query), Context(), 1 << 20).decode()


def log_unknown(unknown: Iterable[tuple[str, int]]) -> None:
    if listed := [f"{name!r} ({rows:,})" for name, rows in unknown]:
        log.warning("Rows of unknown valves or tags: %s.", some(listed))


def _use(row: dict[str, Any]) -> TagUse:
    return TagUse(**{name: value for name, value in row.items() if name != "line"})
