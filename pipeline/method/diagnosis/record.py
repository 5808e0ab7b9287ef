"""A valve's record: sums of its symptoms, in bins that double in length with their age.

It holds the last samples one by one and last month in a few bins, so it shows a step as sharply
as a ramp, in a fixed and small space.
"""

import numpy as np

from pipeline.compiled import Array, Record

LEVELS, SLOTS = 20, 3  # about 2.5 million samples: a month at 1 s

# A bin's weighted sums are the symptoms up to SPREAD, then these, then the weights.
RISING, FALLING, JUMPED = 5, 6, 7  # the offset before a move up, before a move down, and the jump
DOUBT = 8  # of the expected flow, in percent
NARROWNESS = 9  # the inverse of the capacity that the opening should give
STEMS, FLOWS, PRESSURES, RISES, FALLS = range(10, 15)
MEASURED, EXPECTED, COMPARED = range(15, 18)  # unweighted, in typical flows, and their count
SUMS = 18

FIELDS = {
    "filled": (np.int8, LEVELS),
    "starts": (int, LEVELS * SLOTS),
    "ends": (int, LEVELS * SLOTS),
    "sums": (np.float32, (LEVELS * SLOTS, SUMS)),
}


def bins_of(state: Record) -> tuple[Array, Array, Array]:
    """Return the start, the end and the sums of each bin, oldest first."""
    used = np.arange(LEVELS * SLOTS).reshape(LEVELS, SLOTS)[::-1]
    used = used[np.arange(SLOTS) < state["filled"][::-1, None]]
    return state["starts"][used], state["ends"][used], state["sums"][used].astype(float)


def symptoms_of(sums: Array) -> tuple[Array, Array]:
    """Return the means and the weights behind them: a row for each bin, a column a symptom."""
    weights = sums[:, [STEMS, FLOWS, PRESSURES, PRESSURES, STEMS]]
    rises, falls = sums[:, RISES], sums[:, FALLS]
    with np.errstate(divide="ignore", invalid="ignore"):
        # An offset adds to the lag one way what it takes from it the other way.
        lag = (sums[:, FALLING] / falls - sums[:, RISING] / rises) / 2
        means = np.column_stack(
            [sums[:, :RISING] / weights, lag, sums[:, JUMPED] / (rises + falls)]
        )
        return means, np.column_stack([weights, 4 / (1 / rises + 1 / falls), rises + falls])
