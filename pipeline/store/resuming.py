"""What a monitor needs to take up its feed where the last one left it."""

import logging
import secrets
from pathlib import Path

import sqlalchemy as sql

from pipeline.store.database import Store
from pipeline.store.settings import load_setting, save_setting

log = logging.getLogger(__name__)


def session_name(store: Store, purpose: str, proposal: str) -> str:
    """Name the session that a broker keeps for one `purpose`: the first `proposal` stands for good.

    A store that is moved keeps its sessions. A copy must not, or it would take the original's
    messages.
    """
    with store.writing() as connection:
        identity = load_setting(connection, "identity") or secrets.token_hex(8)
        home, sessions = _home(connection), load_setting(connection, "sessions") or {}
        if load_setting(connection, "home") not in (None, home):
            log.warning("This store is a copy, so it has a session of its own with the broker.")
            identity, sessions = secrets.token_hex(8), {}
        name = sessions.setdefault(purpose, f"{identity} {proposal}")
        for setting, value in ("identity", identity), ("home", home), ("sessions", sessions):
            save_setting(connection, setting, value)
    return str(name)


def _home(connection: sql.Connection) -> str:
    """Something of a database that a move keeps and a copy does not."""
    if connection.dialect.name == "sqlite":
        return str(Path(connection.engine.url.database or "").stat().st_ino)
    numbers = (
        "SELECT oid, 'settings'::regclass::oid FROM pg_database WHERE datname = current_database()"
    )
    return " ".join(map(str, connection.exec_driver_sql(numbers).one()))
