"""Opens the store, brings its format up to date, and runs transactions on it."""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import portalocker
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from pipeline.errors import InputError, StoreError
from pipeline.store.location import NOT_A_STORE, sqlite_uri, url_of

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT = 15  # seconds
WRITER_LOCK = 0x76616C7665  # an advisory lock of PostgreSQL
SERIAL = sql.BigInteger().with_variant(sql.Integer, "sqlite")
metadata = sql.MetaData()
Item = TypeVar("Item")


class Store:
    def __init__(self, location: str | Path, *, create: bool = False, cache: int = 2) -> None:
        """`cache` is the megabytes of a SQLite store that each connection keeps in memory."""
        url = url_of(str(location), create)
        self._sqlite, file = url.get_backend_name() == "sqlite", Path(url.database or "")
        self.folder = file.parent if self._sqlite else None
        self.name = str(self.folder or url.set(query={}).render_as_string(hide_password=True))
        self._read_only = self._sqlite and _is_read_only(file)
        options: dict[str, Any] = {"pool_pre_ping": True}
        if self._read_only:
            options = {"creator": partial(_connect_read_only, file), "poolclass": sql.NullPool}
        elif self._sqlite:
            options = {"connect_args": {"timeout": LOCK_WAIT}}
        try:
            self._engine = sql.create_engine(url, hide_parameters=True, **options)
        except (sql.exc.ArgumentError, ValueError):
            raise InputError(NOT_A_STORE) from None
        except ImportError as error:
            raise StoreError(f"this store needs {error.name}: pip install '.[postgres]'") from None
        if self._sqlite and not self._read_only:
            sql.event.listen(self._engine, "connect", partial(_prepare_sqlite, cache))
        self._migrate(create)

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        """A transaction that sees one moment of the store and holds up no writer."""
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._transaction("BEGIN" if self._sqlite else snapshot) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction that happens whole or not at all, and beside no other writer's."""
        self._refuse_if_read_only()
        turn = (
            f"SET LOCAL lock_timeout = '{LOCK_WAIT}s';"
            # A writer that hangs must not keep the others out for ever.
            "SET LOCAL idle_in_transaction_session_timeout = '60s';"
            f"SELECT pg_advisory_xact_lock({WRITER_LOCK})"
        )
        with self._transaction("BEGIN IMMEDIATE" if self._sqlite else turn) as connection:
            yield connection

    @contextmanager
    def holding(self, lock: int) -> Iterator[None]:
        """Hold a lock that nobody else wants, and that ends with this process however it dies."""
        self._refuse_if_read_only()
        if self.folder:
            try:
                # Another process may be looking at it just now.
                with self._errors(), portalocker.Lock(self._lock_file(lock), timeout=LOCK_WAIT):
                    yield
            finally:
                with suppress(OSError):
                    self._lock_file(lock).unlink()
        else:
            with self._errors(), self._engine.connect() as connection:
                try:
                    connection.execute(sql.select(sql.func.pg_advisory_lock(lock)))
                    connection.commit()
                    yield
                finally:
                    with suppress(sql.exc.SQLAlchemyError):  # closing frees it too, but later
                        connection.execute(sql.select(sql.func.pg_advisory_unlock(lock)))
                    connection.invalidate()

    def is_held(self, connection: sql.Connection, lock: int) -> bool:
        if not self._sqlite:
            return not connection.scalar(sql.func.pg_try_advisory_xact_lock_shared(lock).select())
        # A shared lock needs no leave to write, and two that look do not see each other.
        try:
            with self._lock_file(lock).open("rb") as file:
                portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
                portalocker.unlock(file)
        except (OSError, portalocker.LockException) as error:
            return isinstance(error, portalocker.AlreadyLocked)
        return False

    def discard_locks(self, connection: sql.Connection, abandoned: Collection[int]) -> None:
        """Remove the lock files of killed processes: the `abandoned`, and any others with age."""
        for file in self.folder.glob("*.lock") if self.folder else ():
            with suppress(OSError, ValueError):
                lock = int(file.stem, 16)
                # A new file may be about to be locked.
                old = lock in abandoned or file.stat().st_mtime < time.time() - LOCK_WAIT
                if old and not self.is_held(connection, lock):
                    file.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        with self._errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.DBAPIError, sqlite3.Error, portalocker.LockException) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(f"cannot use the store {self.name}: {cause}") from error

    def _refuse_if_read_only(self) -> None:
        if self._read_only:
            raise StoreError(f"the store {self.name} is read-only")

    def _lock_file(self, lock: int) -> Path:
        return Path(self.folder or "", f"{lock:x}.lock")

    def _migrate(self, create: bool) -> None:
        revisions = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("*.py"))
        with self.reading() as connection:
            exists = sql.inspect(connection).has_table("alembic_version")
            query = sql.text("SELECT version_num FROM alembic_version")
            revision = connection.scalar(query) if exists else None
        if revision == revisions[-1]:
            return
        if revision is None and not create:
            raise InputError(f"there is no store at {self.name}: run `valvewatch fit` first")
        if revision not in (None, *revisions):
            raise InputError(
                f"the store {self.name} was written by a newer valvewatch, in format {revision}; "
                f"this one reads up to {revisions[-1]}. Upgrade valvewatch"
            )
        if self._read_only:
            raise StoreError(
                f"the store {self.name} is read-only, and in the older format {revision}. "
                "Open it once with leave to write, or open a copy of it"
            )
        from alembic import command, config  # slow to import, and seldom needed

        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except (LookupError, TypeError, ValueError) as error:
                raise StoreError(
                    f"the store {self.name} holds something that cannot be converted ({error!r}). "
                    "It is unchanged, and the version that wrote it can still open it"
                ) from error


def upsert(connection: sql.Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, overwriting the given columns of those whose key is already there."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, tuple(rows[0])), rows)


def upsert_whole(connection: sql.Connection, table: sql.Table, rows: list[tuple[Any, ...]]) -> None:
    """The same in a fifth of the time, for rows of every column that hold only numbers and text."""
    if rows:
        driver: Any = type(connection.dialect)
        connection.exec_driver_sql(_whole_upsert(driver, table), rows)


def plain_rows(connection: sql.Connection, query: sql.Executable) -> list[tuple[Any, ...]]:
    """Give rows of text and numbers as the driver has them, which spares an object for each."""
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())


@cache
def _whole_upsert(driver: Any, table: sql.Table) -> str:
    dialect = driver(paramstyle="qmark" if driver.name == "sqlite" else "format")
    return str(_upsert(driver.name, table, tuple(table.c.keys())).compile(dialect=dialect))


@cache  # building a statement takes longer than running it
def _upsert(dialect: str, table: sql.Table, columns: tuple[str, ...]) -> sql.Insert:
    insert = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    changes = {name: insert.excluded[name] for name in columns if name not in table.primary_key}
    statement: sql.Insert = insert.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=changes
    )
    return statement


def chunks(items: Collection[Item]) -> Iterator[list[Item]]:
    """Cut values into lists that fit one `IN (...)`."""
    listed = list(items)
    return (listed[start : start + 200] for start in range(0, len(listed), 200))


def _is_read_only(file: Path) -> bool:
    return file.exists() and not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK))


def connect_to_read(file: Path) -> sqlite3.Connection:
    """Open a store's file as it is, without migrating it."""
    return (
        _connect_read_only(file)
        if _is_read_only(file)
        else sqlite3.connect(file, timeout=LOCK_WAIT)
    )


def _connect_read_only(file: Path) -> sqlite3.Connection:
    # A reader must make the files of the write-ahead log, unless a writer has. Where none has,
    # nobody is writing, and the database is whole without them.
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    address = f"{sqlite_uri(file.resolve())}?{mode}"
    return sqlite3.connect(address, timeout=LOCK_WAIT, isolation_level=None, uri=True)


def _prepare_sqlite(cache: int, connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions too late
    connection.execute(f"PRAGMA cache_size = -{1000 * cache}")
    connection.execute("PRAGMA page_size = 16384")  # of a new store; halves a checkpoint's cost
    connection.execute("PRAGMA journal_mode = WAL")  # readers go on while a monitor writes
