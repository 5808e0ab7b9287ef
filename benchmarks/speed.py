"""Times replay, monitor and fit beside their peers, on the same data, and weighs the store.

A row is one valve at one time with five tags. Each valvewatch figure is of a whole process, with
its kernels already compiled. A peer is timed on a sample that it is handed in memory.
"""

import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import click
import monitor_speed
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
from monitor_speed import PLANT, START
from river.anomaly import HalfSpaceTrees
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from threadpoolctl import threadpool_limits

import valvewatch

REPLAY_VALVES, FIT_VALVES, STORE_VALVES = 20, 40, 8
GP_ROWS = 1000
MOST_GROWTH = 11  # of the time, for ten times the work
FLAT = 1.2  # memory that grows by less than this, for ten times the work, is taken as independent


class Figure(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    def __str__(self) -> str:
        line = f"{self.name:<62}{self.value:>12,.{0 if self.value >= 100 else 2}f}"
        if self.least is not None:
            return f"{line}  at least {self.least:g}: {_verdict(self.value >= self.least)}"
        if self.most is not None:
            return f"{line}  at most {self.most:g}: {_verdict(self.value <= self.most)}"
        return line


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak, workers included


def replay(folder: Path, size: float) -> Iterator[Figure]:
    def timed(valves: int, seconds: int) -> Run:
        live, store = folder / f"{valves}x{seconds}.parquet", folder / f"store of {valves}"
        if not store.exists():
            monitor_speed.fit_originals(store, valves)
        plant = PLANT | {"valves": valves, "start": START, "duration": seconds}
        valvewatch.simulate(live, random_faults=0.25, **plant)
        if not (folder / "compiled").exists():
            _run("replay", live, "--store", store)
            (folder / "compiled").touch()
        return _run("replay", live, "--store", store)

    seconds = round(1_000_000 * size)
    shorter, fewer = timed(REPLAY_VALVES, seconds // 10), timed(REPLAY_VALVES // 10, seconds)
    full, rows = timed(REPLAY_VALVES, seconds), REPLAY_VALVES * seconds
    yield Figure(f"seconds for {rows:,} rows", full.seconds)
    yield Figure("rows a second", rate := rows / full.seconds)
    yield Figure("rows a CPU second", rows / full.cpu_seconds)
    yield Figure("cores kept busy", full.cpu_seconds / full.seconds)
    yield Figure("peak MB", full.megabytes)
    yield Figure("seconds of start-up", timed(REPLAY_VALVES, 10).seconds)
    decoding = _decoding(folder / f"{REPLAY_VALVES}x{seconds}.parquet")
    yield Figure("share of the CPU time that decoding Parquet takes", decoding / full.cpu_seconds)
    sample = _first_valve(folder / f"{REPLAY_VALVES}x{seconds}.parquet", 200_000)
    for name, peer, times in (
        ("river's HalfSpaceTrees", _half_space_trees, 100),
        ("scikit-learn's exact GP", _exact_gp, 50),
        ("scikit-learn's IsolationForest", _isolation_forest, 10),
    ):
        yield Figure(f"{name}, rows a second", theirs := peer(sample))
        yield Figure("  valvewatch, as a multiple of that", rate / theirs, least=times)
    yield from _growth("rows", shorter, full, flat=True)
    yield from _growth("valves", fewer, full, flat=False)


def monitor(folder: Path, size: float) -> Iterator[Figure]:
    valves = round(10_000 * size)
    fleet = monitor_speed.prepare(folder, valves)
    parsed, ours = monitor_speed.parse_only(fleet), monitor_speed.flat_out(fleet)
    rate, ready = ours["rows a second once ready"], ours["seconds until ready"]
    yield Figure(f"seconds until {valves:,} valves are ready", ready, most=10)
    yield Figure("rows a second once ready", rate)
    yield Figure("rows a CPU second once ready", ours["rows a CPU second once ready"])
    yield Figure("peak MB", ours["peak MB"])
    yield Figure("pyarrow.json on one thread, rows a second", parsed["one thread"])
    yield Figure("  valvewatch, as a share of that", rate / parsed["one thread"], least=0.6)
    yield Figure("pyarrow.json on all cores, rows a second", parsed["all threads"])
    yield Figure("  valvewatch, as a share of that", rate / parsed["all threads"], least=0.25)

    paced = monitor_speed.paced(fleet, seconds=80)
    yield Figure(f"paced: median ms to the line of {paced['alarms']} alarms", paced["median ms"])
    yield Figure("paced: 99th percentile ms", paced["99th percentile ms"], most=250)

    whole = "rows a second, whole process"
    for what, tenth in {
        "rows": monitor_speed.first_seconds(fleet, len(fleet.ends) // 10),
        "valves": monitor_speed.prepare(folder / "fewer", valves // 10),
    }.items():
        growth = 10 * monitor_speed.flat_out(tenth)[whole] / ours[whole]
        yield Figure(f"ten times the {what}: times the time", growth, most=MOST_GROWTH)

    largest = monitor_speed.flat_out(monitor_speed.prepare(folder / "more", 5 * valves, seconds=60))
    yield Figure(f"peak MB of {5 * valves:,} valves", largest["peak MB"], most=1000)


def fit(folder: Path, size: float) -> Iterator[Figure]:
    def timed(valves: int, days: float) -> Run:
        history = folder / f"{valves}x{days}.parquet"
        plant = PLANT | {"valves": valves, "period": 10, "nuisances": "all"}
        valvewatch.simulate(history, days=days, **plant)
        return _run("fit", history, "--store", tempfile.mkdtemp(dir=folder))

    few, days = FIT_VALVES // 10, 30 * size
    timed(1, 1)  # compiles
    shorter, fewer, full = timed(few, days / 10), timed(few, days), timed(FIT_VALVES, days)
    yield Figure(f"seconds for {FIT_VALVES} valves, {days:g} days at 10 s", full.seconds)
    yield Figure("cores kept busy", full.cpu_seconds / full.seconds)
    yield Figure("CPU seconds a valve", ours := full.cpu_seconds / FIT_VALVES)
    yield Figure("peak MB, workers included", full.megabytes)
    sample = _first_valve(folder / f"{FIT_VALVES}x{days}.parquet", 50_000)
    with threadpool_limits(1):  # waiting threads would count against it
        began = time.process_time()
        _fitted_gp(sample)
        theirs = time.process_time() - began
    yield Figure(f"scikit-learn's exact GP on {GP_ROWS:,} rows, CPU seconds", theirs)
    yield Figure("  valvewatch, as a share of that", ours / theirs, most=0.25)
    yield from _growth("rows", shorter, fewer, flat=False)
    yield from _growth("valves", fewer, full, flat=True)


def store(folder: Path, size: float) -> Iterator[Figure]:
    days, feed, where = round(400 * size), folder / "feed.jsonl", folder / "store"
    for title, tags in {"five tags": PLANT, "every tag": {"all_tags": True}}.items():
        plant = tags | {"valves": STORE_VALVES, "period": "10min", "nuisances": "setpoints,daily"}
        shutil.rmtree(where, ignore_errors=True)
        history = valvewatch.simulate(start="2024-01-01", days=14, **plant)
        valvewatch.fit(history.table(), where, model="trend")
        with feed.open("w+b") as lines:
            valvewatch.simulate(lines, start="2024-01-15", days=days, **plant)
            lines.seek(0)
            before = _bytes_in_use(where)
            _run("monitor", "--store", where, stdin=lines)
        grown = (_bytes_in_use(where) - before) / STORE_VALVES
        # A tenth of what hourly summaries of three relations took.
        most = 1.2 if tags is PLANT else None
        yield Figure(f"{title}: kB a valve-day over {days} days", grown / days / 1e3, most=most)
    lists = {name: _run(name, "list", "--store", where) for name in ("alarms", "models")}
    for name, run in lists.items():
        yield Figure(f"{name} list, CPU seconds", run.cpu_seconds)


def _bytes_in_use(store: Path) -> int:
    with closing(sqlite3.connect(store / "valvewatch.db")) as database:
        pages, free, size = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


def _decoding(path: Path) -> float:
    began = time.process_time()
    for _ in pq.ParquetFile(path).iter_batches(use_threads=False):
        pass
    return time.process_time() - began


def _growth(what: str, tenth: Run, full: Run, flat: bool) -> Iterator[Figure]:
    title = f"ten times the {what}: times the"
    yield Figure(f"{title} time", full.seconds / tenth.seconds, most=MOST_GROWTH)
    yield Figure(f"{title} memory", full.megabytes / tenth.megabytes, most=FLAT if flat else None)


def _run(*arguments: object, stdin: object = None) -> Run:
    """Run a command. Its CPU time is known on Linux."""
    command, peak = [sys.executable, "-m", "valvewatch", *map(str, arguments)], 0
    began, before = time.perf_counter(), os.times()
    with tempfile.TemporaryFile() as said:
        process = psutil.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=said)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        if process.returncode:
            said.seek(0)
            raise RuntimeError(said.read().decode())
    return Run(seconds, sum(os.times()[2:4]) - sum(before[2:4]), peak / 1e6)


def _first_valve(path: Path, rows: int) -> pd.DataFrame:
    """Give the first rows of FV-101, standardised."""
    table = pq.read_table(path, filters=[("valve", "=", "FV-101")]).drop_columns(["time", "valve"])
    frame = table.to_pandas().dropna()[:rows]
    return (frame - frame.mean()) / frame.std()


def _half_space_trees(sample: pd.DataFrame) -> float:
    limits = {name: (sample[name].min(), sample[name].max()) for name in sample}
    model, rows = HalfSpaceTrees(limits=limits, seed=0), sample[:50_000].to_dict("records")

    def stream() -> None:
        for row in rows:
            model.score_one(row)
            model.learn_one(row)

    return _rate(len(rows), stream)


def _exact_gp(sample: pd.DataFrame) -> float:
    model, inputs = _fitted_gp(sample), sample.drop(columns="flow")[:20_000]
    return _rate(len(inputs), lambda: model.predict(inputs, return_std=True))


def _fitted_gp(sample: pd.DataFrame) -> GaussianProcessRegressor:
    rows = sample.sample(GP_ROWS, random_state=0)
    kernel = ConstantKernel() * RBF(np.ones(rows.shape[1] - 1)) + WhiteKernel()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel).fit(rows.drop(columns="flow"), rows["flow"])


def _isolation_forest(sample: pd.DataFrame) -> float:
    model = IsolationForest(random_state=0).fit(sample)
    return _rate(len(sample), lambda: model.score_samples(sample))


def _rate(rows: int, work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return rows / (time.perf_counter() - began)


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


PARTS = {part.__name__: part for part in (replay, monitor, fit, store)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--size",
    type=click.FloatRange(min=0.05),
    default=1.0,
    help="Scales replay's rows, monitor's valves and the others' days. The targets are for 1.",
)
def main(parts: tuple[str, ...], size: float) -> None:
    """Time valvewatch beside its peers: all the parts, or those named."""
    memory = psutil.virtual_memory().total / 2**30
    click.echo(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    for name in parts or PARTS:
        click.echo(f"\n{name}")
        with tempfile.TemporaryDirectory() as folder:
            for figure in PARTS[name](Path(folder), size):
                click.echo(f"  {figure}")


if __name__ == "__main__":
    main()
