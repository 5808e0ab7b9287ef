"""Stores that are read-only, damaged or mistyped, and what a start leaves behind."""

import os
import secrets
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sql
from click.testing import CliRunner

import valvewatch
from pipeline.errors import InputError, StoreError
from pipeline.store import models, shards
from pipeline.store.database import Store
from tests import released
from valvewatch.cli import main

READER = """
import sys, valvewatch
live, store, old = sys.argv[1:]
print(len(valvewatch.replay(live, store).events), len(valvewatch.list_models(store)))
print(len(valvewatch.list_alarms(store)))
for fail in (lambda: valvewatch.rollback("FV-103", store), lambda: valvewatch.list_models(old)):
    try:
        fail()
    except OSError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="folders have no such modes there")
@pytest.mark.parametrize("in_use", [False, True])
def test_a_read_only_store_is_read(plant, store, piped, tmp_path, in_use):
    piped(plant.lines, store)
    old = released.FIRST.unpack(tmp_path / "old")
    # Root may write anywhere, unless it gives up that right.
    plain_user = [] if os.getuid() else ["setpriv", "--bounding-set=-dac_override"]
    with Store(store) as writer:
        if not in_use:
            writer.__exit__()
        for path in (*store.iterdir(), store, *old.iterdir(), old):
            path.chmod(path.stat().st_mode & 0o555)
        words = [*plain_user, sys.executable, "-c", READER, plant.live, store, old]
        lines = subprocess.check_output(words, text=True).splitlines()
    assert lines[:3] == [f"{len(plant.events)} 3", "2", f"the store {store} is read-only"]
    assert "read-only, and in the older format 0002" in lines[3]


def test_a_damaged_checkpoint_names_the_way_out(plant, store, piped):
    piped(plant.lines[:30], store)
    with Store(store) as opened, opened.writing() as connection:
        connection.execute(shards.checkpoints.update().values(state=b"PK\3\4 torn"))
    with pytest.raises(StoreError, match=r"damaged.*--afresh"):
        piped(plant.lines, store)
    assert len(piped(plant.lines, store, afresh=True)) == len(plant.events)


@pytest.mark.parametrize(
    "typed",
    [
        "postgresql:/me:s3cret@db/plant",
        "postgresql//me:s3cret@db/plant",
        "postgresql//me:s3cret",
        "u:s3cret@db/plant",
        "postgres:me:s3cret",
        "me:s3cret@db/plant",
        "host=db user=me password=s3cret",
        "postgresql://me:s3cret/plant",
        "postgresql://me:a@s3cret@db/plant",
        "jdbc:postgresql://db/plant?password=s3cret",
        "mysql://me:s3cret@db/plant",
        "sqlite://me:s3cret@db/plant",
    ],
)
def test_a_mistyped_login_is_neither_shown_nor_made_a_folder(plant, typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in (["fit", str(plant.live)], ["alarms", "list"]):
        result = CliRunner().invoke(main, [*words, "--store", typed])
        assert result.exit_code == 2 and "store" in result.output and "s3cret" not in result.output
    assert not list(tmp_path.iterdir())


def test_600_valves_can_be_named(plant, postgres, piped):
    names, model = [f"FV-{secrets.token_hex(6)}" for _ in range(600)], plant.models[0]
    with Store(url := postgres.new_database(), create=True) as store, store.writing() as connection:
        for name in names:
            renamed = replace(model, layout=replace(model.layout, valve=name))
            models.add_version(connection, models.Valve(name, (), "4/year"), renamed, "fit")
    piped([], url, valves=names)
    assert valvewatch.fleet_status(url).valves.keys() == set(names)


def test_failed_and_killed_starts_leave_no_lock_file(store, piped):
    with pytest.raises(InputError, match="no valve"):
        piped([], store, valves="XV-1")
    assert not list(store.glob("*.lock"))
    (killed := store / "4000000000000001.lock").touch()
    os.utime(killed, (0, 0))
    piped([], store)
    assert not list(store.glob("*.lock"))


def test_the_inbox_needs_no_returning_clause(store):
    """SQLite has had it only since 3.35."""
    statements = []
    with Store(store) as opened, opened.writing() as connection:
        sql.event.listen(connection, "before_cursor_execute", lambda *a: statements.append(a[2]))
        assert [shards.add_to_inbox(connection, "all", b"") for _ in range(2)] == [1, 2]
    assert statements and "RETURNING" not in " ".join(statements)


@pytest.mark.skipif(sys.platform == "win32", reason="folders have no such modes there")
def test_kernels_run_from_a_read_only_install_and_home(tmp_path):
    source = Path(valvewatch.__file__).parents[1] / "pipeline"
    shutil.copytree(source, tmp_path / "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    for path in (*tmp_path.rglob("*"), tmp_path):
        path.chmod(path.stat().st_mode & 0o555)
    plain_user = [] if os.getuid() else ["setpriv", "--bounding-set=-dac_override"]
    script = "from pipeline.method.models.trend import *; print(with_play([1.0, 5.0], 2.0))"
    settings = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    words = [*plain_user, sys.executable, "-c", script]
    assert subprocess.check_output(words, cwd=tmp_path, env=settings, text=True) == "[1. 4.]\n"


def test_commands_that_fit_nothing_start_without_the_fitting_libraries():
    script = "from valvewatch import list_alarms, list_models, monitor, replay; import sys"
    names = subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"])
    assert not {"sklearn", "river", "scipy.signal", "scipy.stats"} & set(names.decode().split())
