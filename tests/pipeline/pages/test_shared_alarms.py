"""A valve that leaves a shared alarm is no longer held to be in it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import valvewatch
from pipeline.errors import InputError
from pipeline.jobs.maintenance.messages import Writer
from pipeline.jobs.maintenance.unjudged import _standing
from pipeline.pages.episodes import episodes_by_valve
from pipeline.pages.live.fleet import LiveFleet, Selection
from pipeline.store.database import Store
from tests.desk import save
from tests.monitored import VALVES, plant

TIME = datetime(2025, 3, 4, 9, tzinfo=UTC)
LEAVER, *STAYERS = VALVES


def events_of(kind):
    raised = valvewatch.Event(TIME, None, "ours", 0, "raised", kind, TIME, message="Upset")
    left = replace(raised, time=TIME + timedelta(hours=1), seq=1, event="updated", message="Left")
    over = replace(left, time=TIME + timedelta(hours=2), seq=2, event="cleared")
    named = VALVES, STAYERS, STAYERS
    return [replace(e, valves=tuple(v)) for e, v in zip((raised, left, over), named, strict=True)]


@pytest.mark.parametrize("kind", ["process", "data"])
def test_in_the_store_and_then_nobody_need_acknowledge_its_end(tmp_path, kind):
    raised, left, over = events_of(kind)
    with Store(plant().fill(tmp_path)) as store:
        live = LiveFleet(store)

        def alarmed():
            return sorted(one.valve for one in live.entries(Selection()) if one.episodes)

        save(store, raised)
        assert alarmed() == VALVES
        save(store, left)
        [alarm] = valvewatch.list_alarms(store)
        assert alarmed() == STAYERS and alarm.latest.message == "Upset"
        assert live.listing(Selection(valve=LEAVER))["opened"]["episodes"][0].cleared == left.time
        assert f"Valves: {', '.join(STAYERS)}" in Writer({}, "").news([("new", alarm)]).body
        with store.reading() as connection:
            assert {*_standing(connection, 0)} - {""} == {*STAYERS}
        with pytest.raises(InputError, match="no open alarm"):
            valvewatch.acknowledge(LEAVER, store)
        save(store, over)
        assert not alarmed() and not valvewatch.list_alarms(store)
        assert [one.state for one in valvewatch.list_alarms(store, closed=True)] == ["closed"]


def test_in_a_report():
    _, left, over = events = events_of("process")
    found = episodes_by_valve(events)
    assert [found[valve][0].cleared for valve in VALVES] == [left.time, over.time, over.time]
    assert {own[0].latest.message for own in found.values()} == {"Upset"}
