"""A real scheduler and worker processes on loopback give what one machine gives."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from tests.monitored import upset_fleet
from tests.servers import free_port, wait_until
from valvewatch import cluster, dealing
from valvewatch.cli import main

distributed = pytest.importorskip("distributed")
PLANT = {"valves": 4, "period": "2min", "nuisances": "setpoints,daily,wander"}


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        port = str(free_port())
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", port)
        self.client = distributed.Client(self.address, set_as_default=False)

    def add_workers(self, count, *first_on_path):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        expected = len(self.client.nthreads()) + count
        for _ in range(count):
            self._start("worker", self.address, *options, path=first_on_path)
        self.client.wait_for_workers(expected, timeout=60)

    def kill_busy_worker(self):
        pids = self.client.run(os.getpid)
        [worker, *_] = wait_until(lambda: [w for w, on in self.client.processing().items() if on])
        pid = pids[worker]
        next(process for process in self.processes if process.pid == pid).kill()

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, program, *arguments, path=()):
        path = os.pathsep.join(map(str, [*path, Path(valvewatch.__file__).parents[1]]))
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *local],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": path},
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with contextlib.closing(Dask(tmp_path_factory.mktemp("dask"))) as running:
        running.add_workers(2)
        yield running


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    valvewatch.simulate(folder / "history.parquet", days=14, **PLANT)
    # Two groups, which interleave in order of name.
    groups = {"FV-101": "north", "FV-103": "south", "LV-102": "north", "PV-104": "south"}
    tags = pd.DataFrame(valvewatch.simulate(**PLANT).tags)
    tags.assign(group=tags["valve"].map(groups)).to_csv(folder / "tags.csv", index=False)
    later = {"start": "2025-01-15", "days": 7, "faults": "FV-101,stuck,2025-01-19"}
    valvewatch.simulate(folder / "week.parquet", rates="2025-01-15,135", **later, **PLANT)
    valvewatch.fit(
        folder / "history.parquet", folder / "store", tags=folder / "tags.csv", model="trend"
    )
    return folder


def stored(store):
    versions = valvewatch.list_models(store, all_versions=True)
    return [replace(version, created=None) for version in versions]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_fit_stores_the_same_models_from_a_relative_path(dask, plant, tmp_path, monkeypatch):
    monkeypatch.chdir(plant)
    valvewatch.fit(
        "history.parquet", tmp_path, tags="tags.csv", model="trend", cluster=dask.address
    )
    assert stored(tmp_path) == stored("store")


def test_retrain_decides_stores_and_says_the_same(dask, plant, tmp_path, caplog):
    caplog.set_level(logging.INFO, "valvewatch.api")
    found = []
    for name, address in ("here", None), ("there", dask.address):
        caplog.clear()
        store = shutil.copytree(plant / "store", tmp_path / name)
        decisions = valvewatch.retrain(plant / "week.parquet", store, cluster=address)
        found.append((decisions, stored(store), [m for m in caplog.messages if "Used" in m]))
    assert found[0] == found[1]
    assert {"promoted", "kept"} <= {one.decision for one in decisions}
    assert len(found[1][2]) == 1


def test_replay_of_an_untidy_log_gives_the_same_of_everything(dask, plant, tmp_path, caplog):
    caplog.set_level(logging.INFO, "valvewatch.api")
    rows = pd.read_parquet(plant / "week.parquet").astype({"valve": str})
    names = sorted(set(rows.valve))
    # The whole second portion stops early, and only the first is out of order.
    rows = rows[rows.valve.isin(names[::2]) | (rows.time < "2025-01-20")]
    backwards = rows.valve == names[0]
    strangers = rows[:5].assign(valve="XV-1")
    far = rows[:1].assign(time=rows.time[:1] + pd.Timedelta(days=20_000))
    untidy = pd.concat([rows[~backwards], rows[-3:], rows[backwards][::-1], strangers, far])
    untidy.to_parquet(log := tmp_path / "log.parquet", index=False)
    found = []
    for address in None, dask.address:
        caplog.clear()
        scores, page = tmp_path / "scores.parquet", tmp_path / "report.html"
        result = valvewatch.replay(
            log, plant / "store", scores=scores, report=page, cluster=address
        )
        lines = sorted(pd.read_parquet(scores).to_csv(index=False).splitlines())
        said = [one.getMessage() for one in caplog.records if "valvewatch.api" in one.name]
        assert caplog.text.count("dated far from all the rest") == 1
        found.append((result, said, hash(tuple(lines)), hash(page.read_bytes())))
    assert found[0] == found[1] and result.condition
    assert any(event.kind == "failure" for event in result.events)
    assert [valve.stopped for valve in result.valves[:4]] == [False, True, False, True]
    assert result.valves[-1].status == "unmonitored"
    assert "Rows of unknown valves or tags: 'XV-1' (5)." in said
    assert not list(tmp_path.glob(".scores*"))


def test_valves_that_witness_each_other_stay_on_one_worker(dask, tmp_path):
    fleet = upset_fleet()
    fleet.readings.to_parquet(log := tmp_path / "log.parquet")
    assert valvewatch.replay(log, fleet.store, cluster=dask.address).events == fleet.events


def test_witnesses_are_found_and_heard_as_on_one_machine(dask, tmp_path):
    plant = {"valves": 3, "loops": "level,pressure,level", "period": "10min", "seed": 1}
    plant |= {"plantwide": True, "four_tags": True, "nuisances": "daily,wander"}
    history, later = tmp_path / "history.parquet", tmp_path / "later.parquet"
    valvewatch.simulate(history, days=21, **plant)
    worn = {"start": "2025-01-22", "days": 12, "faults": "LV-101,clogging,4d,size=25"}
    valvewatch.simulate(later, **worn, **plant)
    tags = pd.DataFrame(valvewatch.simulate(**plant).tags)
    tags["group"] = tags["valve"]  # so that both workers need the same witnesses
    found = []
    for name, address in ("here", None), ("there", dask.address):
        valvewatch.fit(history, tmp_path / name, tags=tags, model="trend", cluster=address)
        result = valvewatch.replay(later, tmp_path / name, cluster=address)
        found.append((stored(tmp_path / name), result))
    assert found[0] == found[1]
    assert sum(bool(model.views) for model in found[1][0]) >= 2
    assert {event.valve for event in result.events if event.kind == "failure"} == {"LV-101"}
    assert any(row.predicted_opening for row in result.condition)


def test_each_portion_reads_only_its_own_files(dask, plant, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "valvewatch.api")
    rows = pd.read_parquet(plant / "history.parquet").astype({"valve": str})
    (logs := tmp_path / "logs").mkdir()
    (logs / "notes.txt").write_text("Exported on Monday\n")
    for valve, own in pd.concat([rows, rows[:5].assign(valve="XV-1")]).groupby("valve"):
        own.to_parquet(logs / f"{valve}.parquet", index=False)
    dealt, deal = [], dealing.deal
    monkeypatch.setattr(dealing, "deal", lambda *given: dealt.append(deal(*given)) or dealt[-1])
    found = []
    for name, address in ("here", None), ("there", dask.address):
        store = shutil.copytree(plant / "store", tmp_path / name)
        caplog.clear()
        results = [
            job(logs, store, cluster=address) for job in (valvewatch.replay, valvewatch.retrain)
        ]
        found.append((results, [one.getMessage() for one in caplog.records if ".api" in one.name]))
    assert found[0] == found[1]
    names = [[path.stem for path in paths] for paths in dealt[0]]
    assert sorted(names[0] + names[1]) == ["FV-101", "FV-103", "LV-102", "PV-104", "XV-1", "notes"]
    assert "notes" in names[0] and min(map(len, names)) >= 2


def test_columns_that_name_no_valve_are_given_to_none(dask, plant, tmp_path):
    rows = pd.read_parquet(plant / "history.parquet").astype({"valve": str})
    rows[rows.valve < sorted(set(rows.valve))[2]].to_parquet(two := tmp_path / "two.parquet")
    valvewatch.fit(two, tmp_path / "store", model="trend")
    rows[rows.valve == "FV-101"].drop(columns="valve").to_parquet(two, index=False)
    result = run("replay", two, "--store", tmp_path / "store", "--cluster", dask.address)
    assert (result.exit_code, "no readings of any fitted valve" in result.stderr) == (2, True)


def test_a_bad_file_is_bad_input_on_a_worker_too(dask, plant, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("nothing to see\n")
    arguments = "replay", bad, "--store", plant / "store"
    here, there = run(*arguments), run(*arguments, "--cluster", dask.address)
    assert (there.exit_code, there.stderr.splitlines()[-1]) == (2, here.stderr.strip())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc to give one path two meanings")
def test_workers_that_lack_the_file_or_have_another_are_named(dask, plant, monkeypatch):
    monkeypatch.chdir(plant)
    arguments = "replay", "/proc/self/cwd/week.parquet", "--store", "store"
    result = run(*arguments, "--cluster", dask.address)
    assert (result.exit_code, "cannot see /proc/self/cwd/week" in result.stderr) == (1, True)
    shutil.copy("history.parquet", dask.folder / "week.parquet")
    assert "has another /proc/self/cwd/week" in run(*arguments, "--cluster", dask.address).stderr


def test_a_killed_worker_changes_nothing(dask, plant, tmp_path):
    dask.add_workers(1)
    with ThreadPoolExecutor() as pool:
        history = plant / "history.parquet"
        options = {"tags": plant / "tags.csv", "model": "trend", "cluster": dask.address}
        fitting = pool.submit(valvewatch.fit, history, tmp_path, **options)
        dask.kill_busy_worker()
        fitting.result()
    assert len(dask.client.nthreads()) == 2
    assert stored(tmp_path) == stored(plant / "store")


def test_a_cluster_without_workers_or_with_another_version_is_refused(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    (old := tmp_path / "old" / "valvewatch-0.0.1.dist-info").mkdir(parents=True)
    (old / "METADATA").write_text("Name: valvewatch\nVersion: 0.0.1\n")
    with contextlib.closing(Dask(tmp_path)) as dask:
        arguments = "fit", plant / "history.parquet", "--store", tmp_path / "store"
        empty = run(*arguments, "--cluster", dask.address)
        dask.add_workers(1, old.parent)
        other = run(*arguments, "--cluster", dask.address)
    assert (empty.exit_code, "has no workers" in empty.stderr) == (1, True)
    assert (other.exit_code, "has valvewatch 0.0.1" in other.stderr) == (1, True)
    assert not (tmp_path / "store").exists()


def test_losing_every_worker_and_then_the_scheduler_ends_the_wait(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 2)
    monkeypatch.setattr(cluster, "RESTART", 0.1)
    with ThreadPoolExecutor() as pool, contextlib.closing(Dask(tmp_path)) as dask:
        replay = valvewatch.replay, plant / "week.parquet", plant / "store"
        dask.add_workers(1)
        replaying = pool.submit(*replay, cluster=dask.address)
        dask.kill_busy_worker()
        assert "has no workers" in str(replaying.exception(60))
        dask.add_workers(1)
        replaying = pool.submit(*replay, cluster=dask.address)
        wait_until(lambda: any(dask.client.processing().values()))
        dask.client.close()
        dask.scheduler.kill()
        assert "lost the Dask scheduler" in str(replaying.exception(60))


def test_no_scheduler_no_address_and_no_extra_are_explained(plant, monkeypatch):
    def failure(address):
        result = run(
            "replay", plant / "week.parquet", "--store", plant / "store", "--cluster", address
        )
        return result.exit_code, result.stderr

    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    code, message = failure(nowhere := f"tcp://127.0.0.1:{free_port()}")
    assert (code, f"cannot reach a Dask scheduler at {nowhere}" in message) == (1, True)
    for address in "", "127.0.0.1", "http://127.0.0.1:1", "127.0.0.1:port":
        assert failure(address) == (
            2,
            f"Error: --cluster {address!r} is not an address like tcp://host:8786\n",
        )
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in failure(nowhere)[1]
