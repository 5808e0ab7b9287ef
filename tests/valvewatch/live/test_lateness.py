"""Every reading that a source holds is scored once, or counted and named as not scored."""

import json
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import valvewatch
from connectors.files import ReadOptions
from connectors.streams import open_source, polled
from pipeline.jobs.monitoring.live_engine import LiveEngine
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.session import Settings
from pipeline.store.database import Store
from tests.connectors.streams.polling import look
from tests.edge_node import EdgeNode
from tests.monitored import VALVES, in_order, stored_events
from tests.servers import wait_until

QUERY = "SELECT * FROM log WHERE time >= :start AND time < :end"
START = "2025-01-03"


@pytest.fixture
def long(plant):
    """The plant's readings that its models use, each with its `minute` and the name of its tag."""
    wide = pd.DataFrame(map(json.loads, plant.lines))
    frame = wide.melt(["time", "valve"], var_name="role").dropna()
    frame["tag"] = frame["valve"] + "." + frame["role"]
    frame["minute"] = (
        pd.to_datetime(frame["time"]) - pd.Timestamp(START, tz="UTC")
    ).dt.seconds / 60
    used = [f"{model.valve}.{tag.name}" for model in plant.models for tag in model.layout.tags]
    return frame[frame["tag"].isin(used)].sort_values("minute", kind="stable", ignore_index=True)


@pytest.fixture
def scored(monkeypatch):
    """Counts how often each (channel, time) reaches the engine."""
    counts, score = Counter(), LiveEngine._score

    def counting(engine, readings):
        counts.update(zip(readings.channel.tolist(), readings.time.tolist(), strict=True))
        return score(engine, readings)

    monkeypatch.setattr(LiveEngine, "_score", counting)
    return counts


class Historian:
    """A database or a folder, which `keep` adds readings to."""

    def __init__(self, kind, folder):
        self._folder, self._files = folder / "exports", 0
        self._folder.mkdir()
        self.source, self.query = str(self._folder), None
        if kind != "folder":
            self.source = f"sqlite:///{self._folder}/plant.db"
            self.query = QUERY + " AND tag IN :tags" * (kind == "by tag")
            self.keep(pd.DataFrame(columns=["time", "tag", "value"]).astype({"value": float}))

    def keep(self, frame):
        frame, self._files = frame[["time", "tag", "value"]], self._files + 1
        if self.query:
            with closing(sqlite3.connect(self._folder / "plant.db")) as database, database:
                frame.to_sql("log", database, index=False, if_exists="append")
        elif len(frame):
            frame.to_csv(self._folder / f"{self._files}.csv", index=False)


class Stepped:
    """A monitor that looks only when told to, so that a seed decides all that happens."""

    def __init__(self, store, historian, run):
        self._stack, self.dropped = ExitStack(), Counter()
        opened = self._stack.enter_context(Store(store))
        self._stack.enter_context(opened.holding(run))
        self.monitor = Monitor(opened, run, Settings(lags=True))
        self.monitor.take_all("plant", "plant")
        given = {"query": historian.query, "since": pd.Timestamp(START).value // 1000 - 1}
        tags, progress = self.monitor.tags(), self.monitor.progress()
        source = open_source(
            historian.source, tags, scored=progress, holes=self.monitor.holes(), **given
        )
        self._source = self._stack.enter_context(source)
        if historian.query:
            source._historian.busy = 1

    def step(self):
        batch = look(self._source, 1 if isinstance(self._source, polled.PolledHistorian) else 2)
        self.monitor.feed(batch.tables, backfill=batch.backfill)
        self.dropped += self.monitor.take_results().dropped

    def stop(self, save=True):
        if save:
            self.monitor.save()
        self._stack.close()


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(polled, "NO_BURDEN", 1e6)


def arrivals(frame, delays, random, steps):
    cuts = np.sort(random.uniform(0, (frame["minute"] + delays).max(), steps))
    parts = frame.groupby(np.searchsorted(cuts, frame["minute"] + delays))
    return [part.sample(frac=1, random_state=random) for _, part in parts]


@pytest.mark.parametrize("seed", range(6))
def test_delays_backlogs_and_restarts_lose_no_reading_and_change_no_alarm(
    plant, store, long, scored, tmp_path, seed
):
    random = np.random.default_rng(seed)
    historian = Historian(["by tag", "folder", "all tags"][seed % 3], tmp_path)
    # One valve is ten minutes behind, and one three hours. The third's collector loses its link.
    near, far, cut_off = random.permutation(VALVES)
    delays = long["valve"].map({near: 10.0, far: 180.0, cut_off: 0.0})
    down = (long["valve"] == cut_off) & long["minute"].between(40, 130)
    delays[down] = 130 - long["minute"][down]
    delays += 8.0 * (
        long["tag"] == f"{near}.flow"
    )  # One tag is stored later than its valve's others.
    running = Stepped(store, historian, run := 1)
    for part in arrivals(long, delays, random, 10):
        historian.keep(part)
        if random.random() < 0.4:
            running.stop()
            running = Stepped(store, historian, run := run + 1)
        running.step()
        assert {reason for reason, _ in running.dropped} <= {"repeated"}
    running.monitor.finish()
    running.stop()
    assert len(scored) == scored.total() == len(long)
    assert stored_events(store) == plant.events


@pytest.mark.parametrize("seed", range(4))
def test_what_comes_too_late_is_counted_under_its_tag_and_costs_no_other_valve(
    store, long, scored, tmp_path, seed
):
    random = np.random.default_rng(seed)
    historian = Historian(["by tag", "folder"][seed % 2], tmp_path)
    own = long["valve"] == random.choice(VALVES)
    delays = own * (random.random(len(long)) < 0.1) * random.uniform(0, 120, len(long))
    delays += 100 * (own & (long["role"] == "flow") & (long["minute"] < 50))
    running = Stepped(store, historian, 1)
    for part in arrivals(long, delays, random, 8):
        historian.keep(part)
        running.step()
    running.monitor.finish()
    names = [name for valve in running.monitor.progress() for name in valve]
    running.stop()
    lost = Counter(long["tag"]) - Counter(names[channel] for channel, _ in scored)
    assert len(scored) == scored.total() and lost and set(lost) <= set(long["tag"][own])
    assert running.dropped == {("late", tag): count for tag, count in lost.items()}


@pytest.mark.parametrize("kind", ["by tag", "all tags", "folder"])
@pytest.mark.parametrize("stopped", [True, False])
def test_gaps_that_are_filled_during_or_after_a_restart_are_counted_once(
    store, long, tmp_path, kind, stopped
):
    historian = Historian(kind, tmp_path)
    gaps = (long["valve"] == "FV-101") & long["minute"].between(20, 50)
    gaps |= (long["tag"] == "FV-101.flow") & long["minute"].between(80, 85)
    historian.keep(long[~gaps])
    for run in 1, 2, 3:
        if run == 2 and stopped:
            historian.keep(long[gaps])
        running = Stepped(store, historian, run)
        running.step()
        if run == 2 and not stopped:
            historian.keep(long[gaps])
        running.step()
        running.monitor.finish()
        running.stop()
        late = {tag: n for (why, tag), n in running.dropped.items() if why == "late"}
        assert late == (Counter(long["tag"][gaps]) if run == 2 else {})


def test_a_running_monitor_finds_the_failure_of_a_valve_that_is_behind_after_a_restart(
    plant, store, long, running, tmp_path
):
    historian, behind = Historian("by tag", tmp_path), long["valve"] == "FV-103"
    options = {"query": historian.query, "reading": ReadOptions(start=START), "every": "0.05s"}
    historian.keep(long[~behind | (long["minute"] < 20)])
    first = running(store, historian.source, **options)
    wait_until(lambda: any(event.event == "cleared" for event in first.events))
    first.stop()
    running(store, historian.source, **options)
    historian.keep(long[behind & (long["minute"] >= 20)])
    wait_until(lambda: stored_events(store) == plant.events)


def test_a_row_from_the_future_in_a_folder_is_named_and_hides_no_failure(
    plant, store, long, running, tmp_path, caplog
):
    historian, early = Historian("folder", tmp_path), long["minute"] < 100
    wrong = pd.DataFrame({"time": ["2025-01-03T14:00:00Z", "2099-01-01T00:00:00Z"]})
    historian.keep(pd.concat([long[early], wrong.assign(tag="FV-103.position", value=50.0)]))
    monitor = running(store, historian.source, every="0.05s")
    wait_until(lambda: any(event.event == "cleared" for event in monitor.events))
    historian.keep(long[~early])
    wait_until(lambda: stored_events(store) == plant.events)
    monitor.stop()
    assert "Not scored, as dated in the future: FV-103.position (2)." in caplog.text


def test_a_clock_that_is_wrong_for_four_minutes_costs_only_those(plant, store, piped, caplog):
    def dated(line):
        wrong = b"T01:30" <= line[line.index(b"T0") :][:6] < b"T01:34"
        return line.replace(b"T01:", b"T21:") if wrong else line

    events = in_order(piped(list(map(dated, plant.lines)), store))
    assert [one for one in events if one.kind == "failure"][-1].valve == "FV-103"
    assert "FV-103.position (24)" in caplog.text and "late (" not in caplog.text


def test_history_that_an_edge_node_sends_after_live_data_is_scored(
    plant, store, long, scored, running, piped, mosquitto, caplog, tmp_path
):
    node, own = EdgeNode(mosquitto), long[long["valve"] == "FV-101"]
    rows = [
        (datetime.fromisoformat(time), dict(zip(row["tag"], row["value"], strict=True)))
        for time, row in own[own["minute"] < 90].groupby("time")
    ]
    monitor = running(store, f"{mosquitto.url}/spBv1.0/#", valves="FV-101")
    node.publish([node.birth(*rows[0]), *(node.data(*row) for row in rows[1:120]), node.death()])
    node.publish([node.birth(*rows[400]), *(node.data(*row) for row in rows[401:430])])
    wait_until(lambda: "offline" in caplog.text)
    node.publish([node.data(*row, stored=True) for row in rows[120:400]])
    node.publish([node.data(*row) for row in rows[430:]])
    tags = len(rows[0][1])
    wait_until(lambda: len(scored) == (len(rows) + 1) * tags)  # with the death's bad readings
    monitor.stop()
    unbroken = piped(plant.lines, plant.fill(tmp_path / "unbroken"), valves="FV-101")
    assert unbroken and "Not scored" not in caplog.text
    steps = [[(one.kind, one.event, one.time) for one in run] for run in (monitor.events, unbroken)]
    assert steps[0] == steps[1]


@pytest.mark.parametrize("year", [b"2099", b"1999", b"2026"])
@pytest.mark.parametrize("place", [0, 1000, 10**6])
def test_a_replay_leaves_out_a_row_that_is_dated_far_from_the_rest(
    plant, tmp_path, caplog, year, place
):
    lines = plant.lines.copy()
    lines.insert(place, lines[30].replace(b"2025", year, 1))
    (tmp_path / "live.jsonl").write_bytes(b"".join(lines))
    replayed = valvewatch.replay(tmp_path / "live.jsonl", plant.store)
    assert replayed == valvewatch.replay(plant.live, plant.store)
    assert f"far from all the rest: {json.loads(plant.lines[30])['valve']}." in caplog.text
