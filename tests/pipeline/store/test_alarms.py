import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.alarms.events import Event
from pipeline.clock import DAY
from pipeline.errors import InputError
from pipeline.monitoring.watch import now
from pipeline.store import lifecycle, outbox, shares
from pipeline.store.alarms import save_events
from valvewatch.cli import main

TIME = datetime(2025, 3, 4, 9, tzinfo=UTC)
RAISED = Event(
    TIME, "FV-101", "aaaa1", 0, "raised", "failure", TIME, causes=("stuck",), message="Δ"
)
CLEARED = replace(RAISED, seq=1, event="cleared", message="over")
AGAIN = replace(RAISED, alarm="aaaa2", time=TIME + timedelta(hours=1))


def save(store, *events):
    with store.writing() as connection:
        outbox.post(connection, save_events(connection, events, now(), {}), ["webhook"], now())


def states(location):
    return [alarm.state for alarm in valvewatch.list_alarms(location, closed=True)]


@pytest.fixture
def box(store):
    with store.writing() as connection:
        shares.take_share(connection, "all", 7)
        list(shares.move_valves(connection, ["FV-101"], "all"))
    return outbox.Outbox(store, 7, "webhook")


def deliver(box):
    ids = [event_id for event_id, _ in box.pending()]
    for event_id in ids:
        box.delivered(event_id)
    return ids


def test_events_are_kept_whole_and_once(store, location):
    save(store, RAISED, CLEARED)
    save(store, CLEARED)
    [alarm] = valvewatch.list_alarms(location)
    assert alarm.events == (RAISED, CLEARED) and alarm.latest == RAISED


def test_an_alarm_closes_when_it_is_both_acknowledged_and_over(store, location):
    save(store, RAISED, CLEARED, AGAIN)
    assert states(location) == ["returned-unacknowledged", "unacknowledged"]
    valvewatch.acknowledge("fv-101", location, by="night shift", note="seen'; --")
    assert states(location) == ["closed", "acknowledged"]
    [again] = valvewatch.acknowledge("AAAA2", location, by="day shift")
    assert [(a.action, a.by, a.note) for a in again.actions] == [
        ("acknowledged", "night shift", "seen'; --")
    ]
    save(store, replace(CLEARED, alarm="aaaa2"))
    assert valvewatch.list_alarms(location) == []


def test_a_shelf_covers_repeats_and_ends_by_itself(store, location):
    save(store, RAISED)
    valvewatch.shelve("aaaa1", "2h", location)
    save(store, CLEARED, AGAIN, replace(AGAIN, alarm="bbbb", kind="data"))
    assert states(location) == ["closed", "shelved", "unacknowledged"]
    with store.reading() as connection:
        assert lifecycle.load_alarms(connection, now() + DAY)[1].state == "unacknowledged"
    valvewatch.unshelve("aaaa2", location)
    assert states(location)[1] == "unacknowledged"


def test_a_shelf_that_outlasts_its_alarm_is_ended_by_its_valves_name(store, location):
    save(store, RAISED)
    valvewatch.shelve("FV-101", "30d", location)
    save(store, CLEARED)
    valvewatch.unshelve("FV-101", location)
    save(store, AGAIN)
    assert states(location) == ["closed", "unacknowledged"]
    with pytest.raises(InputError, match="FV-101 has no shelf"):
        valvewatch.unshelve("FV-101", location)


def test_out_of_service_holds_back_notifications_until_restored(store, location, box):
    valvewatch.take_out_of_service("FV-101", location, note="overhaul")
    save(store, RAISED)
    save(store, CLEARED, AGAIN)
    assert states(location) == ["closed", "out-of-service"] and deliver(box) == []
    assert valvewatch.fleet_status(location).out_of_service["FV-101"].note == "overhaul"
    valvewatch.restore("FV-101", location)
    assert states(location) == ["closed", "unacknowledged"] and deliver(box) == ["aaaa2-0"]


def test_a_receiver_that_knows_of_an_alarm_hears_of_its_end(store, location, box):
    save(store, RAISED)
    assert box.count() == 1 and outbox.Outbox(store, 8, "webhook").pending() == []
    assert deliver(box) == ["aaaa1-0"]
    valvewatch.shelve("aaaa1", "1h", location)
    save(store, CLEARED)
    assert deliver(box) == ["aaaa1-1"]


def test_a_former_owner_cannot_write(store):
    with store.writing() as connection:
        shares.take_share(connection, "p#0", 1)
        shares.save_share(connection, "p#0", 1, position=5)
        assert shares.take_share(connection, "p#0", 2) == 5
    with pytest.raises(shares.FencedError), store.writing() as connection:
        shares.save_share(connection, "p#0", 1, position=9)


def test_a_mistake_is_named_and_changes_nothing(store, location):
    save(store, RAISED, AGAIN)
    mistakes = {
        "2 alarms start with": lambda: valvewatch.acknowledge("aaaa", location),
        "no alarm or valve": lambda: valvewatch.acknowledge(["aaaa1", "%%%%"], location),
        "LV-102 has no open alarm": lambda: valvewatch.acknowledge("LV-102", location),
        "in the future": lambda: valvewatch.shelve("aaaa1", "2020-01-01", location),
        "a year at most": lambda: valvewatch.shelve("aaaa1", "400d", location),
        "not out of service": lambda: valvewatch.restore("FV-101", location),
        "nearest is 'FV-101'": lambda: valvewatch.take_out_of_service("FV101", location),
        "characters": lambda: valvewatch.add_note("aaaa1", "x" * 3000, location),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
    assert valvewatch.list_actions(location) == []


def test_the_commands(store, location):
    def run(*words):
        result = CliRunner().invoke(main, ["alarms", *words, "--store", location])
        assert result.exit_code == 0, result.output
        return result.stdout

    save(store, RAISED)
    assert "shelved" in run("shelve", "aaaa1", "--for", "1h", "--by", "me")
    assert "unacknowledged" in run("unshelve", "FV-101")
    run("out-of-service", "FV-101")
    run("restore", "FV-101")
    run("note", "aaaa1", "--note", "=1+1")
    run("ack", "aaaa1")
    listed = json.loads(run("list", "--all", "--format", "jsonl"))
    assert (listed["alarm"], listed["kind"], listed["state"]) == (
        "aaaa1",
        "failure",
        "acknowledged",
    )
    log = run("log", "--format", "csv")
    assert len(log.splitlines()) == 7 and "'=1+1" in log
