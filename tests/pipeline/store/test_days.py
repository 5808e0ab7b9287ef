"""The daily figures that a monitor keeps."""

import numpy as np
import pytest

from pipeline.clock import DAY, MINUTE
from pipeline.engine.duty import Duty, Gauge
from pipeline.method.signals.routing import Readings
from pipeline.store import surveys
from pipeline.store.database import Store

MINUTES = np.arange(3 * 1440)
# At rest for a day, and then a cycle of half an hour that swings by 10% of travel.
COMMAND = 50 + 5 * np.cos(2 * np.pi * MINUTES / 30) * (MINUTES >= 1440)


def counted(store, valve, cuts):
    duty = Duty([Gauge(["command"])])
    for rows in np.split(MINUTES, cuts):
        readings = Readings(
            np.zeros(len(rows), np.int32), 20_000 * DAY + rows * MINUTE, COMMAND[rows]
        )
        with store.writing() as connection:
            surveys.add_counts(connection, [(valve, duty.add(readings)), (valve, duty.take())])
    with store.reading() as connection:
        return [
            (day.hours, day.travel, day.reversals) for day in surveys.load_days(connection, valve)
        ]


def test_days_depend_neither_on_the_saves_nor_on_readings_that_come_twice(location):
    with Store(location, create=True) as store:
        whole = counted(store, "A", [])
        assert whole[0][1:] == (0, 0)
        assert whole[2] == pytest.approx((24, 48 * 20, 96), rel=0.02)
        cuts = np.sort(np.random.default_rng(0).integers(1, len(MINUTES), 15))
        assert np.allclose(counted(store, "B", cuts), whole)
        assert np.allclose(counted(store, "B", []), whole)
        with store.reading() as connection:
            assert surveys.load_wear(connection)["A"].cycle == pytest.approx(1800)
