"""What format 1 held is converted to all that today's method needs, or not at all."""

import math
import sqlite3
from contextlib import closing

import msgspec
import pytest

import valvewatch
from pipeline.clock import MINUTE, SECOND
from pipeline.errors import StoreError
from pipeline.method.condition.quantities import measures_of
from pipeline.method.condition.record import WANDERS
from pipeline.method.tests import rate
from pipeline.method.tests.bounds import Tail
from pipeline.store import model_format
from pipeline.store.database import Store
from pipeline.store.migrations.second_format import bounds, events, measures, models
from tests import released


def stored(store):
    with closing(sqlite3.connect(store / "valvewatch.db")) as database:
        rows = database.execute("SELECT model FROM models ORDER BY valve, version").fetchall()
    return [data for (data,) in rows]


def converted(release, folder):
    with Store(store := release.unpack(folder)):
        return list(map(model_format.decode, stored(store)))


def first_model(folder):
    return msgspec.msgpack.decode(stored(released.SECOND.unpack(folder))[0])[1]


@pytest.mark.parametrize("release", [released.FIRST, released.SECOND, released.STANDING])
def test_each_model_has_the_measures_that_a_fit_would_give_it(release, tmp_path):
    for model in converted(release, tmp_path):
        listed = [(one.quantity, one.relation) for one in measures_of(model.watched())]
        assert [(one.quantity, one.relation) for one in model.measures] == listed
        assert all(0 <= one.wander < math.inf for one in model.measures)


def test_each_model_of_a_long_history_has_a_bound_for_every_test(tmp_path):
    for model in converted(released.STANDING, tmp_path):
        for setting in model.watched() if not model.layout.action.on_off else ():
            assert all(setting.limits[test.place] < math.inf for test in setting.policy.tests)


@pytest.mark.parametrize("period", [SECOND, 10 * SECOND, MINUTE, 15 * MINUTE])
def test_no_bound_is_tighter_than_white_noise_would_make_it(period, tmp_path):
    def tail(samples, power):
        size = samples**-0.5
        return msgspec.to_builtins(Tail(size, size**power, 1e9, power))

    old = first_model(tmp_path)["watches"][0]["bounds"]
    old["tails"] = {name: tail(samples, 1.5) for name, samples in bounds.MEANS.items()}
    new = bounds.converted(old, period)["tails"]
    for words, duration in bounds.DURATIONS.items():
        if (samples := duration // period) >= 4:
            least = Tail(**tail(samples, 1.5)).bound(rate.DEFAULT_INTERVAL)
            assert (
                0.999
                < Tail(**new.pop(f"offset over {words}")).bound(rate.DEFAULT_INTERVAL) / least
                < 3
            )
    assert not new


@pytest.mark.parametrize(
    ("wander", "days", "was"), [(0.05, 14, 0.125), (0.2, 14, 0.5), (0, 1.4, 0.12)]
)
def test_a_flow_with_no_pressures_may_fall_as_far_as_it_could(wander, days, was, tmp_path):
    old = first_model(tmp_path)
    [flow] = [one for one in old["watches"] if one["relation"]["kind"] == "flow"]
    flow["relation"]["trend"]["head"]["inlet"] = measures.ABSENT
    flow["bounds"] |= {"own_wander": wander, "span": days * 86_400 * SECOND}
    bound = WANDERS * models.converted(old)["measures"][0]["wander"]
    assert 0.999 * was < -math.expm1(-bound / 100) < 1.2 * was


@pytest.mark.parametrize(
    ("tag", "travel"),
    [
        ({"typical": 0.4, "most": 0.9}, (0, 1)),
        ({"typical": 0.4, "most": 60}, (0, 100)),
        ({"typical": 12, "most": 15, "low": 4, "high": 20}, (4, 20)),
    ],
)
def test_a_command_keeps_the_scale_that_it_was_taken_to_have(tag, travel):
    assert (
        models.with_scale({"role": "command", "low": None, "high": None} | tag)["travel"] == travel
    )


@pytest.mark.parametrize(
    ("size", "quantity", "value"),
    [
        ("passes 12% less than at baseline at the same opening", "capacity", -12),
        ("flow reads 26% high", "capacity", 26),
        ("position reads 4.5% of travel low", "offset", -4.5),
        ("sticks for up to 7.3% of travel", "friction", 7.3),
        ("loses 2.0% of travel at each reversal", "friction", 2),
        ("passes 9% of its usual flow while shut", "leak", 9),
        ("inlet pressure is 65% below its usual value", None, None),
        ("stops 100% of travel short", None, None),
        ("", None, None),
    ],
)
def test_an_event_gains_the_size_that_its_words_give(size, quantity, value):
    assert events.sized(size) == {"quantity": quantity, "value": value}


@pytest.mark.parametrize("release", [released.FIRST, released.SECOND])
def test_a_migration_that_fails_leaves_the_store_as_it_was(release, tmp_path):
    """The last model to be converted is at fault, so all else has been rewritten by then."""
    store = release.unpack(tmp_path)
    with closing(sqlite3.connect(store / "valvewatch.db")) as database:
        query = "SELECT valve, version, model FROM models ORDER BY valve DESC"
        *key, data = database.execute(query).fetchone()
        with database:
            change = "UPDATE models SET model = ? WHERE valve = ? AND version = ?"
            database.execute(change, [data.replace(b"usual_spread", b"usual_sprea_"), *key])
        before = list(database.iterdump())
        with pytest.raises(StoreError, match=r"cannot be converted.*usual_spread.*unchanged"):
            valvewatch.list_models(store)
        assert list(database.iterdump()) == before
