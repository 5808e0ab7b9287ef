import numpy as np
import pandas as pd
import pytest

import valvewatch


def _frame(valve, columns, period):
    frame = pd.DataFrame(columns)
    time = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(
        np.arange(len(frame)) * period, "s"
    )
    return frame.assign(time=time, valve=valve)


@pytest.fixture(scope="session")
def fleet():
    """Survey valves, each given as an array for each role."""

    def fleet(period=60, **valves):
        return valvewatch.survey(pd.concat(_frame(*one, period) for one in valves.items()))

    return fleet


@pytest.fixture(scope="session")
def surveyed(fleet):
    return lambda period=60, **columns: fleet(period, only=columns).valves[0]
