import re
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.errors import InputError, StoreError
from pipeline.store.database import Store
from tests import released
from tests.monitored import in_order, stored_events
from tests.servers import wait_until
from valvewatch.cli import main


def test_a_monitor_goes_on_from_the_backup_of_a_live_store(plant, store, running, piped, tmp_path):
    monitor, copy = running(store), tmp_path / "backups" / "monday"
    monitor.send(plant.lines[: len(plant.lines) // 2])
    wait_until(lambda: valvewatch.list_alarms(store))
    assert CliRunner().invoke(main, ["backup", str(copy), "--store", str(store)]).exit_code == 0
    with pytest.raises(InputError, match="in use"):
        valvewatch.backup(store, copy, overwrite=True)
    monitor.stop()
    assert [file.name for file in copy.iterdir()] == ["valvewatch.db"]
    piped(plant.lines, copy)
    assert stored_events(copy) == in_order(plant.events)

    with pytest.raises(InputError, match="already holds a store"):
        valvewatch.backup(store, copy)
    valvewatch.backup(store, copy, overwrite=True)
    assert stored_events(store) == in_order(plant.events)


def test_a_backup_before_an_upgrade_keeps_the_old_format(tmp_path):
    store = released.FIRST.unpack(tmp_path)
    for folder in (valvewatch.backup(tmp_path / "copy", store), store):
        with closing(sqlite3.connect(folder / "valvewatch.db")) as database:
            assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]


def test_a_damaged_store_replaces_no_backup(store, tmp_path):
    copy = valvewatch.backup(tmp_path / "copy", store)
    with (store / "valvewatch.db").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xff" * 8192)
    with pytest.raises(StoreError, match="cannot copy the store"):
        valvewatch.backup(copy, store, overwrite=True)
    assert len(valvewatch.list_models(copy)) == 3


@pytest.mark.parametrize("kind", ["cut to nothing", "another database", "never fitted"])
def test_an_empty_store_replaces_no_backup(store, tmp_path, kind):
    copy, empty = valvewatch.backup(tmp_path / "copy", store), tmp_path / "empty"
    empty.mkdir()
    (empty / "valvewatch.db").touch()
    if kind == "another database":
        with closing(sqlite3.connect(empty / "valvewatch.db")) as database:
            database.execute("CREATE TABLE notes (text)")
    if kind == "never fitted":
        Store(empty, create=True).__exit__()
    result = CliRunner().invoke(main, ["backup", str(copy), "--store", str(empty), "--overwrite"])
    assert result.exit_code and re.search("is empty|no valves", result.output)
    assert len(valvewatch.list_models(copy)) == 3


def test_mistakes_are_named(store, tmp_path):
    with pytest.raises(InputError, match="the store itself"):
        valvewatch.backup(store, store, overwrite=True)
    with pytest.raises(InputError, match=r"^this store is in PostgreSQL: back it up with pg_dump$"):
        valvewatch.backup(tmp_path / "copy", "postgresql://me:s3cret@127.0.0.1/plant")
    assert not (tmp_path / "copy").exists()
