import numpy as np
import pytest

from pipeline.clock import SECOND
from pipeline.jobs.inspection.valve import inspect_fleet
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse


@pytest.fixture(scope="session")
def inspected():
    """Inspect a valve from an array for each role, at 10 s. A masked value is no reading."""

    def inspected(**columns):
        values = np.ma.column_stack(list(columns.values()))
        row, channel = np.nonzero(~np.ma.getmaskarray(values))
        time = 1_700_000_000 * SECOND + row * 10 * SECOND
        readings = Readings(channel.astype(np.int32), time, values.data[row, channel].astype(float))
        return inspect_fleet([([TagUse("FV-1", role, role) for role in columns], readings)])[0]

    return inspected
