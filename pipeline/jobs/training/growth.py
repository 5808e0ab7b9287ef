"""Takes out of a history the wear that grew during it, as the valve's record shows that.

A controller answers wear by moving the opening while the flow stays put. A curve that was fitted
through that would be flat, and blind to all further wear.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array
from pipeline.jobs.training.history import History
from pipeline.method.condition.quantities import MEAN_OF
from pipeline.method.relations.kind import CAPACITY, Kind, Plan


class Wearing(NamedTuple):
    time: Array
    size: Array  # in its quantity's unit


Growth = Mapping[str, Wearing]  # by quantity: a capacity or an offset
NO_GROWTH: Growth = {}


def steadied(history: History, kind: Kind, plan: Plan, growth: Growth) -> History:
    """Give it as if the valve had been as worn throughout as it was on average."""
    wear = growth.get(MEAN_OF.get(kind.shows or "", ""))
    if wear is None:
        return history
    layout, values = history.layout, history.values.copy()
    size, usual = np.interp(history.time, wear.time, wear.size), wear.size.mean()
    if kind.shows == CAPACITY:
        values[:, plan.target] *= (100 + usual) / np.maximum(100 + size, 1.0)
    else:
        values[:, plan.target] -= (size - usual) / 100 * layout.tags[plan.target].span
    return replace(history, values=values)
