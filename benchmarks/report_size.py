"""Measures both pages on a large fleet: their size, their cost, and how soon Chromium shows them.

    python benchmarks/report_size.py [FOLDER] [--valves 20] [--copies 20]

Twenty simulated valves are fitted, and each is copied twenty times. A valve's data is compressed
on its own, so the copies do not make the page smaller. FOLDER keeps the store and the report.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from playwright.sync_api import sync_playwright

import valvewatch
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.store import models
from pipeline.store.condition import save_condition
from pipeline.store.database import Store
from pipeline.store.summaries import save_summaries

DAYS, PERIOD = 30, "60s"
COMMAND = [sys.executable, "-m", "valvewatch"]
FAULTS = ["FV-101,stiction,20d", "FV-103,erosion,5d,grow=25d"]


def build(folder: Path, count: int, copies: int) -> None:
    valvewatch.simulate(valves=count, days=14, period=PERIOD, out=folder / "history.parquet")
    valvewatch.fit(folder / "history.parquet", folder / "first")
    with Store(folder / "first") as store, store.reading() as connection:
        valves, fitted = models.list_valves(connection), models.models_in_use(connection)
    with Store(folder / "store", create=True) as store, store.writing() as connection:
        for copy in range(copies):
            for model in fitted:
                name = f"{model.valve}/{copy}"
                valve = replace(valves[model.valve], valve=name, version=None, baseline=None)
                renamed = replace(model, layout=replace(model.layout, valve=name))
                models.add_version(connection, valve, renamed, "fit")
    live = valvewatch.simulate(
        valves=count, start="2025-01-15", days=DAYS, period=PERIOD, faults=FAULTS
    ).table()
    (folder / "live").mkdir()
    for copy in range(copies):
        names = pc.binary_join_element_wise(live["valve"].cast(pa.string()), str(copy), "/")
        table = live.set_column(live.schema.get_field_index("valve"), "valve", names)
        pyarrow.parquet.write_table(table, folder / "live" / f"{copy}.parquet")


def fill_store(folder: Path, count: int) -> None:
    """Save the hours and days that a monitor would have, and let one see the last readings."""
    lines = ""
    with Store(folder / "store") as store, store.writing() as connection:
        engine = Engine(models.models_in_use(connection))
        hours = Summaries(engine)
        for table in map(pyarrow.parquet.read_table, (folder / "live").iterdir()):
            for step in engine.feed(table):
                save_summaries(connection, hours.add(step))
                save_condition(connection, step.condition)
            last = table[-20 * count :].to_pandas()
            lines += last.to_json(orient="records", lines=True, date_format="iso")
    monitor = [*COMMAND, "monitor", "--store", folder / "store"]
    subprocess.run(monitor, input=lines.encode(), capture_output=True, check=True)


def replay_time(folder: Path, report: Path | None) -> float:
    start = time.process_time()
    valvewatch.replay(folder / "live", folder / "store", report=report)
    return time.process_time() - start


def browse(title: str, url: str) -> None:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def clocks() -> np.ndarray:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            busy = next(one["value"] for one in metrics if one["name"] == "TaskDuration")
            return np.array([time.perf_counter(), busy])

        start = clocks()
        page.goto(url)
        first = page.wait_for_selector("#list tbody a")
        listed = clocks()
        first.click()
        page.wait_for_selector("#evidence[aria-busy=false]")
        for step, (waited, busy) in {"list": listed - start, "valve": clocks() - listed}.items():
            print(f"{title}, {step}: {waited:.1f} s, with {busy:.1f} s of the page's CPU")


def main(folder: Path, valves: int, copies: int) -> None:
    if not (folder / "live").exists():
        build(folder, valves, copies)
        fill_store(folder, valves)
    report = folder / "report.html"
    valvewatch.replay(folder / "live" / "0.parquet", folder / "store", report=report)  # compiles
    print(f"{valves * copies} valves, {DAYS} days at {PERIOD}")
    print(f"replay alone: {replay_time(folder, None):.1f} s of CPU")
    print(f"with the report: {replay_time(folder, report):.1f} s of CPU")
    print(f"size: {report.stat().st_size / 1e6:.1f} MB")
    browse("report", report.as_uri())
    serve = [*COMMAND, "serve", "--port", "0", "--store", folder / "store"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            browse("fleet page", re.search(r"http://\S+", server.stderr.readline())[0])
        finally:
            server.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--valves", type=int, default=20, help="At least 3.")
    parser.add_argument("--copies", type=int, default=20)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(given.folder or scratch).resolve()
        kept.mkdir(exist_ok=True)
        main(kept, given.valves, given.copies)
