import json
import logging
import os
import re
import signal
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

import valvewatch
from pipeline.errors import InputError
from pipeline.jobs.monitoring import autosave
from pipeline.store.database import Store
from pipeline.store.summaries import load_summaries
from tests.monitored import FAULTS, in_order, stored_events
from tests.servers import wait_until
from valvewatch.commands.monitor import command as monitor_command

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_monitor_equals_replay_in_events_and_scores(plant, store, piped, tmp_path):
    events = piped(plant.lines, store, scores=tmp_path / "live.parquet")
    assert in_order(events) == plant.events == stored_events(store)
    valvewatch.replay(plant.live, store, scores=tmp_path / "replayed.parquet")
    live, replayed = (
        pq.read_table(tmp_path / name).to_pandas().astype({"valve": str, "signal": str})
        .sort_values(["time", "valve", "signal"], ignore_index=True)
        for name in ("live.parquet", "replayed.parquet")
    )  # fmt: skip
    assert len(live) > 3000 and live.equals(replayed)


def test_statuses_and_hourly_summaries_are_stored(plant, store, running):
    monitor = running(store)
    monitor.send(plant.lines)
    last = json.loads(plant.lines[-1])["time"]
    wait_until(
        lambda: (
            last[:19] in str(valvewatch.fleet_status(store).valves["LV-102"].time).replace(" ", "T")
        )
    )
    fleet = valvewatch.fleet_status(store)
    assert [one.running for one in fleet.monitors] == [True]
    assert [one.status for one in fleet.valves.values()] == ["healthy", "alarm", "healthy"]
    monitor.stop()
    assert not any(one.watched for one in valvewatch.fleet_status(store).valves.values())
    with Store(store) as opened, opened.reading() as connection:
        assert len(load_summaries(connection)) == 3 * sum(
            "(" not in watch.relation.signal for model in plant.models for watch in model.watches
        )


def test_bad_input_is_counted_and_the_stream_goes_on(plant, store, piped, caplog):
    row = json.loads(plant.lines[30])
    odd = [row | {"valve": "XV-9"}, row | {"time": "2026-01-03T00:00:00Z"}]
    odd = [b"{oops\n", *(json.dumps(one).encode() + b"\n" for one in odd), plant.lines[20]]
    lines = [*plant.lines[:33], *odd, re.sub(rb'"pv":[^,]*', b'"pv":NaN', plant.lines[33])]
    assert in_order(piped(lines + plant.lines[34:], store)) == plant.events
    for told in ("malformed line (1)", "'XV-9' (1)", "dated in the future", "repeated", "NaN: 1"):
        assert told in caplog.text


def test_the_same_readings_again_raise_nothing_unless_started_afresh(plant, store, piped, caplog):
    piped(plant.lines, store)
    assert piped(plant.lines, store) == [] and "--afresh" in caplog.text
    ending, *events = piped(plant.lines, store, afresh=True)
    assert (ending.valve, ending.event) == ("FV-103", "cleared")
    assert in_order(events) == plant.events == stored_events(store)


def test_a_feed_that_doubles_its_lines_is_not_told_to_start_afresh(plant, store, piped, caplog):
    assert in_order(piped([line * 2 for line in plant.lines], store)) == plant.events
    assert "repeated" in caplog.text and "--afresh" not in caplog.text


def test_an_alarm_is_given_and_saved_though_the_feed_then_idles(plant, store, running):
    monitor = running(store)
    monitor.send(plant.through(plant.events[0]))
    assert monitor.wait_for(1) == plant.events[:1]
    [alarm] = wait_until(lambda: valvewatch.list_alarms(store))
    assert valvewatch.acknowledge(alarm.alarm, store)[0].state == "acknowledged"
    monitor.send(plant.lines)
    wait_until(lambda: stored_events(store) == plant.events)
    assert valvewatch.list_alarms(store, closed=True)[0].state == "closed"


def test_a_silent_feed_is_one_alarm_that_outlasts_a_restart(plant, store, running):
    first = running(store, silence=0.3)
    first.send(plant.lines[:90])
    wait_until(lambda: first.events and first.events[-1].event == "raised")
    first.stop()
    [alarm] = [one for one in valvewatch.list_alarms(store) if not one.cleared]
    assert (alarm.valve, alarm.kind) == (None, "data")
    second = running(store)
    second.send(plant.lines[90:120])
    assert [(event.alarm, event.event) for event in second.wait_for(1)] == [
        (alarm.alarm, "cleared")
    ]


def test_a_second_monitor_is_refused_unless_it_watches_other_valves(plant, store, running, piped):
    first = running(store, valves="fv-*")
    with pytest.raises(InputError, match="another monitor is already watching FV-101"):
        piped([], store)
    assert piped(plant.lines, store, valves="LV-102") == []
    first.send(plant.through(plant.events[0]))
    first.wait_for(1)
    first.stop()
    assert in_order(piped(plant.lines, store)) == plant.events[1:]


def test_the_archive_replays_to_the_same_alarms(plant, store, piped, tmp_path):
    kept = {"archive": tmp_path / "archive", "retention": "30d"}
    piped(plant.lines, store, **kept)
    assert valvewatch.replay(tmp_path / "archive", store).events == plant.events
    piped([plant.lines[-1].replace(b"2025", b"2026", 1)], store, **kept)
    assert (tmp_path / "archive" / "date=2025-01-03").exists(), "one wrong date expires nothing"


def test_a_failing_webhook_stalls_nothing_and_gets_all_later(plant, store, piped, receiver):
    receiver.answers += [500] * 100
    assert in_order(piped(plant.lines, store, webhook=receiver.url)) == plant.events
    receiver.answers.clear()
    receiver.requests.clear()
    piped([], store, webhook=receiver.url)
    ids = [body["id"] for _, _, body in receiver.requests]
    assert ids == [f"{event.alarm}-{event.seq}" for event in plant.events]


def test_metrics_follow_the_feed(plant, store, running, caplog, receiver, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(autosave, "HEARTBEAT", 0)
    monitor = running(store, metrics_port=0, webhook=receiver.url)
    monitor.send([*plant.lines, b"oops\n"])
    url = re.search(r"http://127\.0\.0\.1:\d+/metrics", caplog.text)[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    expected = (
        f"rows_total {len(plant.lines)}.0",
        'rejects_total{reason="malformed line"} 1.0',
        'valves{status="alarm"} 1.0',
        "webhook_pending 0.0",
        'alarm_events_total{event="raised",kind="failure"} 2.0',
    )

    def shows_all():
        with direct.open(url) as answer:
            text = answer.read().decode()
        return all(line in text for line in expected) and "timestamp_seconds 0.0" not in text

    wait_until(lambda: len(receiver.requests) == len(plant.events))
    assert wait_until(shows_all)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "live.csv"}, "valvewatch replay"),
        ({"valves": "FV-1O1"}, "nearest is 'FV-101'"),
        ({"retention": timedelta(1)}, "needs --archive"),
        ({"silence": 0}, "longer than zero"),
    ],
)
def test_a_bad_option_is_named(store, options, message):
    with pytest.raises(InputError, match=message):
        valvewatch.monitor(store=store, **options)


def test_simulate_piped_to_monitor_raises_the_fault(store, command):
    plant = ["--valves", 3, "--all-tags", "--nuisances", "setpoints", "--start", "2025-01-03"]
    simulator = command("simulate", *plant, "--duration", "45min", "--fault", FAULTS[0])
    monitor = command("monitor", "--store", store, "--format", "jsonl", stdin=simulator.stdout)
    event = json.loads(monitor.communicate()[0].splitlines()[0])
    assert (event["valve"], event["event"], monitor.returncode) == ("FV-101", "raised", 0)


@posix
@pytest.mark.parametrize("ending", ["Ctrl-C", "closed pipe"])
def test_it_ends_cleanly_with_its_state_saved(plant, store, command, piped, ending):
    monitor = command("monitor", "--store", store, "--format", "jsonl")
    sent = plant.through(plant.events[0])
    monitor.stdin.write(b"".join(sent))
    monitor.stdin.flush()
    assert json.loads(monitor.stdout.readline())["event"] == "raised"
    if ending == "closed pipe":
        monitor.stdout.close()
        monitor.stdin.write(b"".join(plant.lines[len(sent) :]))
        monitor.stdin.flush()
    else:
        monitor.send_signal(signal.SIGINT)
    assert monitor.wait(60) == 0 and b"Traceback" not in monitor.stderr.read()
    assert stored_events(store)[0] == plant.events[0]
    piped(plant.lines, store)
    assert stored_events(store) == plant.events


@posix
def test_it_ends_cleanly_on_sigterm(plant, store, monkeypatch):
    def feed_and_terminate():
        with os.fdopen(into, "wb", buffering=0) as pipe:
            pipe.write(b"".join(plant.through(plant.events[0])))
            wait_until(lambda: stored_events(store))
            signal.raise_signal(signal.SIGTERM)
            wait_until(lambda: not valvewatch.fleet_status(store).monitors[0].running)

    out, into = os.pipe()
    with ThreadPoolExecutor() as pool, os.fdopen(out) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        ended = pool.submit(feed_and_terminate)
        monitor_command(["--store", str(store)], standalone_mode=False)
        ended.result()
    assert stored_events(store) == plant.events[:1]
