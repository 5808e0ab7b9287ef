"""Copies a SQLite store while it is in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pipeline.errors import InputError, StoreError
from pipeline.store.database import connect_to_read
from pipeline.store.location import LOGIN, url_of


def copy_store(location: str, destination: str, overwrite: bool) -> Path:
    """Copy one moment of a store into a folder, as it is: an older format is not migrated."""
    url = url_of(location, create=False)
    if url.get_backend_name() != "sqlite":
        raise InputError("this store is in PostgreSQL: back it up with pg_dump")
    if "://" in destination or LOGIN.search(destination):
        raise InputError("the destination of a backup is a folder")
    source, folder = Path(url.database or ""), Path(destination)
    if not source.is_file():
        raise InputError(f"there is no store at {source}")
    if folder.is_file():
        raise InputError(f"{folder} is a file; the destination of a backup is a folder")
    copy = Path(url_of(destination, create=True).database or "")
    if copy.exists() and copy.samefile(source):
        raise InputError(f"{folder} is the store itself")
    if copy.exists() and not overwrite:
        raise InputError(f"{folder} already holds a store: name a new folder, or add --overwrite")
    # An earlier backup stays whole until this one has been checked.
    partial = copy.with_suffix(".partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(source.stat().st_mode & 0o777 | 0o600)
        _copy(source, partial)
        with closing(sqlite3.connect(partial)) as copied:
            if (found := copied.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(f"it is damaged ({found})")
            # To SQLite, a file that has been cut to nothing is a sound database.
            tables = {name for (name,) in copied.execute("SELECT name FROM sqlite_master")}
            if not tables >= {"alembic_version", "valves"}:
                raise sqlite3.DatabaseError("its file is empty, or is not a store")
            if copy.exists() and not copied.execute("SELECT 1 FROM valves").fetchone():
                raise InputError(f"{source.parent} has no valves, so it does not replace {folder}")
        if copy.exists():
            _refuse_if_open(copy)
        partial.replace(copy)
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy the store {source.parent}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)
    return folder


def _copy(source: Path, target: Path) -> None:
    with closing(connect_to_read(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)  # in one step, which holds up no writer


def _refuse_if_open(file: Path) -> None:
    """Also fold in the write-ahead log, which must not be applied to another database."""
    with closing(sqlite3.connect(file, timeout=0)) as connection:
        try:
            connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"{file.parent} is in use: stop its monitor and page") from None
    for log in ("wal", "shm"):
        Path(f"{file}-{log}").unlink(missing_ok=True)
