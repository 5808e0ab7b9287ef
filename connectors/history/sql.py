"""History from any SQL database, by the user's own query."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from connectors.errors import FeedError, LoginError, ReadError, installing
from connectors.files import JsonLines, ReadOptions
from connectors.files.fields import renamed
from connectors.files.options import zone_named
from connectors.files.window import Window, as_microseconds
from connectors.files.zones import DAY, HOUR, QUARTER, SECOND, as_datetime
from connectors.history.historian import Historian, lacking
from connectors.history.query import Query
from connectors.outputs.long import long_form
from connectors.streams.source import Batch

PAGE_ROWS = 50_000
FETCHED = 250  # rows at once, which are gone before they can set off Python's garbage collector
PASSWORD = "VALVEWATCH_SQL_PASSWORD"
TWICE = "local time that comes twice"
_MINDS_CASE = ("postgresql", "sqlite", "oracle")
_REFUSED_LOGIN = re.compile(  # as PostgreSQL, SQL Server, MySQL and Oracle say it
    r"authentication failed|Login failed for user|Access denied for user|ORA-01017"
)


class SqlHistorian(Historian):
    def __init__(
        self, url: str, query: str | None, options: ReadOptions, saved: ReadOptions
    ) -> None:
        super().__init__()
        address = _address(url)
        self.name = address.set(query={}, password=None, username=None).render_as_string()
        self._query = Query.checked(query)
        self._parameters = self._query.parameters()
        self._spelled_right: set[str] = set()  # tags that the database has, letter for letter
        self._has_zones = False  # whether its times have, so that none comes twice
        self._options, self._saved = options, saved
        self._zone = zone_named(options.timezone or saved.timezone or "UTC") or UTC
        if not self._parameters & {"tag", "tags"}:
            self.tags_at_once = None
        try:
            self._engine = sql.create_engine(address, pool_pre_ping=True, hide_parameters=True)
        except sql.exc.ArgumentError:
            raise ReadError(
                f"{address.drivername}:// is no source, or its dialect is missing"
            ) from None
        except ImportError as error:
            advice = installing("postgres") if error.name == "psycopg" else "install it"
            raise FeedError(f"{self.name} needs the driver {error.name}: {advice}") from None
        self._dialect = self._engine.dialect.name

    def close(self) -> None:
        self._engine.dispose()

    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        size = 1 if "tag" in self._parameters else self.tags_at_once or len(tags)
        for first in range(0, len(tags), size):
            try:
                yield from self._in_any_case(tags[first : first + size], start, end)
            except sql.exc.SQLAlchemyError as error:
                cause = " ".join(str(getattr(error, "orig", None) or error).split())
                if _REFUSED_LOGIN.search(cause):
                    raise LoginError(f"{self.name}: {cause}. Check {PASSWORD}.") from None
                # A mistake in the query is not mended by trying again.
                wrong = isinstance(error, sql.exc.ProgrammingError | sql.exc.DataError)
                wrong |= (
                    getattr(getattr(error, "orig", None), "sqlite_errorname", "") == "SQLITE_ERROR"
                )
                raise (ReadError if wrong else FeedError)(f"{self.name}: {cause}") from None

    def _in_any_case(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        """Ask first as the tags are spelled, which lets the database use its index."""
        unfound = set(tags) - self._spelled_right
        for batch in self._placed(self._query, tags, start, end):
            for table in batch.tables if unfound else ():
                unfound = lacking(unfound, long_form(table))
            yield batch
        self._spelled_right |= set(tags) - unfound
        folded = self._query.in_lower_case()
        if unfound and self._dialect in _MINDS_CASE and folded != self._query:
            yield from self._placed(folded, sorted(map(str.lower, unfound)), start, end)

    def _placed(self, query: Query, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        """Only the order of writing tells the two passes of an hour that comes twice."""
        values = self._bounds(start, end) | {"tags": list(tags), "tag": tags[0]}
        values = {name: values[name] for name in self._parameters}
        if not (folds := self._folds(start, end) if "start" in values else []):
            yield from self._run(query, values)
            return
        batch = Batch.join(list(self._run(query.as_written(), values)))
        batch.tables = list(map(long_form, batch.tables))
        for first, second in folds:
            passes = [sum(len(one.cut(table)) for table in batch.tables) for one in (first, second)]
            if any(passes) and not all(passes) and not self._has_zones:
                both, asked = Window(first.start, second.end), Window(start, end)
                lost = sum(len(asked.cut(both.cut(table))) for table in batch.tables)
                batch.rejects += Counter({TWICE: lost})
                around = Window(None, first.start), Window(second.end, None)
                batch.tables = [side.cut(table) for table in batch.tables for side in around]
        yield batch

    def _folds(self, start: int, end: int) -> list[tuple[Window, Window]]:
        """Give both passes of each hour that has come twice in this time."""
        folds, last = [], min(end + HOUR, as_microseconds(datetime.now(UTC)))
        for day in range((start - HOUR) // QUARTER * QUARTER, last, DAY):
            if self._offset(day) > self._offset(day + DAY):
                for time in range(day + QUARTER, min(day + DAY + 1, last), QUARTER):
                    if (back := self._offset(time - QUARTER) - self._offset(time)) > 0:
                        folds.append((Window(time - back, time), Window(time, time + back)))
        return folds

    def _offset(self, time: int) -> int:
        return (self._local(time).utcoffset() or timedelta()) // timedelta(microseconds=1)

    def _run(self, query: Query, values: dict[str, Any]) -> Iterator[Batch]:
        with self._engine.connect() as connection:  # which ends by rolling back
            self._prepare(connection)
            result = connection.execute(
                query.statement(), values, execution_options={"stream_results": True}
            )
            columns = renamed(list(result.keys()), self._options.fields)
            one_tag = {"tag": values["tag"]} if "tag" in values and "tag" not in columns else {}
            reader = JsonLines(self._options, self._saved)  # anew: queries overlap in time
            while True:
                page, rows = _page_of(result)
                self._has_zones |= any(getattr(one[0], "tzinfo", 0) for one in page if one)
                cells = dict(zip(columns, page, strict=True))
                cells |= {name: [tag] * rows for name, tag in one_tag.items()}
                tables, account = reader.read_columns(cells, rows), reader.account
                rejects, account.set_aside = Counter(account.set_aside), {}
                yield Batch(tables, rejects)
                if rows < PAGE_ROWS:
                    return

    def _prepare(self, connection: sql.Connection) -> None:
        """Forbid writing, where the database can, and have it compare times in the user's zone."""
        if self._dialect == "sqlite":
            connection.exec_driver_sql("PRAGMA query_only = ON")
        elif self._dialect in ("postgresql", "mysql", "mariadb", "oracle"):
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        if self._dialect == "postgresql":
            offset = self._zone.utcoffset(None)  # A bare number is hours east of Greenwich.
            zone = str(offset / timedelta(hours=1) if offset else self._zone)
            connection.execute(sql.select(sql.func.set_config("TimeZone", zone, True)))

    def _bounds(self, start: int, end: int) -> dict[str, Any]:
        """Round outwards: to whole seconds, and to all of an hour that comes twice.

        It starts a second early, as some historians date each tag's previous value at the start.
        """
        seconds = {"start": start // SECOND - 1, "end": -(-end // SECOND)}
        bounds: dict[str, Any] = {f"{name}_s": second for name, second in seconds.items()}
        bounds |= {f"{name}_ms": 1000 * second for name, second in seconds.items()}
        for (name, second), outwards in zip(seconds.items(), (-3 * HOUR, 3 * HOUR), strict=True):
            before, after = (self._local(second * SECOND + h) for h in (-HOUR, HOUR))
            margin = outwards if before.utcoffset() != after.utcoffset() else 0
            bounds[name] = self._local(second * SECOND + margin).replace(tzinfo=None)
        if self._dialect == "sqlite":  # It compares text, in which a space comes before a T.
            bounds |= {"start": bounds["start"].isoformat(" "), "end": bounds["end"].isoformat("T")}
        return bounds

    def _local(self, time: int) -> datetime:
        return as_datetime(time).astimezone(self._zone)


def _page_of(result: sql.CursorResult[Any]) -> tuple[list[list[Any]], int]:
    """Give the columns of the next rows, and their length."""
    columns: list[list[Any]] = [[] for _ in result.keys()]  # noqa: SIM118
    while (left := PAGE_ROWS - len(columns[0])) and (rows := result.fetchmany(min(left, FETCHED))):
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
            column += cells
    return columns, len(columns[0])


def _address(url: str) -> sql.URL:
    try:
        address = sql.make_url(url)
    except (sql.exc.ArgumentError, ValueError):
        raise ReadError("A database's URL has the form postgresql://user@host:port/name") from None
    if address.password or re.search(r"(?i)(?:password|pwd)(?:=|%3d)", url):
        raise ReadError(f"Put the password in {PASSWORD}, not in the address.")
    if address.get_backend_name() == "sqlite":
        if not Path(address.database or "").is_file():
            raise ReadError(f"There is no SQLite database {address.database or 'in the address'}.")
        return address
    if address.drivername in ("postgres", "postgresql"):
        address = address.set(drivername="postgresql+psycopg")
    password, odbc = os.environ.get(PASSWORD) or None, address.query.get("odbc_connect")
    if password and isinstance(odbc, str):  # which is all that the driver is then given
        quoted = "{" + password.replace("}", "}}") + "}"
        return address.update_query_dict({"odbc_connect": f"{odbc.rstrip('; ')};PWD={quoted}"})
    return address.set(password=password)
