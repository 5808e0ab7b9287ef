"""Measures what one refresh of the fleet page costs its server, with 50,000 open alarms.

    python benchmarks/fleet_page.py [--valves 400] [--standing 1] [--open-alarms 50000]

One simulated valve is fitted and copied. The alarms are shared evenly: each valve has `--standing`
failure alarms, and the rest are data alarms that have ended. The first 400 valves, which head the
list, have a week of summaries. Every valve has daily figures and a week of its condition, and every
third a finding of the survey. Before each refresh ten alarms are raised, ten are updated and one is
acknowledged, as if a monitor and its users were at work.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pyarrow as pa

import valvewatch
from pipeline.clock import as_time
from pipeline.engine.alarms.events import Event
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.method.finding import finding
from pipeline.store import models, shards, surveys
from pipeline.store.alarms import save_events
from pipeline.store.condition import save_condition
from pipeline.store.database import Store
from pipeline.store.summaries import save_summaries

REFRESHES, WITH_SUMMARIES, MONITOR = 20, 400, 1
PLANT = {"valves": 1, "period": "60s", "all_tags": True}
END = datetime(2025, 1, 22, tzinfo=UTC)


def add_valves(store: Store, folder: Path, names: list[str]) -> Event:
    """Fill the store with copies of one valve, and return a real alarm of it."""
    valvewatch.simulate(folder / "history.parquet", days=14, **PLANT)
    valvewatch.fit(folder / "history.parquet", folder / "one")
    with Store(folder / "one") as first, first.reading() as connection:
        (valve,), (model,) = (
            models.list_valves(connection).values(),
            models.models_in_use(connection),
        )
        survey = connection.execute(surveys.surveys.select()).one()._asdict()
        days = [row._asdict() for row in connection.execute(surveys.days.select())]
    found = [asdict(finding("stiction", "It sticks by about 3% of travel.", (0, 1)))]
    week = valvewatch.simulate(start="2025-01-15", days=7, faults="FV-101,clogging,5d", **PLANT)
    summaries, steps = Summaries(engine := Engine([model])), list(engine.feed(week.table()))
    hours = pa.concat_tables(map(summaries.add, steps))
    condition = [row for step in steps for row in step.condition]
    with store.writing() as connection:
        for number, name in enumerate(names):
            own = {"valve": name, "findings": None if number % 3 else found}
            connection.execute(surveys.surveys.insert(), survey | own)
            connection.execute(surveys.days.insert(), [day | {"valve": name} for day in days])
            copy = replace(model, layout=replace(model.layout, valve=name))
            unfitted = replace(valve, valve=name, version=None, baseline=None)
            models.add_version(connection, unfitted, copy, "fit")
            save_condition(connection, [replace(row, valve=name) for row in condition])
        for name in names[:WITH_SUMMARIES]:
            save_summaries(connection, hours.set_column(0, "valve", pa.array([name] * len(hours))))
    return next(event for step in steps for event in step.events if event.kind == "failure")


def alarms(failure: Event, names: list[str], standing: int, count: int) -> Iterator[Event]:
    ids = np.random.default_rng(0)
    for number in range(count):
        valve, time = names[number % len(names)], END - timedelta(seconds=number)
        if number < standing * len(names):
            yield replace(failure, valve=valve, alarm=ids.bytes(8).hex())
        else:
            outage = Event(time, valve, ids.bytes(8).hex(), 0, "raised", "data", time)
            yield from (outage, replace(outage, seq=1, event="cleared"))


def pretend_to_monitor(store: Store, names: list[str], events: list[Event]) -> None:
    now = as_time(datetime.now(UTC))
    statuses = msgspec.msgpack.encode([(name, "alarm", as_time(END)) for name in names])
    with store.writing() as connection:
        shards.beat(connection, MONITOR, "benchmark", now, now)
        shards.take_shard(connection, "all", MONITOR)
        list(shards.move_valves(connection, names, "all"))
        shards.save_shard(connection, "all", MONITOR, statuses=statuses)
        save_events(connection, events, now, {})


def measure(server: psutil.Process, url: str) -> tuple[float, float]:
    before = sum(server.cpu_times()[:2])
    with urllib.request.urlopen(url) as answer:
        return len(answer.read()) / 1e6, sum(server.cpu_times()[:2]) - before


def main(folder: Path, valves: int, standing: int, open_alarms: int) -> None:
    names = [f"V-{number:05}" for number in range(valves)]
    command = [sys.executable, "-m", "valvewatch", "serve", "--port", "0", "--store", folder]
    with Store(folder, create=True) as store, store.holding(MONITOR):
        events = list(alarms(add_valves(store, folder, names), names, standing, open_alarms))
        pretend_to_monitor(store, names, events)
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stderr.readline())[0] + "api/fleet"
                print(f"{valves:,} valves, {open_alarms:,} alarms, {standing * valves:,} standing")
                print("first look: {:.2f} MB, {:.1f} s of CPU".format(*measure(server, url)))
                costs = []
                for turn in range(REFRESHES):
                    some = events[10 * turn : 10 * turn + 10]
                    news = [replace(one, seq=1, event="updated") for one in some]
                    news += [replace(one, alarm=f"new{one.alarm}", kind="data") for one in some]
                    pretend_to_monitor(store, names, news)
                    valvewatch.acknowledge(some[0].alarm, store, by="benchmark")
                    costs.append(measure(server, url))
                sizes, times = np.transpose(costs)
                print(
                    f"refresh: {max(sizes):.2f} MB, {times.mean():.2f} s, worst {max(times):.2f} s"
                )
                print(f"memory: {server.memory_info().rss / 1e6:.0f} MB")
            finally:
                server.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--valves", type=int, default=400)
    parser.add_argument("--standing", type=int, default=1)
    parser.add_argument("--open-alarms", type=int, default=50_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
