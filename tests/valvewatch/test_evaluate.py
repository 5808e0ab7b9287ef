import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.engine.alarms.events import Event
from pipeline.engine.engine import Engine
from pipeline.jobs.evaluation.scorecard import Marker, Truth
from tests.fleets import LATER, loop
from tests.monitored import PLANT, VALVES, plant
from valvewatch.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A valve at 10 s that is far off in rows 1000 to 1299, and again in rows 4000 to 4099."""
    folder = tmp_path_factory.mktemp("evaluate")
    live = loop(8640, 1, LATER)
    live.loc[[*range(1000, 1300), *range(4000, 4100)], "position"] -= 10
    loop().assign(valve="V1").to_parquet(folder / "history.parquet")
    live.assign(valve="V1").to_parquet(folder / "live.parquet")
    valvewatch.fit(folder / "history.parquet", folder / "store", model="trend")
    return folder


def truth(folder, *spans):
    times = loop(20_000, 1, LATER).time
    rows = "".join(f"V1,{times[start]},{times[end]}\n" for start, end in spans)
    (folder / "truth.csv").write_text("valve,start,end\n" + rows)
    return folder / "truth.csv"


def card_of(folder, *spans, **options):
    files = folder / "live.parquet", truth(folder, *spans), folder / "store"
    return valvewatch.evaluate(*files, **options)


def run(folder, *words):
    files = folder / "live.parquet", "--truth", folder / "truth.csv", "--store", folder / "store"
    return CliRunner().invoke(main, ["evaluate", *map(str, files), *words])


def test_faults_are_caught_missed_or_outside_the_readings(folder):
    card = card_of(folder, (990, 1299), (6000, 6100), (15_000, 15_100))

    assert [o.outcome for o in card.outcomes] == ["caught", "missed", "no readings"]
    assert (card.caught, card.faults, card.alarms_per_fault) == (1, 2, 1)
    assert 100 <= card.median_delay <= 130
    assert card.median_delay + card.median_lead_time == 3090


def test_false_alarms_come_with_an_exact_interval(folder):
    card = card_of(folder, (1000, 1299))

    assert card.false_alarms == len(card.unexplained) == 1
    assert card.healthy_valve_years == pytest.approx(8340 * 10 / 86400 / 365.25, rel=0.002)
    interval = card.false_alarms_low, card.false_alarms_per_valve_year, card.false_alarms_high
    counts = [rate * card.healthy_valve_years for rate in interval]
    assert counts == pytest.approx([0.0253, 1, 5.572], rel=0.002)


def test_f1_counts_each_sample_as_the_scores_show_it(folder):
    valvewatch.replay(folder / "live.parquet", folder / "store", scores=folder / "scores.jsonl")
    rows = map(json.loads, (folder / "scores.jsonl").read_text().splitlines())
    alarmed = [row["status"] == "alarm" for row in rows if row["signal"] == "position"]

    card = card_of(folder, (900, 1299))

    assert card.f1 == pytest.approx(2 * sum(alarmed[900:1300]) / (sum(alarmed) + 400))


def test_an_alarm_before_the_fault_is_false_unless_allowed_to_be_early(folder):
    spans = (1100, 1299), (4000, 4099)

    strict, lenient = card_of(folder, *spans), card_of(folder, *spans, early="1h")

    assert (strict.caught, strict.false_alarms) == (1, 1)
    assert (lenient.caught, lenient.false_alarms) == (2, 0)
    assert lenient.outcomes[0].delay < -900


def test_the_command_prints_for_people_and_for_programs(folder):
    truth(folder, (1000, 1299))

    assert "Faults caught     1 of 1" in run(folder).stdout
    assert json.loads(run(folder, "--format", "jsonl").stdout)["false_alarms"] == 1


def test_a_mistyped_valve_gets_its_line_and_the_nearest_name(folder):
    (folder / "truth.csv").write_text("valve,start,end\nV11,2025-01-15 01:00,2025-01-15 02:00\n")

    result = run(folder)

    assert result.exit_code == 2
    assert "line 2" in result.stderr
    assert "'V1'" in result.stderr


def test_alarms_of_every_kind_count_outside_the_faults_while_they_stand(folder):
    live = pd.read_parquet(folder / "live.parquet")
    events = valvewatch.replay(live, folder / "store").events
    card = valvewatch.evaluate(live, truth(folder, (1000, 1299)), folder / "store", settle="1h")

    times = {}
    for event in (event for event in events if event.time > live.time[1660]):
        times.setdefault(event.alarm, []).append(event.time)
    sound = (8639 - 299 - 360) * 10
    years = sound / 86400 / 365.25
    assert card.alarms_per_valve_year == pytest.approx(len(times) / years, rel=0.002)
    stood = sum((own[-1] - own[0]).total_seconds() for own in times.values())
    assert stood > 990 and card.in_alarm == pytest.approx(stood / sound, rel=0.002)


def test_a_valve_is_in_a_shared_alarm_only_until_it_leaves():
    fleet, start = plant(), datetime(2025, 1, 3, tzinfo=UTC)
    engine = Engine(fleet.models)
    marker = Marker(engine, Truth({}, 0, 0))
    raised = Event(start, None, "ours", 0, "raised", "data", start, valves=tuple(VALVES))
    left = replace(raised, time=start + timedelta(hours=1), event="updated", valves=("FV-101",))
    told = [raised, left]
    for step in engine.feed(valvewatch.simulate(start=start, duration="3h", **PLANT).table()):
        marker.add(replace(step, events=told))
        told = []

    card = marker.scorecard()
    assert card.in_alarm == pytest.approx((3 + 1 + 1) / 9, abs=0.01)
    assert card.alarms_per_valve_year == pytest.approx(365.25 * 24 / 9, rel=0.01)
