"""What follows from each verdict, on a plant that is monitored a day or so at a time."""

import functools
import io
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sql
from click.testing import CliRunner

import valvewatch
from pipeline.errors import InputError
from pipeline.store.database import Store
from pipeline.store.kept_readings import kept_readings
from tests.servers import wait_until
from valvewatch.cli import main

COMMON = {"valves": 1, "period": 60, "nuisances": "setpoints,daily,wander"}
PLANTS = {
    "all tags": {"all_tags": True},
    "no pressures": {"all_tags": True, "drop": "inlet_pressure,outlet_pressure"},
    "four tags": {"four_tags": True, "period": 30},
    "one header": {"all_tags": True, "valves": 3},
    "a group with no pressures": {
        "all_tags": True,
        "drop": "inlet_pressure,outlet_pressure",
        "valves": 4,
        "loops": "flow",
        "period": 300,
    },
}


class Site:
    def __init__(self, store, options, piped):
        self.store, self._options, self._piped = store, options, piped
        self._time = datetime(2025, 1, 15)

    def lines(self, hours, *faults):
        """Give the next readings. Each fault of FV-101 is there from their start."""
        feed, start, self._time = io.BytesIO(), self._time, self._time + timedelta(hours=hours)
        faults = [f"FV-101,{fault.replace(' ', ',0h,')}" for fault in faults]
        span = {"start": start.isoformat(), "duration": f"{hours}h"}
        valvewatch.simulate(feed, faults=faults, **span, **self._options)
        return [feed.getvalue()]

    def run(self, hours, *faults):
        """Give the alarms that are raised."""
        events = self._piped(self.lines(hours, *faults), self.store)
        return [event for event in events if event.event == "raised"]

    def close(self, verdict="repaired", alarm="FV-101", **options):
        """The work was done after the readings so far, unless it is said otherwise."""
        options = {"at": self._time} | options
        return valvewatch.close_alarm(alarm, verdict, self.store, by="Ann", **options)[0].verdict

    @property
    def repair(self):
        return valvewatch.fleet_status(self.store).repairs["FV-101"]

    @property
    def model(self):
        return valvewatch.show_model("FV-101", self.store)

    def kept(self):
        with Store(self.store) as store, store.reading() as connection:
            return connection.scalar(sql.select(sql.func.count()).select_from(kept_readings))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    @functools.cache
    def fit(name):
        store = tmp_path_factory.mktemp("fitted")
        history = valvewatch.simulate(days=14, **COMMON | PLANTS[name]).table()
        valvewatch.fit(history, store, model="trend")
        return store

    return fit


@pytest.fixture
def site_with(fitted, tmp_path, piped):
    def start(name):
        store = shutil.copytree(fitted(name), tmp_path / name)
        return Site(store, COMMON | PLANTS[name], piped)

    return start


@pytest.fixture
def site(site_with):
    return site_with("all tags")


def test_a_repair_ends_the_alarm_and_is_confirmed_with_before_and_after(site):
    assert site.run(6, "clogging size=20")
    assert site.close(cause="Clogging").check == "checking"
    assert valvewatch.list_alarms(site.store) == []
    assert site.run(8) == []
    (alarm,) = valvewatch.list_alarms(site.store, closed=True)
    assert alarm.events[-1].message == "Closed as repaired by Ann"
    assert site.repair.check == "confirmed"
    before, after = (float(word[:-1]) for word in site.repair.outcome.split() if word[-1] == "%")
    assert 17 < before < 23 and after < 3
    assert site.run(72) == [] and site.kept() == 0 and site.model.version == 1
    card = valvewatch.verdict_scorecard(site.store)
    assert (card.confirmed, card.causes_right) == (1, 1)


def test_a_repair_that_is_recorded_late_is_checked_at_once(site):
    site.run(3, "clogging size=20")
    site.run(12)
    assert site.close(at="2025-01-15T03:00").check == "confirmed"


@pytest.mark.parametrize("fed", ["by the hour", "at once"])
@pytest.mark.parametrize("left", [(), ("clogging size=20",)])
def test_readings_that_lag_are_not_held_against_a_repair(site, piped, fed, left):
    site.run(6, "clogging size=20")
    lagging = site.lines(12.5, "clogging size=20")
    verdict = site.close()
    lines = b"".join([*lagging, *site.lines(8, *left)]).splitlines(keepends=True)
    step = 60 if fed == "by the hour" else len(lines)
    events = [e for n in range(0, len(lines), step) for e in piped(lines[n : n + step], site.store)]

    [cleared] = [event for event in events if event.event == "cleared"]
    assert timedelta() <= cleared.time - verdict.at < timedelta(minutes=5)
    assert [one.time > verdict.at for one in events if one.event == "raised"] == [True] * len(left)
    assert site.repair.check == ("failed" if left else "confirmed")
    assert len(valvewatch.turnaround("4w", site.store).jobs) == len(left)
    [fault] = valvewatch.verdict_scorecard(site.store).faults
    assert fault.end == verdict.at == datetime(2025, 1, 15, 18, 30, tzinfo=UTC)


def test_a_fault_that_came_again_before_its_repair_is_settled_by_it(site, piped):
    site.run(3, "clogging size=20")
    lagging = [*site.lines(12), *site.lines(3, "clogging size=20")]
    site.close()
    assert "raised" in [event.event for event in piped(lagging, site.store)]
    assert site.run(8) == []
    assert site.repair.check == "confirmed" and valvewatch.list_alarms(site.store) == []


def test_a_new_trim_is_learned_only_from_after_it_was_fitted(site, piped):
    site.run(3, "clogging size=20")
    lagging = site.lines(60, "clogging size=20")
    verdict = site.close(new_trim=True)
    events = piped([*lagging, *site.lines(54, "erosion size=40")], site.store)
    assert "raised" not in [event.event for event in events]
    assert site.repair.check == "relearned" and site.model.start >= verdict.at


def test_with_no_time_a_repair_is_of_now_and_can_be_dated_later(site):
    site.run(6, "clogging size=20")
    assert abs(site.close(at=None).at - datetime.now(UTC)) < timedelta(minutes=1)
    site.run(6, "clogging size=20")
    site.run(8)
    assert site.repair.check == "checking"

    def close(at):
        words = ["alarms", "close", "FV-101", "--as", "repaired", "--store", str(site.store)]
        return CliRunner().invoke(main, [*words, "--at", at])

    for at, told in [("2150-01-01", "yet to come"), ("2025-01-14", "raised"), ("noon", "a time")]:
        assert (close(at).exit_code, told in close(at).stderr) == (2, True)
    assert close("2025-01-15 13:00+01:00").exit_code == 0
    assert (site.repair.check, site.repair.at.hour) == ("confirmed", 12)


@pytest.mark.parametrize(
    ("tags", "fault", "left", "hours"),
    [
        ("all tags", "clogging size=20", "clogging size=20", 8),
        ("all tags", "clogging size=20", "clogging size=9", 8),
        ("all tags", "stiction size=4", "stiction size=4", 8),
        ("no pressures", "clogging size=30", "clogging size=30", 48),
        ("four tags", "stiction size=3", "stiction size=3", 24),
    ],
)
def test_a_fault_that_is_still_there_is_said_to_be(site_with, tags, fault, left, hours):
    site = site_with(tags)
    site.run(hours, fault)
    valvewatch.shelve("FV-101", "4w", site.store)
    site.close()
    site.run(hours, left)
    assert site.repair.check == "failed" and "still there" in site.repair.outcome
    assert valvewatch.list_suppressions(site.store) == []  # the shelf has ended with the repair
    assert [job.valve for job in valvewatch.turnaround("4w", site.store).jobs] == ["FV-101"]
    assert site.model.version == 1 and site.kept() == 0


def test_a_new_trim_is_learned_twice_and_then_watched(site):
    site.run(6, "clogging size=20")
    site.close()
    assert site.run(12, "erosion size=40") == []
    assert site.repair.check == "relearning"
    valvewatch.rename_valve("FV-101", "ZV-9", site.store)
    valvewatch.rename_valve("ZV-9", "FV-101", site.store)
    assert site.run(48, "erosion size=40") == []
    assert (site.repair.check, site.model.version, site.model.baseline) == ("relearned", 2, 2)
    assert site.run(12 * 24, "erosion size=40") == []
    assert site.model.baseline == 3 and site.kept() == 0
    assert site.model.end - site.model.start > timedelta(days=13.9)
    (alarm,) = site.run(6, "erosion size=20")
    assert alarm.kind == "failure" and alarm.measured < alarm.expected


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_new_trim_on_the_side_of_the_fault_must_be_announced(site, database, request):
    if database == "postgresql":
        site.store = request.getfixturevalue("postgres").new_database()
        history = valvewatch.simulate(days=7, **COMMON | PLANTS["all tags"]).table()
        valvewatch.fit(history, site.store, model="trend")
    site.run(6, "erosion size=20")
    site.close()
    site.run(8, "erosion size=60")
    assert "--new-trim" in site.repair.outcome
    assert site.close(new_trim=True).check == "relearning"
    assert site.run(54, "erosion size=60") == []
    assert site.repair.check == "relearned"


@pytest.mark.parametrize("growth", ["size=35,grow=2d", "size=50,grow=12h"])
def test_a_fault_that_grows_after_a_repair_is_no_new_trim(site, growth):
    site.run(6, "position-sensor size=5")
    site.close()
    assert [one.signal for one in site.run(72, f"clogging {growth}")] == ["flow"]
    assert site.model.version == 1


def test_a_fault_that_hides_in_a_low_flow_is_not_taken_for_repaired(site_with):
    site = site_with("no pressures")
    site.run(60, "clogging size=30")
    site._options = site._options | {"rates": "2025-01-16,25"}
    site.run(30, "clogging size=30")
    site.close()
    site.run(60, "clogging size=30")
    assert site.repair.check in ("checking", "failed") and site.model.version == 1


def test_a_passing_upset_of_the_header_is_no_new_trim(site_with):
    site = site_with("no pressures")
    site.run(6, "position-sensor size=5")
    site.close()
    site.run(26, "header size=-70")  # more flow: the side away from the fault
    assert site.repair.check == "relearning"
    site.run(60)
    assert (site.repair.check, site.model.version) == ("confirmed", 1)


def test_closing_an_older_alarm_does_not_end_the_relearning(site):
    (older,) = site.run(2, "clogging size=20")
    site.run(12)
    site.run(2, "clogging size=20")
    site.close(new_trim=True)
    assert "newer alarm" in site.close(alarm=older.alarm).outcome
    assert site.repair.check == "relearning"


def test_a_running_monitor_takes_up_a_verdict(site, running):
    monitor = running(site.store)
    monitor.send(site.lines(4, "clogging size=20"))
    wait_until(
        lambda: (
            (one := valvewatch.fleet_status(site.store).valves.get("FV-101"))
            and one.time
            and f"{one.time:%H:%M}" > "03:55"
        )
    )
    site.close()
    lines = site.lines(54, "erosion size=40")[0].splitlines(keepends=True)
    monitor.send(lines[:3])
    wait_until(lambda: any(event.event == "cleared" for event in monitor.events))
    monitor.send(lines[3:])
    wait_until(lambda: site.repair.check == "relearned" or monitor.error)
    assert site.model.baseline == 2
    assert sum(event.event == "raised" for event in monitor.events) == 1


@pytest.mark.parametrize("verdict", ["false-alarm", "no-fault-found"])
def test_the_same_deviation_is_tolerated_until_a_rollback(site, verdict):
    assert site.run(12, "clogging size=7")
    assert "Version 2" in site.close(verdict).outcome
    assert site.run(48, "clogging size=7") == []
    assert verdict in site.model.reason and site.model.baseline == 1
    valvewatch.rollback("FV-101", site.store)
    assert site.run(12, "clogging size=7")


@pytest.mark.parametrize("other", ["clogging size=13", "erosion size=7", "stiction size=3"])
def test_a_larger_or_another_deviation_still_alarms(site, other):
    site.run(12, "clogging size=7")
    site.close("false-alarm")
    assert [one.kind for one in site.run(12, other)][:1] == ["failure"]


@pytest.mark.parametrize(
    ("tags", "fault", "sizes", "hours"),
    [
        ("all tags", "clogging", (6, 8, 10, 12, 13, 14, 15), 24),
        ("all tags", "actuator", (2, 2.5, 3, 3.5, 4, 4.5, 5), 24),
        ("all tags", "stiction", (1.2, 1.6, 2, 2.5, 3), 24),
        ("no pressures", "clogging", (10, 12, 14, 16), 96),
        ("four tags", "stiction", (2, 2.3, 2.6, 3), 48),
    ],
)
def test_verdicts_cannot_walk_the_band_past_the_limit(site_with, tags, fault, sizes, hours):
    site = site_with(tags)
    for size in (*sizes, sizes[-1]):
        site.run(hours, f"{fault} size={size}")
        for alarm in valvewatch.list_alarms(site.store):
            site.close("false-alarm", alarm.alarm)
    assert site.model.version > 1
    assert "failure" in [one.kind for one in site.run(hours, f"{fault} size={sizes[-1]}")]


@pytest.mark.parametrize(("hours", "after"), [(2, 0), (2, 12), (12, 12)])
def test_an_episode_is_not_tolerated_as_an_offset(site, hours, after):
    notices = site.model.notices
    assert site.run(hours, "position-sensor size=3.5")
    if after:
        site.run(after)
    assert "episode" in site.close("false-alarm").outcome
    assert (site.model.version, site.model.notices) == (1, notices)
    assert site.run(2, "position-sensor size=3.5")


@pytest.mark.parametrize("tags", ["all tags", "a group with no pressures"])
def test_a_sound_repair_does_not_fail_while_its_header_is_low(site_with, tags):
    site = site_with(tags)
    assert site.run(72, "clogging size=30")
    site.close()
    assert "failure" not in [one.kind for one in site.run(96, "header size=40")]
    assert site.repair.check in ("checking", "confirmed")
    site.run(72)
    assert (site.repair.check, site.model.version) == ("confirmed", 1)


def test_a_slight_cycle_of_a_loop_is_tolerated(site_with):
    site = site_with("four tags")
    assert site.run(24, "stiction size=2.2")[-1].causes[0] == "stiction"
    site.close("no-fault-found")
    assert valvewatch.list_alarms(site.store) == []  # nor the process alarm that came first
    assert site.run(48, "stiction size=2.2") == []


def test_a_cycle_that_blames_no_valve_is_set_aside_only_while_it_lasts(site_with):
    site, cycle = site_with("four tags"), "disturbance size=20"
    [raised] = site.run(24, cycle)
    assert raised.kind == "process" and "cycles" in raised.message
    assert "While it lasts" in site.close("no-fault-found").outcome
    assert site.run(48, cycle) == site.run(15 * 24) == [] and site.model.version == 1
    assert [one.kind for one in site.run(24, cycle)] == ["process"]


def test_a_corrected_verdict_takes_back_its_tolerance(site):
    site.run(12, "clogging size=7")
    first = site.close("false-alarm")
    assert site.close("repaired", first.alarm).check == "checking"
    assert site.model.version == 1
    with pytest.raises(InputError, match="goes with the verdict repaired"):
        site.close("process", first.alarm, new_trim=True)


def test_a_process_alarm_ends_with_a_repair(site_with):
    site = site_with("all tags")
    assert [one.kind for one in site.run(4, "header size=90")] == ["process"]
    site.close()
    assert site.run(8) == []
    (alarm,) = valvewatch.list_alarms(site.store, closed=True)
    assert alarm.events[-1].message == "Closed as repaired by Ann"
    assert site.repair.check == "confirmed"


def test_a_shared_alarm_is_handled_like_another(site_with):
    site = site_with("one header")
    site.run(1)
    shared, *_ = (one for one in site.run(2, "header size=90") if one.valves)
    (alarm,) = [one for one in valvewatch.list_alarms(site.store, valve="LV-102") if one.valves]
    assert (alarm.alarm, alarm.kind, len(alarm.valves)) == (shared.alarm, "process", 3)
    assert valvewatch.shelve(alarm.alarm, "1d", site.store)[0].state == "shelved"
    site.close("process", alarm.alarm)
    assert valvewatch.verdict_scorecard(site.store).confirmed == 1

    # New baselines for all of its valves leave none to clear it.
    history = valvewatch.simulate(start="2025-01-16", days=2, **COMMON | PLANTS["one header"])
    valvewatch.retrain(
        history.table(), site.store, rebaseline=list(alarm.valves), since="2025-01-16"
    )
    site.run(1)
    assert all(one.cleared for one in valvewatch.list_alarms(site.store, closed=True))
