"""`monitor FILES --once`."""

import json
import shutil

import pytest
from click.testing import CliRunner

import valvewatch
from connectors.errors import ReadError
from connectors.history import timeline
from pipeline.errors import InputError
from pipeline.store.database import Store
from pipeline.store.summaries import load_summaries
from tests.monitored import in_order, stored_events, upset_fleet
from valvewatch.cli import main


def once(files, store, **options):
    return list(valvewatch.monitor(files, store, once=True, **options))


def summaries(store):
    with Store(store) as opened, opened.reading() as connection:
        rows = load_summaries(connection).to_pylist()
    return sorted(rows, key=lambda row: (row["valve"], row["signal"], row["start"]))


def statuses(store):
    return {name: one.status for name, one in valvewatch.fleet_status(store).valves.items()}


def test_overlapping_exports_one_by_one_leave_what_an_unbroken_monitor_does(
    plant, store, piped, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(timeline, "SLICE", 2000)
    unbroken = plant.fill(tmp_path / "unbroken")
    piped(plant.lines, unbroken)
    events = []
    for number, (first, last) in enumerate([(0, 690), (300, 2100), (1500, None), (0, None)]):
        (export := tmp_path / f"{number}.jsonl").write_bytes(
            b"".join(plant.lines[first:last][::-1])
        )
        events += once(export, store)
    assert in_order(events) == stored_events(store) == plant.events
    assert summaries(store) == summaries(unbroken) and statuses(store) == statuses(unbroken)
    assert "no newer than what was scored" in caplog.text and "Not scored" not in caplog.text
    assert [one.finished for one in valvewatch.fleet_status(store).monitors] == [True]
    assert [one.finished for one in valvewatch.fleet_status(unbroken).monitors] == [False]


def test_readings_past_until_are_left_for_a_later_run(plant, store, tmp_path):
    (export := tmp_path / "all.jsonl").write_bytes(b"".join(plant.lines))
    words = ["monitor", str(export), "--once", "--store", str(store)]
    result = CliRunner().invoke(main, [*words, "--until", plant.events[0].time.isoformat()])
    assert result.exit_code == 0 and stored_events(store) == []
    assert in_order(once(export, store)) == plant.events


def test_valves_that_witness_each_other_may_each_have_a_file(tmp_path):
    fleet = upset_fleet()
    store, frame = shutil.copytree(fleet.store, tmp_path / "store"), fleet.readings
    for _, day in frame.groupby(frame["time"].dt.date):
        once([own for _, own in day.groupby("valve")], store)
    assert stored_events(store) == in_order(fleet.events)


def test_the_command_takes_files_and_delivers_its_alarms_before_it_exits(
    plant, store, tmp_path, receiver
):
    files = [tmp_path / "late.jsonl", tmp_path / "early.jsonl"]
    files[0].write_bytes(b"".join(plant.lines[900:]))
    files[1].write_bytes(b"".join(plant.lines[:900]))
    words = ["monitor", *files, "--store", store, "--format", "jsonl", "--webhook", receiver.url]
    assert "--once" in CliRunner().invoke(main, list(map(str, words))).stderr
    result = CliRunner().invoke(main, [*map(str, words), "--once"])
    assert result.exit_code == 0
    printed = [json.loads(line)["alarm"] for line in result.stdout.splitlines()]
    assert printed == [body["alarm"] for _, _, body in receiver.requests]
    assert printed == [event.alarm for event in plant.events]


@pytest.mark.parametrize("refusals", [0, 99])
def test_the_command_tells_people_once_or_leaves_it_to_the_next_run(
    plant, store, receiver, refusals
):
    url = receiver.url.replace("http", "json")
    words = ["monitor", str(plant.live), "--store", str(store), "--once", "--notify", url]
    told = []
    for receiver.answers in [503] * refusals, [], []:
        receiver.requests.clear()
        assert CliRunner().invoke(main, words).exit_code == 0
        told.append([body["message"] for _, _, body in receiver.requests])
    first, again, last = told
    failed = {event.valve for event in plant.events if event.kind == "failure"}
    assert failed and all(valve in first[0] for valve in failed)
    assert again == (first[:1] if refusals else []) and not last


def test_a_wrong_date_at_the_end_of_an_export_costs_the_next_one_nothing(
    plant, store, tmp_path, caplog
):
    wrong = plant.lines[899].replace(b"T00:", b"T12:")
    for name, lines in {"a": [*plant.lines[:900], wrong], "b": plant.lines[900:]}.items():
        (tmp_path / f"{name}.jsonl").write_bytes(b"".join(lines))
        once(tmp_path / f"{name}.jsonl", store)
    assert stored_events(store) == plant.events and "as dated in the future" in caplog.text


def test_a_valve_that_the_exports_have_left_out_is_not_shown_as_healthy(plant, store, tmp_path):
    later = [line.replace(b"-03T", b"-04T") for line in plant.lines[:300] if b"LV-102" not in line]
    (tmp_path / "later.jsonl").write_bytes(b"".join(later))
    once(plant.live, store)
    assert statuses(store)["LV-102"] == "healthy"
    once(tmp_path / "later.jsonl", store)
    assert statuses(store)["LV-102"] == "bad-data"


def test_a_file_that_is_refused_changes_nothing(plant, store, tmp_path):
    (tmp_path / "odd.csv").write_text("time,A\n03/04/2025 09:00,1\n")
    with pytest.raises(ReadError, match="--date-order"):
        once([plant.live, tmp_path / "odd.csv"], store)
    assert not valvewatch.fleet_status(store).monitors


def test_files_of_another_plant_are_an_error(store, tmp_path):
    (tmp_path / "other.csv").write_text("time,A\n2025-03-04 09:00,1\n")
    with pytest.raises(InputError, match="no readings of any watched valve"):
        once(tmp_path / "other.csv", store)
    assert not any(one.finished for one in valvewatch.fleet_status(store).monitors)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("-", {}, "files or folders"),
        ("a.csv", {"every": "1s"}, "takes no"),
        ("absent.csv", {}, "absent"),
    ],
)
def test_what_cannot_be_run_once_is_named(store, source, options, message):
    with pytest.raises((InputError, ReadError), match=message):
        once(source, store, **options)
