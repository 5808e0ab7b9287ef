import numpy as np
import pyarrow as pa
import pytest

from pipeline.clock import HOUR
from pipeline.jobs.retraining.drift import PROCESS_MOVED, VALVE_MOVED, drift_of
from pipeline.jobs.retraining.scales import limits_of
from tests.monitored import plant

HOURS = 300
LATE = np.arange(HOURS) >= 170


def advice(offset=0.0, doubt=0.0, spread=1.0):
    """Judge hours of the position, with its offset and doubt in bounds."""
    model = plant().models[0]
    limits, ones = limits_of(model)[0], np.ones(HOURS)
    noise = np.random.default_rng(0).normal(0, 0.2, HOURS)
    reach = limits.jump * (1 + doubt) * ones
    hours = {
        "signal": ["position"] * HOURS,
        "start": pa.array(model.end + HOUR * np.arange(1, HOURS + 1), pa.timestamp("us", "UTC")),
        "compared": ones,
        "measured": 50 + limits.lasting * (offset + noise),
        "expected": 50 * ones,
        "low": 50 - reach,
        "high": 50 + reach,
        "spread": model.watches[0].bounds.width * spread * ones,
    }
    return drift_of(model, pa.table(hours)).advice


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ({}, None),
        ({"offset": LATE}, VALVE_MOVED),
        ({"offset": np.linspace(0, -1.2, HOURS)}, VALVE_MOVED),
        ({"offset": 1.0 * (np.arange(HOURS) > 285)}, None),
        ({"offset": 1.0 * ~LATE}, None),
        ({"offset": 0.6 * LATE}, None),
        ({"spread": 1 + 9 * LATE}, VALVE_MOVED),
        ({"doubt": 5 * LATE, "offset": 2 * LATE}, PROCESS_MOVED),
        ({"doubt": 5 * ~LATE}, None),
        ({"doubt": 5 * LATE, "offset": 1.0 * ~LATE}, VALVE_MOVED),
        ({"doubt": 2 * LATE, "offset": 30 * LATE}, VALVE_MOVED),
    ],
)
def test_advice(hours, expected):
    assert advice(**hours) == expected
