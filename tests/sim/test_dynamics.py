import numpy as np
import pytest

from sim.dynamics import (
    ATMOSPHERE,
    characteristic,
    choking_pressure,
    installed_flow,
    liquid_flow,
    stick_slip,
)
from sim.hardware import build_fleet

# IEC 60534-2-1, liquid examples 1 and 2: 360 m³/h of water at 363 K, from 680 to 220 kPa.
GRAVITY = 965.4 / 999.1
CHOKING = choking_pressure(0.701, 221.2)


@pytest.mark.parametrize(("kv", "recovery"), [(165, 0.9), (238, 0.6)], ids=["globe", "ball"])
def test_flow_matches_the_worked_examples_of_the_standard(kv, recovery):
    assert liquid_flow(kv, 6.8, 2.2, GRAVITY, recovery, CHOKING) == pytest.approx(360, rel=1e-3)


def test_only_the_ball_valve_of_the_examples_is_choked():
    def gain_from_lower_outlet(recovery):
        low, high = (liquid_flow(100, 6.8, out, GRAVITY, recovery, CHOKING) for out in (2.0, 2.2))
        return low - high

    assert gain_from_lower_outlet(0.6) == 0
    assert gain_from_lower_outlet(0.9) > 0


def test_nothing_flows_backwards():
    assert liquid_flow(100, 2.0, 3.0, 1.0, 0.9, CHOKING) == 0


def test_installed_flow_satisfies_the_valve_equation_at_its_own_pressures():
    choked = []
    for valve in build_fleet(seed=1, count=60):
        head, back = valve["head"] + ATMOSPHERE, valve["back"] + ATMOSPHERE
        for kv in valve["rated_kv"] * np.array([0.02, 0.3, 1]):
            flow = installed_flow(valve, kv, head, back, valve["gravity"])
            inlet = head - valve["upstream_loss"] * flow**2
            outlet = back + valve["downstream_loss"] * flow**2
            fluid = valve["gravity"], valve["recovery"], valve["choking"]
            assert liquid_flow(kv, inlet, outlet, *fluid) == pytest.approx(flow)
            choked.append(liquid_flow(kv, inlet, outlet - 0.01, *fluid) == pytest.approx(flow))
    assert 0.05 < np.mean(choked) < 0.5


def test_characteristics():
    assert [characteristic(x, 0) for x in (0, 0.3, 1)] == [0, 0.3, 1]
    assert [characteristic(x, 49) for x in (0, 0.5, 1)] == pytest.approx([0, 1 / 7, 1])


def test_a_stem_sticks_until_breakaway_and_then_jumps():
    assert stick_slip(50, 52.9, breakaway=3, jump=2) == 50
    assert stick_slip(50, 53.1, breakaway=3, jump=2) == pytest.approx(52.1)
    assert stick_slip(50, 46.9, breakaway=3, jump=2) == pytest.approx(47.9)
