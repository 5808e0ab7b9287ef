import numpy as np
import pytest

from pipeline.clock import SECOND, as_time
from pipeline.errors import InputError
from pipeline.jobs.training.selection import simplest
from tests.fleets import LATER, alarms_of, fitted, loop


def flow_watch(models):
    return next(watch for watch in models[0].watches if watch.relation.kind == "flow")


def reasons(models):
    return {period.reason for period in models[0].left_out}


def test_the_trend_alone_is_kept_where_nothing_is_left():
    validation = flow_watch(fitted(loop(), family=None)).validation

    assert validation.chosen == "trend"
    assert set(validation.errors) == {"trend", "ridge"}, "the costly one drops out"
    assert validation.final_error == pytest.approx(0.43, abs=0.05)


def test_a_curved_remainder_needs_a_richer_family_and_idle_context_is_pruned():
    readings, rng = loop(), np.random.default_rng(5)
    readings["temperature"] = 60 + 5 * np.sin(np.arange(len(readings)) / 77)
    readings["outlet_pressure"] = rng.normal(3, 0.1, len(readings))
    readings["flow"] += 0.5 * (readings.temperature - 60) + 0.1 * (readings.temperature - 60) ** 2

    validation = flow_watch(fitted(readings, family=None)).validation

    assert validation.chosen in ("polynomial", "gp")
    assert validation.pruned == ("outlet_pressure",)


def test_a_costly_family_stays_in_the_race_where_it_gains():
    readings = loop()
    readings["temperature"] = 60 + 5 * np.sin(np.arange(len(readings)) / 77)
    readings["flow"] += 0.4 * readings.temperature + 2 * np.sin(1.2 * readings.temperature)

    assert flow_watch(fitted(readings, family=None)).validation.chosen in ("gp", "mlp")


@pytest.mark.parametrize("family", ["ridge", "polynomial", "pls", "gp", "mlp"])
def test_a_family_can_be_forced(family):
    assert flow_watch(fitted(loop(5000), family)).relation.remainder.family == family


def test_a_gain_that_is_within_the_noise_does_not_buy_a_richer_family():
    blocks = np.random.default_rng(0).uniform(1, 2, 16)
    lucky = blocks - np.r_[1.5, np.zeros(15)]

    assert simplest({"trend": blocks, "gp": lucky}) == "trend"
    assert simplest({"trend": blocks, "gp": 0.9 * blocks}) == "gp"


def test_a_valve_that_acts_in_reverse_is_learned():
    readings = loop()
    readings["flow"] = 200 - readings.flow

    assert flow_watch(fitted(readings)).relation.trend.slope == pytest.approx(-2, abs=0.1)


def spiked(readings):
    readings.loc[::997, "flow"] += 80


def stopped(readings):
    readings.loc[5000:7000, ["command", "position", "flow"]] = 0.0


def faulty(readings):
    readings.loc[9000:9399, "flow"] *= 1.3


def quantised(readings):
    readings["position"] = readings.position.round()
    readings["temperature"] = readings["signal"] = 20.0


@pytest.mark.parametrize(
    ("spoil", "left_out"),
    [(spiked, set()), (stopped, set()), (faulty, {"suspected fault"}), (quantised, set())],
)
def test_an_imperfect_history_does_not_blind_the_model(spoil, left_out):
    history, live = loop(), loop(3000, 1, LATER)
    spoil(history)
    if spoil is quantised:
        spoil(live)
    live.loc[2000:, "flow"] *= 1.08

    models = fitted(history)

    assert reasons(models) == left_out
    (alarm,) = alarms_of(models, live, "process")  # with no pressures, it may be the header
    assert live.time[2000] <= alarm.time <= live.time[2060]


def test_an_excluded_period_teaches_nothing():
    history = loop()
    history.loc[5000:11_000, "flow"] *= 1.3
    period = as_time(history.time[5000]), as_time(history.time[11_000])

    models = fitted(history, excluded=[period])

    assert "excluded" in reasons(models)
    assert flow_watch(models).bounds.width < 0.6


def test_the_period_is_learned_from_jittered_times():
    history = loop()
    jitter = np.random.default_rng(0).integers(-300, 300, len(history))
    history["time"] += jitter.astype("timedelta64[ms]")

    assert fitted(history)[0].layout.period == pytest.approx(10 * SECOND, rel=0.01)


@pytest.mark.parametrize(
    ("readings", "reason"),
    [(loop(50), "only 50 samples"), (loop()[["time", "command"]], "allow no comparison")],
)
def test_a_valve_that_cannot_be_fitted_has_a_reason(readings, reason):
    with pytest.raises(InputError, match=reason):
        fitted(readings)
