import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import valvewatch
from connectors.files import read_periods
from pipeline.clock import DAY
from pipeline.engine.alarms.events import Event
from pipeline.errors import InputError
from pipeline.jobs.monitoring.monitor import now
from pipeline.store import lifecycle, outbox, shards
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
        shards.take_shard(connection, "all", 7)
        list(shards.move_valves(connection, ["FV-101"], "all"))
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
    [again] = valvewatch.acknowledge("aaaa2", location, by="day shift", note="air leak")
    assert [(a.action, a.by, a.note) for a in again.actions[1:]] == [
        ("noted", "day shift", "air leak")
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
        shards.take_shard(connection, "p#0", 1)
        shards.save_shard(connection, "p#0", 1, position=5)
        assert shards.take_shard(connection, "p#0", 2) == 5
    with pytest.raises(shards.FencedError), store.writing() as connection:
        shards.save_shard(connection, "p#0", 1, position=9)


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
        "name is empty": lambda: valvewatch.acknowledge("aaaa1", location, by=" \u00a0\u200b"),
        "the verdict is one of": lambda: valvewatch.close_alarm("aaaa1", "fine", location),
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


LEAK = replace(RAISED, causes=("leak", "erosion"), category="maintenance-required")
SHARED = replace(
    RAISED, alarm="cccc1", valve=None, kind="process", causes=(), valves=("FV-101", "FV-103")
)


def update(event, **changes):
    return replace(event, seq=event.seq + 1, event="updated", **changes)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"category": "failure"}, "A graver category: failure, since it was shelved"),
        ({"causes": ("stiction",)}, "Another cause: stiction, since it was shelved"),
    ],
)
def test_news_breaks_through_a_shelf(store, location, box, change, why):
    save(store, LEAK)
    valvewatch.acknowledge("aaaa1", location)
    valvewatch.shelve("aaaa1", "30d", location, by="day shift", note="parts ordered")
    save(store, same := update(LEAK, causes=("erosion",)))
    assert states(location) == ["shelved"] and deliver(box) == []
    save(store, worse := update(same, **change))
    [alarm] = valvewatch.list_alarms(location)
    assert (alarm.state, alarm.actions[-1].note) == ("unacknowledged", why)
    assert deliver(box) == ["aaaa1-0", "aaaa1-1", "aaaa1-2"]

    # It outlasts its alarm: it is listed, covers a repeat and no other fault, and can be ended.
    save(store, replace(update(worse), event="cleared"))
    save(store, replace(LEAK, alarm="aaaa2"), replace(LEAK, alarm="aaaa3", **change))
    assert states(location) == ["returned-unacknowledged", "shelved", "unacknowledged"]
    [shelf] = valvewatch.list_suppressions(location)
    assert (shelf.alarm, shelf.by, shelf.note) == ("aaaa1", "day shift", "parts ordered")
    assert valvewatch.list_alarms(location)[1].shelf == shelf
    valvewatch.unshelve(shelf.alarm, location)
    assert valvewatch.list_suppressions(location) == [] and "shelved" not in states(location)


def test_a_shelf_on_one_dead_tag_hides_no_other(store, location):
    dead = replace(RAISED, kind="data", signal="flow", causes=())
    save(store, dead)
    valvewatch.shelve("aaaa1", "1d", location)
    save(store, replace(dead, alarm="aaaa2"), replace(dead, alarm="aaaa3", signal="position"))
    assert states(location) == ["shelved", "shelved", "unacknowledged"]


def test_a_shared_alarm_is_found_by_each_of_its_valves(store, location, box):
    save(store, SHARED)
    assert valvewatch.list_alarms(location, valve="LV-102") == []
    save(store, update(SHARED, valves=("FV-101", "FV-103", "LV-102")))
    [alarm] = valvewatch.list_alarms(location, valve="lv-102", kind="process")
    assert (alarm.valve, alarm.valves) == (None, ("FV-101", "FV-103", "LV-102"))
    assert valvewatch.list_alarms(location, kind="failure") == []
    assert box.count() == 2 and outbox.Outbox(store, 8, "webhook").count() == 0
    valvewatch.acknowledge("FV-103", location, note="pump trip")
    assert [one.note for one in valvewatch.list_actions(location, valve="LV-102")] == ["pump trip"]


def test_a_shared_alarm_is_suppressed_only_for_its_own_valves(store, location):
    save(store, SHARED)
    valvewatch.take_out_of_service("FV-101", location)
    assert states(location) == ["unacknowledged"]
    valvewatch.take_out_of_service("FV-103", location)
    assert states(location) == ["out-of-service"]
    valvewatch.restore(["FV-101", "FV-103"], location)
    valvewatch.shelve("cccc1", "1d", location)
    other = replace(SHARED, alarm="cccc3", valves=("FV-101", "LV-102"))
    save(store, replace(SHARED, alarm="cccc2"), other, replace(RAISED, alarm="dddd"))
    assert states(location) == ["shelved", "shelved", "unacknowledged", "unacknowledged"]


def test_an_alarm_closed_as_process_comes_back_if_it_worsens(store, location):
    save(store, LEAK)
    valvewatch.close_alarm("FV-101", "process", location)
    save(store, same := update(LEAK))
    assert states(location) == ["closed"]
    save(store, update(same, causes=("stuck",), category="failure"))
    assert states(location) == ["unacknowledged"]


def test_a_verdict_does_not_hide_a_tag_that_is_still_dead(store, location):
    save(store, dead := replace(RAISED, kind="data"))
    valvewatch.close_alarm("aaaa1", "repaired", location)
    assert states(location) == ["acknowledged"]
    save(store, replace(update(dead), event="cleared"))
    assert states(location) == ["closed"]


def test_the_history_is_searched_and_paged(store, location):
    def found(text="", **options):
        entries = valvewatch.search_history(text, location, **options).entries
        return [entry.alarm or entry.action for entry in entries]

    noise = [
        replace(RAISED, alarm=f"e{n:04}", kind="data", causes=(), time=TIME + timedelta(days=n + 1))
        for n in range(60)
    ]
    feed = replace(RAISED, alarm="ffff", valve=None, kind="data", causes=(), message="Feed silent")
    save(store, RAISED, CLEARED, *noise, feed, replace(update(feed), event="cleared"), SHARED)
    valvewatch.acknowledge("ffff", location, by="Zoë", note="Switch re-booted")
    valvewatch.take_out_of_service("LV-102", location, note="Überholung")
    valvewatch.set_valve("FV-103", location, description="Kühlwasser")
    assert found("ZOE rebooted") == ["ffff"]
    assert found("uberholung") == found("out of service") == ["out-of-service"]
    assert found("fv101 stuck") == found(kind="failure") == found("aaaa") == ["aaaa1"]
    assert found("kuhl") == found(valve="FV-103") == ["changed", "cccc1"]
    assert found("100%_") == []
    pages = [found(page=n, size=20) for n in (1, 2, 3, 4)]
    assert [len(page) for page in pages] == [20, 20, 20, 5] and pages[0][2] == "e0059"
    assert len({entry for page in pages for entry in page}) == 65


@pytest.mark.parametrize(
    "typed, kept",
    [("cloging", "clogging"), ("Errosion ", "erosion"), ("dead band", "deadband")]
    + [(word, word) for word in ("positioner", "bent stem", "sticking")],
)
def test_a_mistyped_cause_is_mended_and_any_other_is_remarked(store, location, caplog, typed, kept):
    save(store, RAISED)
    [alarm] = valvewatch.close_alarm("FV-101", "repaired", location, cause=typed)
    assert alarm.verdict.cause == kept
    assert ("got wrong" in caplog.text) == (typed == kept)


def test_a_mistyped_valve_or_folder_is_named(store, location, tmp_path):
    with pytest.raises(InputError, match="the nearest is 'FV-101'"):
        valvewatch.acknowledge("fv101", location)
    with pytest.raises(InputError, match="there is no folder"):
        valvewatch.verdict_scorecard(location, truth=tmp_path / "absent" / "truth.csv")


def test_a_second_verdict_on_a_valve_is_told_of_the_first(store, location):
    save(store, RAISED)
    valvewatch.close_alarm("FV-101", "process", location, by="day shift")
    with pytest.raises(InputError, match="day shift closed aaaa1 as process"):
        valvewatch.close_alarm("FV-101", "repaired", location)


def test_python_takes_what_it_gave(store, location):
    save(store, RAISED)
    [alarm] = valvewatch.acknowledge(valvewatch.list_alarms(location), location)
    assert valvewatch.close_alarm(alarm, "process", location)[0].state == "closed"
    assert valvewatch.set_valve("FV-101", location, criticality=1).criticality == "1"
    assert valvewatch.to_dataframe(None).empty  # as `spare_capacity` may give


def test_the_scorecard_counts_verdicts_and_exports_a_truth_file(store, location, tmp_path):
    def alarm(number, hours, **changes):
        raised = replace(LEAK, alarm=f"aaaa{number}", **changes)
        return raised, replace(update(raised), event="cleared", time=TIME + timedelta(hours=hours))

    save(store, *alarm(1, 2), *alarm(2, 6), *alarm(3, 1), *alarm(4, 1), *alarm(5, 1, kind="data"))
    save(store, SHARED)
    valvewatch.close_alarm("aaaa1", "repaired", location, cause="Leak")
    valvewatch.close_alarm("aaaa2", "false-alarm", location)
    valvewatch.close_alarm("aaaa2", "repaired", location, cause="=erosion, bad")  # corrected
    valvewatch.close_alarm("aaaa3", "No fault found", location)
    valvewatch.close_alarm(["cccc1", "aaaa5"], "process", location)
    card = valvewatch.verdict_scorecard(location, truth=tmp_path / "truth.csv")
    assert (card.alarms, card.judged, card.confirmed, card.share_confirmed) == (5, 4, 3, 0.75)
    assert (card.causes_right, card.causes_given, card.median_time_to_repair) == (1, 2, 4 * 3600)
    assert [
        (p["start"], p["end"].hour, p["cause"]) for p in read_periods(tmp_path / "truth.csv")
    ] == [
        (TIME, 11, "leak"),
        (TIME, 15, "=erosion, bad"),
    ]
    shown = CliRunner().invoke(main, ["alarms", "scorecard", "--store", location]).stdout
    assert "3 of 4 (75%)" in shown and "4 h (median)" in shown
