"""The head, against the worked examples of IEC 60534-2-1, and as it is learned from a history."""

import numpy as np
import pytest

from pipeline.method.models.head import head_of
from tests.benches import coming, hours_of, line, past, wander
from tests.fleets import alarms_of, fitted, scores_of, story

# The coefficients are those that the `fluids` library finds for the examples, without fittings.


@pytest.mark.parametrize(("recovery", "kv"), [(0.9, 164.995), (0.6, 238.058)])
def test_the_liquid_examples(recovery, kv):
    """360 m³/h of water at 363 K, through a globe valve and a ball valve, which chokes."""
    head = head_of(680, 220, 0.94424 * 70.1, recovery**2, False)

    assert 360 * np.sqrt(965.4 / 999.1) / (0.1 * head) == pytest.approx(kv, rel=1e-3)


@pytest.mark.parametrize("atmosphere", [0.0, 101.3], ids=["absolute", "gauge"])
@pytest.mark.parametrize(
    ("flow", "inlet", "outlet", "mass_temperature_z", "choke", "kv"),
    [
        (3800, 680, 450, 44.01 * 433 * 0.991, 0.6 * 1.3 / 1.4, 67.295),
        (3800, 680, 250, 44.01 * 433 * 0.991, 0.6 * 1.3 / 1.4, 62.734),
        (0.46, 280, 130, 39.95 * 320, 0.8 * 1.67 / 1.4, 0.012691),
    ],
    ids=["carbon dioxide", "choked", "argon"],
)
def test_the_gas_examples(flow, inlet, outlet, mass_temperature_z, choke, kv, atmosphere):
    head = head_of(inlet - atmosphere, outlet - atmosphere, -atmosphere, choke, True)

    assert flow * np.sqrt(mass_temperature_z) / (24.6 * head) == pytest.approx(kv, rel=1e-3)


@pytest.mark.parametrize("gas", [False, True])
def test_nothing_flows_backwards_or_from_a_vacuum(gas):
    assert head_of(2.0, 3.0, 0.0, 0.7, gas) == head_of(-1.0, -2.0, 0.0, 0.7, gas) == 0


def measured(times, inlet, outlet, head, wear):
    readings, noise = line(times), np.random.default_rng(1).normal(1, 0.002, (3, len(times)))
    flow = readings.position * head * noise[0] * (1 + wear * (hours_of(times) >= 24))
    pressures = {"inlet_pressure": inlet * noise[1], "outlet_pressure": outlet * noise[2]}
    return readings.assign(flow=flow, **pressures)


def gas_line(times, wear=0.0, unit=1.0, atmosphere=1.013):
    """It chokes for about a third of the time."""
    inlet, outlet = 5 + 1.5 * wander(times, 5, 8), 2.4 + wander(times, 3, 9)  # bar absolute
    ratio = np.minimum(1 - outlet / inlet, 0.6)
    head = inlet * (1 - ratio / 1.8) * np.sqrt(ratio)
    return measured(times, (inlet - atmosphere) * unit, (outlet - atmosphere) * unit, head, wear)


def hot_water_line(times, wear=0.0):
    """Water at about 150 °C, which flashes in the valve for much of the time."""
    inlet, outlet = 10 + wander(times, 5, 8), 6 + wander(times, 3, 9)
    celsius = 150 + 5 * wander(times, 7, 10)
    vapour = 10 ** (5.2654 - 1810.94 / (celsius + 244.485))  # Antoine's equation, in bar
    choking = (0.96 - 0.28 * np.sqrt(vapour / 221.2)) * vapour
    head = np.sqrt(np.minimum(inlet - outlet, 0.85**2 * (inlet - choking)))
    return measured(times, inlet - 1.013, outlet - 1.013, head, wear).assign(temperature=celsius)


def check(plant, **declared):
    """The trend alone predicts within 1.5%, noise included, and 10% of erosion is a failure."""
    models, times = fitted(plant(past(7 * 24, 60)), declared=lambda _: declared), coming(48, 60)

    flow = scores_of(models, plant(times)).query("signal == 'flow'")
    assert (flow.expected / flow.measured - 1).abs().quantile(0.9) < 0.015
    assert set(flow.status) <= {"healthy", "warming-up"}
    assert story(alarms_of(models, plant(times, 0.1))) == ["failure raised"]
    return models[0].watches[1].relation.trend.head


@pytest.mark.parametrize(
    ("declared", "unit", "atmosphere"),
    [
        ({}, 1, 1.013),
        ({}, 100, 0),
        ({}, 14.504, 1.013),
        ({"phase": "gas", "unit": "kPa(g)"}, 100, 1.013),
        ({"phase": "steam", "unit": "psia"}, 14.504, 0),
        ({"phase": "Gas", "unit": "MPa"}, 0.1, 1.013),
    ],
)
def test_a_gas_is_learned_from_gauge_or_absolute_pressures_in_any_unit(declared, unit, atmosphere):
    head = check(lambda times, wear=0.0: gas_line(times, wear, unit, atmosphere), **declared)

    assert head.gas
    assert head.zero == pytest.approx(-atmosphere * unit, abs=0.2 * unit)


@pytest.mark.parametrize("declared", [{}, {"phase": "liquid"}])
def test_hot_water_chokes_by_its_vapour_pressure(declared):
    assert not check(hot_water_line, **declared).gas
