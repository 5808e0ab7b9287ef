"""Times every command and its Python call, on a small and a large plant, from Parquet and CSV.

A plant has shared loads, every nuisance and faults on a fifth of its valves. Its export is wide,
at 1 min: 21 days of history, and then 28 more. `pull` reads two of those days from SQLite.
"""

import contextlib
import io
import logging
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import click
import pyarrow.csv
import pyarrow.parquet as pq
from tabulate import tabulate

import valvewatch

PLANT = {"period": "1min", "plantwide": True, "nuisances": "all", "seed": 7741}
FIRST, SECOND = "2025-01-01", "2025-01-22"
QUERY = "SELECT time, tag, value FROM log WHERE time >= :start AND time < :end"
Job = tuple[str, list[str], Callable[[], object]]


def export(valves: int) -> None:
    plant = PLANT | {"valves": valves}
    valvewatch.simulate("history.parquet", start=FIRST, days=21, write_tags="tags.csv", **plant)
    faults = {"random_faults": 0.2, "random_growth": "10d"}
    valvewatch.simulate("live.parquet", start=SECOND, days=28, **faults, **plant)
    for name in ("history", "live"):
        pyarrow.csv.write_csv(pq.read_table(f"{name}.parquet"), f"{name}.csv")
    days = pq.read_table("live.parquet")[: 2 * 1440].to_pandas()
    days["time"] = days["time"].dt.strftime("%Y-%m-%d %H:%M:%S")
    with contextlib.closing(sqlite3.connect("log.db")) as database:
        log = days.melt("time", var_name="tag").dropna().sort_values("time")
        log.to_sql("log", database, index=False)
        database.execute("CREATE INDEX by_time ON log (time)")


def jobs(ending: str) -> Iterator[Job]:
    """In the order of a plant's life, on one store."""
    history, live, v = f"history.{ending}", f"live.{ending}", valvewatch
    tagged, tags = [history, "--tags", "tags.csv"], {"tags": "tags.csv"}
    yield "convert", [history, "--out", "out.parquet"], lambda: v.convert(history, "out.parquet")
    yield "inspect", [history], lambda: v.inspect(history)
    yield "survey", tagged, lambda: v.survey(history, **tags)
    page = ["--report", "page.html"]
    yield "survey --report", [*tagged, *page], lambda: v.survey(history, report=page[1], **tags)
    yield "fit", tagged, lambda: v.fit(history, **tags)
    yield "replay", [live], lambda: v.replay(live)
    yield "replay --report", [live, *page], lambda: v.replay(live, report=page[1])
    yield "monitor --once", [live, "--once"], lambda: list(v.monitor(live, once=True))
    yield "condition --history", ["--history"], lambda: v.condition(history=True)
    yield "turnaround", ["--by", "90d"], lambda: v.turnaround("90d")
    yield "retrain", [live], lambda: v.retrain(live)
    source, until = "sqlite:///log.db", "2025-01-24"
    span = ["--from", SECOND, "--until", until, "--query", QUERY, "--busy", "1"]
    yield (
        "pull",
        [source, "--out", "pulled", *span],
        lambda: v.pull(source, "pulled", start=SECOND, end=until, query=QUERY, busy=1),
    )


def seconds(ending: str, in_python: bool) -> dict[str, float]:
    for folder in ("valvewatch-store", "pulled"):
        shutil.rmtree(folder, ignore_errors=True)
    found = {}
    for name, arguments, call in jobs(ending):
        began = time.perf_counter()
        if in_python:
            with contextlib.redirect_stderr(io.StringIO()):
                call()
        else:
            command = [sys.executable, "-m", "valvewatch", name.split()[0], *arguments]
            if (run := subprocess.run(command, capture_output=True, check=False)).returncode:
                raise RuntimeError(run.stderr.decode())
        found[name] = time.perf_counter() - began
    return found


@click.command()
@click.option("--valves", multiple=True, default=[6, 120], help="The sizes of plant.")
def main(valves: tuple[int, ...]) -> None:
    logging.disable(logging.WARNING)
    columns = {}
    for count in valves:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            export(count)
            if not columns:
                seconds("parquet", in_python=True)  # compiles and imports
            columns[f"{count}: Parquet"] = seconds("parquet", in_python=False)
            columns[f"{count}: CSV"] = seconds("csv", in_python=False)
            columns[f"{count}: Python"] = seconds("parquet", in_python=True)
    rows = [[name, *(one[name] for one in columns.values())] for name, _, _ in jobs("")]
    click.echo(tabulate(rows, ["Seconds", *columns], floatfmt=".1f"))


if __name__ == "__main__":
    main()
