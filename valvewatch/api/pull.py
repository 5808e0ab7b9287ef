"""Fetches history from a historian."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from tqdm import tqdm

from connectors.files import ReadOptions, read_tags
from connectors.files.options import Context
from connectors.files.tags import IGNORE
from connectors.files.window import Window, whole
from connectors.history import open_historian
from connectors.history.historian import BUSY, Historian
from connectors.history.pull import chunks_of, count_readings, fetch
from pipeline.clock import DAY, MINUTE
from pipeline.errors import InputError
from pipeline.roles import GIVEN_ROLES, WITNESS, server_name
from pipeline.store.database import Store
from pipeline.store.models import list_valves
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, TableFile
from valvewatch.times import Duration, microseconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PulledTag:
    tag: str
    readings: int  # in the folder, for the time that was asked for
    note: str | None = None  # why there are none, or not all
    failed: bool = False  # the server could not give all that it has


def pull(
    source: Location,
    out: Location,
    *,
    start: str | datetime,
    end: str | datetime = "now",
    tags: TableFile | None = None,
    tag: str | Sequence[str] = (),
    store: Location = DEFAULT_STORE,
    query: Location | None = None,
    chunk: Duration = "1d",
    busy: float = BUSY,
    reading: ReadOptions | None = None,
) -> list[PulledTag]:
    """Copy the readings from `start` until `end` into the folder `out`, as Parquet.

    The tags are those of the tags file and those named by `tag` or, with neither, those of the
    store. What an earlier call has fetched is kept, and only its holes are asked for again.

    >>> import sqlite3, tempfile
    >>> folder = Path(tempfile.mkdtemp())
    >>> _ = sqlite3.connect(folder / "plant.db").executescript(
    ...     "CREATE TABLE log AS SELECT '2025-03-04 09:00:00' time, 'FT101' tag, 118.2 value"
    ... )
    >>> select = "SELECT * FROM log WHERE time >= :start AND time < :end"
    >>> pull(f"sqlite:///{folder}/plant.db", folder / "history", tag="FT101", query=select,
    ...      start="2025-03-01", end="2025-03-08")
    [PulledTag(tag='FT101', readings=1, note=None, failed=False)]
    """
    options, saved = reading or ReadOptions(), ReadOptions()
    names = {tag} if isinstance(tag, str) else set(tag)
    if tags is not None:
        rows = (row for row in read_tags(tags, GIVEN_ROLES, options) if row["role"] != IGNORE)
        names |= {server_name(row["valve"], row["role"], row["tag"]) for row in rows}
    elif not names:
        names, saved = _tags_in_store(store)
    span = _span(Context(replace(options, start=start, end=end), saved), microseconds(chunk))
    if not 0 < busy <= 1:
        raise InputError("--busy is a share of the time, above 0 and at most 1")
    statement, counts, rejects = inputs.query_text(query), Counter[str](), Counter[str]()
    with open_historian(str(source), statement, whole(options), saved) as historian:
        historian.busy = busy
        origin = repr((historian.name, statement, inputs.merged(options, saved)))
        chunks = chunks_of(Path(out), origin, names, historian.tags_at_once, span)
        left = [one for one in chunks if not one.saved()]
        log.info("Fetching %d of %d chunks from %s.", len(left), len(chunks), historian.name)
        done = dict.fromkeys(filter(None, (one.saved() for one in chunks)))  # but for their holes
        for one in tqdm([*left, *done], "Fetching", unit=" chunks", disable=None, leave=False):
            rejects += fetch(historian, one)
    for one in chunks:
        counts += count_readings(one)
    if rejects:
        log.warning(
            "Rows set aside: %s.", ", ".join(f"{why} ({n:,})" for why, n in rejects.items())
        )
    return _report(names, counts, historian)


def _tags_in_store(store: Location) -> tuple[set[str], ReadOptions]:
    if "://" not in str(store) and not Path(store).exists():
        raise InputError(f"name the tags with --tags or --tag: there is no store at {store}")
    with Store(store) as opened:
        with opened.reading() as connection:
            uses = [use for valve in list_valves(connection).values() for use in valve.tags]
        if not uses:
            raise InputError("name the tags with --tags or --tag: the store has none")
        own = {server_name(u.valve, u.role, u.tag) for u in uses if u.role != WITNESS}
        others = {u.tag for u in uses if u.role == WITNESS and own.isdisjoint(u.aliases)}
        return own | others, inputs.saved_options(opened)


def _span(context: Context, step: int) -> range:
    if not MINUTE <= step <= DAY:
        raise InputError("--chunk is from 1min to 1d")
    window = Window.of(context)
    now = Window.of(Context(ReadOptions(end="now"))).end
    assert window.start is not None and window.end is not None and now is not None
    if window.start >= now:
        raise InputError("--from is in the future")
    return range(window.start, min(window.end, now), step)  # or the future would count as fetched


def _report(names: Collection[str], counts: Counter[str], source: Historian) -> list[PulledTag]:
    notes = {name: source.missing.get(name, "no readings") for name in names if not counts[name]}
    notes |= source.broken
    return [
        PulledTag(name, counts[name], notes.get(name), name in source.broken)
        for name in sorted(names)
    ]
