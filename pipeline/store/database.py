"""Opens the store, brings its format up to date, and runs transactions on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from pipeline.errors import InputError, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT = 15  # seconds
metadata = sql.MetaData()


class Store:
    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        try:
            url = _url(str(location), create)
            self._sqlite = url.get_backend_name() == "sqlite"
            self.folder = Path(url.database or "").parent if self._sqlite else None
            self.name = str(self.folder or url.set(query={}).render_as_string(hide_password=True))
            arguments = {"timeout": LOCK_WAIT} if self._sqlite else {}
            self._engine = sql.create_engine(url, connect_args=arguments, hide_parameters=True)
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
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction that happens whole or not at all."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                if self._sqlite:
                    connection.exec_driver_sql(begin)
                yield connection
        except sql.exc.DBAPIError as error:
            raise StoreError(f"cannot use the store {self.name}: {error.orig}") from error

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


def _url(location: str, create: bool) -> sql.URL:
    if "://" in location:
        url = sql.make_url(location)
        if url.drivername in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        return url
    file = Path(location, "valvewatch.db")
    if file.parent.is_file():
        raise InputError(f"--store {location} is a file, not a folder")
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif not file.exists():
        raise InputError(f"there is no store at {location}: run `valvewatch fit` first")
    return sql.URL.create("sqlite", database=str(file))


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions too late
    connection.execute("PRAGMA journal_mode = WAL")  # readers go on while a monitor writes
