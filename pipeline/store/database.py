"""Opens the store, brings its format up to date, and runs transactions on it."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from pipeline.errors import InputError, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT = 15  # seconds
WRITER_LOCK = 0x76616C7665  # an advisory lock of PostgreSQL
SERIAL = sql.BigInteger().with_variant(sql.Integer, "sqlite")
metadata = sql.MetaData()
Item = TypeVar("Item")


class Store:
    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        try:
            url = _url(str(location), create)
            self._sqlite = url.get_backend_name() == "sqlite"
            self.folder = Path(url.database or "").parent if self._sqlite else None
            self.name = str(self.folder or url.set(query={}).render_as_string(hide_password=True))
            arguments = {"timeout": LOCK_WAIT} if self._sqlite else {}
            self._engine = sql.create_engine(
                url, connect_args=arguments, hide_parameters=True, pool_pre_ping=not self._sqlite
            )
        except (sql.exc.ArgumentError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError("--store is neither a folder nor a database URL") from None
        except ImportError as error:
            raise StoreError(
                f"this store needs {error.name}: pip install 'valvewatch[postgres]'"
            ) from None
        if self._sqlite:
            sql.event.listen(self._engine, "connect", _prepare_sqlite)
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
        if self.folder:
            with self._errors(), self._lock_file(lock, "rwc") as file:
                file.execute("PRAGMA journal_mode = OFF")
                file.execute("BEGIN EXCLUSIVE")
                yield
            self.discard(lock)
        else:
            with self._errors(), self._engine.connect() as connection:
                try:
                    connection.execute(sql.select(sql.func.pg_advisory_lock(lock)))
                    connection.commit()
                    yield
                finally:
                    connection.invalidate()

    def is_held(self, connection: sql.Connection, lock: int) -> bool:
        if not self._sqlite:
            return not connection.scalar(sql.func.pg_try_advisory_xact_lock_shared(lock).select())
        try:
            with self._lock_file(lock, "ro") as file:
                file.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def discard(self, lock: int) -> None:
        """Remove what a lock that is no longer held has left behind."""
        if self.folder:
            with suppress(OSError):
                (self.folder / f"{lock:x}.lock").unlink()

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
        except (sql.exc.DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(f"cannot use the store {self.name}: {cause}") from error

    def _lock_file(self, lock: int, mode: str) -> closing[sqlite3.Connection]:
        # An empty database, because SQLite locks a file alike on every system.
        address = Path(self.folder or "", f"{lock:x}.lock").resolve().as_uri()
        return closing(
            sqlite3.connect(f"{address}?mode={mode}", 0, uri=True, check_same_thread=False)
        )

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
            raise InputError(f"the store {self.name} was written by a newer valvewatch")
        from alembic import command, config  # slow to import, and seldom needed

        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")


def upsert(connection: sql.Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, overwriting the given columns of those whose key is already there."""
    if rows:
        insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
        changes = {name: insert.excluded[name] for name in rows[0] if name not in table.primary_key}
        keys = list(table.primary_key)
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


def chunks(items: Collection[Item]) -> Iterator[list[Item]]:
    """Cut values into lists that fit one `IN (...)`."""
    listed = list(items)
    return (listed[start : start + 200] for start in range(0, len(listed), 200))


def _url(location: str, create: bool) -> sql.URL:
    if "://" in location:
        return _database_url(sql.make_url(location))
    file = Path(location, "valvewatch.db")
    if file.parent.is_file():
        raise InputError(f"--store {location} is a file, not a folder")
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif not file.exists():
        raise InputError(f"there is no store at {location}: run `valvewatch fit` first")
    return sql.URL.create("sqlite", database=str(file))


def _database_url(url: sql.URL) -> sql.URL:
    if url.get_backend_name() == "sqlite":
        return url
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("--store is a folder, or a URL that starts with postgresql://")
    if "@" in f"{url.host}{url.database}":  # the rest of a password, which errors would show
        raise InputError("write an @ in the store's password as %40, or set PGPASSWORD instead")
    # By default a server that has vanished is waited for, for minutes or hours.
    patience = {"connect_timeout": "15", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
    return url.set(drivername="postgresql+psycopg", query={**patience, **url.query})


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions too late
    connection.execute("PRAGMA journal_mode = WAL")  # readers go on while a monitor writes
