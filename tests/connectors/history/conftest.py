import threading
import uuid
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import sqlalchemy as sql

from tests.connectors.history.pi_server import PiServer
from tests.servers import opcua_server, postgres, realm  # noqa: F401

QUERY = "SELECT time, tag, value, quality FROM log WHERE time >= :start AND time < :end"


@pytest.fixture
def pi():
    with PiServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@dataclass
class Database:
    url: str

    def run(self, statement, rows=None):
        url = self.url.replace("postgresql:", "postgresql+psycopg:")
        with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
            result = connection.execute(sql.text(statement), rows)
            return result.all() if result.returns_rows else None


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/plant.db")


@pytest.fixture
def postgresql(postgres):  # noqa: F811
    return Database(postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql", "opcua", "pi", "folder"])
def plant(request, tmp_path, monkeypatch):
    """A historian of each kind with two tags, and a function that adds (time, value)s to one."""
    for name in ("sql.PAGE_ROWS", "pi.MOST_VALUES", "opcua.PAGE_VALUES"):
        monkeypatch.setattr(f"connectors.history.{name}", 40)
    tags, query = [f"{name}{uuid.uuid4().hex[:6]}" for name in ("FT", "ZT")], None
    if request.param in ("sqlite", "postgresql"):
        database = request.getfixturevalue(request.param)
        database.run("CREATE TABLE log (time timestamptz, tag text, value float, quality text)")
        source, query = database.url, f"{QUERY} AND tag IN :tags"

        def record(tag, pairs):
            rows = [
                {"t": t.isoformat(), "n": tag, "v": v or 0, "q": "Bad" if v is None else "Good"}
                for t, v in pairs
            ]
            database.run("INSERT INTO log VALUES (:t, :n, :v, :q)", rows)
    elif request.param == "opcua":
        server = request.getfixturevalue("opcua_server")
        monkeypatch.setattr(
            server.server.iserver.history_manager.storage, "max_history_data_response_size", 15
        )
        source, record = server.url, server.record
        for tag in tags:
            server.add(tag)
            record(tag, [])
    elif request.param == "pi":
        server = request.getfixturevalue("pi")
        server.points = {tag: [] for tag in tags}
        source, record = server.url, server.record
    else:
        (source := tmp_path / "exports").mkdir()

        def record(tag, pairs):
            lines = [f"{t.isoformat()},{'Bad Input' if v is None else v}\n" for t, v in pairs]
            (source / f"{uuid.uuid4().hex}.csv").write_text(f"time,{tag}\n" + "".join(lines[::-1]))

    return SimpleNamespace(source=str(source), query=query, tags=tags, record=record)
