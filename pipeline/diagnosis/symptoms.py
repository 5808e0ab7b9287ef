"""Turns a record's sums into the mean of each symptom."""

import numpy as np

from pipeline.compiled import Array
from pipeline.diagnosis.evidence import (
    FALLING,
    FALLS,
    FLOWS,
    JUMPED,
    PRESSURES,
    RISES,
    RISING,
    STEMS,
)


def symptoms_of(sums: Array) -> tuple[Array, Array]:
    """Return the means and the counts behind them, a row for each bin and a column a symptom."""
    counts = sums[:, [STEMS, FLOWS, PRESSURES, PRESSURES, STEMS]]
    rises, falls = sums[:, RISES], sums[:, FALLS]
    with np.errstate(divide="ignore", invalid="ignore"):
        # An offset adds to the lag one way what it takes from it the other way.
        lag = (sums[:, FALLING] / falls - sums[:, RISING] / rises) / 2
        means = np.column_stack([sums[:, :5] / counts, lag, sums[:, JUMPED] / (rises + falls)])
        return means, np.column_stack([counts, 4 / (1 / rises + 1 / falls), rises + falls])
