import pytest

import valvewatch
from pipeline.store import models
from pipeline.store.database import Store

PROCESS, VALVE = "the process has moved: retraining advised", "the valve has moved: inspect it"


def test_list_shows_each_valves_model(cli, jsonl):
    assert {"stiction", "advice", "baseline"} <= set(cli("models", "list").stdout.split())
    rows = jsonl("models", "list")
    assert [(row["valve"], row["version"], row["advice"]) for row in rows] == [
        ("FV-101", 1, None),
        ("LV-102", 1, None),
    ]


def test_a_version_keeps_its_span_settings_figures_and_reason(store, faster, cli, jsonl):
    reason = valvewatch.retrain(faster, store, window="3w")[0].reason
    valvewatch.set_false_alarms("1/year", store=store)
    [shown] = jsonl("models", "show", "FV-101")
    assert (shown["start"][:10], shown["end"][:10]) == ("2025-01-01", "2025-01-21")
    settings = {"false_alarms": "4/year", "model": "trend", "window": "21 d", "witnesses": "sought"}
    assert shown["settings"] == settings
    assert shown["reason"] == reason
    trial = next(trial for trial in shown["trials"] if trial["signal"] == "flow")
    assert trial["challenger"]["interval_score"] < trial["champion"]["interval_score"]
    assert "challenger" in cli("models", "show", "FV-101").stdout
    assert jsonl("models", "show", "FV-101", "--version", 1)[0]["trials"] == []
    assert reason in cli("models", "list", "--all").stdout


def test_set_moves_the_bounds_of_the_named_valves(store, jsonl):
    def jump_bounds():
        return [valve.relations[1].bounds["jump"] for valve in valvewatch.list_models(store)]

    before = jump_bounds()
    assert len(jsonl("models", "set", "FV-101", "--false-alarms", "1/week")) == 1
    after = jump_bounds()
    assert after[0] < before[0] and after[1] == before[1]


def test_a_rollback_restores_a_version_and_is_not_undone_from_the_same_data(
    store, faster, later, jsonl
):
    before = valvewatch.replay(later, store).valves[0]
    valvewatch.retrain(faster, store)
    assert jsonl("models", "rollback", "FV-101")[0]["version"] == 1
    assert valvewatch.replay(later, store).valves[0] == before
    assert valvewatch.retrain(faster, store)[0].decision == "kept"
    assert jsonl("models", "rollback", "FV-101", "--to", 2)[0]["version"] == 2


def test_a_rollback_says_that_it_may_clear_an_alarm(store, faster, logs, caplog):
    valvewatch.retrain(faster, store)
    faulty = logs(1, rates="2025-01-15,135", faults="LV-102,erosion,2d,size=14")
    valvewatch.retrain(faulty, store)
    valvewatch.rollback("FV-101", store)
    assert "in alarm" not in caplog.text
    assert valvewatch.rollback("LV-102", store).advice == VALVE
    assert "LV-102 was last seen in alarm" in caplog.text


def test_advice_tells_the_process_from_the_valve(store, worn, logs):
    valvewatch.retrain(worn, store)
    assert [valve.advice for valve in valvewatch.list_models(store)] == [VALVE, None]
    # A window this short stores its hours, and learns nothing.
    for days in (1.0, 1.4, 1.8, 2.2):
        valvewatch.retrain(logs(1, days, rates="2025-01-15,135"), store, window="10h")
    assert valvewatch.show_model("LV-102", store).advice == PROCESS
    valvewatch.retrain(logs(1, rates="2025-01-15,135"), store)
    assert valvewatch.show_model("LV-102", store).advice is None


def test_old_versions_are_pruned_but_never_a_baseline(store):
    with Store(store) as opened, opened.writing() as connection:
        valve = models.list_valves(connection)["FV-101"]
        model = models.load_version(connection, "FV-101", 1).model
        for number in range(2, 21):
            options = {"is_baseline": number == 3, "in_use": number <= 5}
            valve = models.add_version(connection, valve, model, "again", **options)
        assert models.version_numbers(connection, "FV-101") == [1, 3, 5, *range(11, 21)]
        assert models.version_numbers(connection, "LV-102") == [1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["show", "FV-11"], "the nearest is 'FV-101'"),
        (["show", "FV-101", "--version", 7], "no version 7; it has 1"),
        (["show", "--version", 1], "needs a VALVE"),
        (["set", "--false-alarms", "often"], "not a rate"),
        (["rollback", "FV-101"], "replaced no other"),
        (["rollback", "FV-101", "--to", 7], "no version 7"),
    ],
)
def test_mistakes_are_named(cli, words, message):
    assert message in cli("models", *words, code=2).stderr
