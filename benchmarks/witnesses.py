"""Times the search for witnesses, on 30 days at 1 min: summing the hours, and then choosing.

python benchmarks/witnesses.py [VALVES [TAGS]]

Each four-tag loop follows two of 60 loads, which 600 of the tags measure. The others wander alone.
Making the readings, and each valve's own fit, are not timed. Nor is decoding files, which `fit`
does anyway.
"""

import resource
import sys
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.clock import DAY, HOUR, MINUTE, YEAR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.training.fleetwide import Fitted
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.method.condition.quantities import Reading
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.routing import cells_of
from pipeline.method.witnesses.hours import KEPT, Means
from pipeline.roles import TagUse

DAYS, LOADS, MEASURED = 30, 60, 600
ROLES = ("command", "pv", "setpoint", "mode")
START = 55 * YEAR // DAY * DAY
rng = np.random.default_rng(0)


def wandering(count: int, memory: float) -> Array:
    """Give hourly series of about unit spread."""
    steps = pd.DataFrame(rng.normal(size=(24 * DAYS, count)))
    return steps.ewm(alpha=1 / memory, adjust=False).mean().to_numpy() * (2 * memory) ** 0.5


def hourly(valves: int, others: int) -> Array:
    loads = wandering(LOADS, 10)
    driven = loads[:, rng.integers(LOADS, size=(valves, 2))].sum(axis=2)
    own = np.ones((24 * DAYS, valves, len(ROLES)))
    own[:, :, 0] = 50 + 3 * driven + 0.5 * wandering(valves, 20)
    rest = wandering(others, 50)
    measured = np.arange(min(MEASURED, others))
    rest[:, measured] = loads[:, measured % LOADS] + 0.1 * rest[:, measured]
    return np.hstack([own.reshape(24 * DAYS, -1), 200 + 10 * rest])


def tables(hours: Array, names: list[str]) -> Iterator[pa.Table]:
    for first in range(0, len(hours), 12):
        values = hours[first : first + 12].T.repeat(60, axis=1)
        values += rng.standard_normal(values.shape, np.float32) / 10
        times = START + first * HOUR + np.arange(values.shape[1]) * MINUTE
        yield pa.table([pa.array(times, pa.timestamp("us", "UTC")), *values], ["time", *names])


def fit_of(valve: str, opening: Array) -> Fitted:
    tags = tuple(Tag(role, f"{valve}.{role}", None, False, HOUR, MINUTE) for role in ROLES)
    model = ValveModel(Layout(valve, MINUTE, tags), (), START, START + DAYS * DAY - 1, 0)
    hours = {"opening": opening, "measured": 0.0, "expected": 0.0}
    return Fitted(model, hours=pd.DataFrame(hours, START // HOUR + np.arange(len(opening))))


def main(valves: int = 400, tags: int = 5000) -> None:
    hours = hourly(valves, tags - valves * len(ROLES))
    fits = [fit_of(f"V{n}", hours[:, n * len(ROLES)]) for n in range(valves)]
    uses: list[TagUse] = [use for fit in fits for use in fit.model.layout.uses()]
    names = [use.tag for use in uses] + [f"T{n}" for n in range(len(uses), tags)]
    sums, summing = HourlySums(), 0.0
    for cells in map(cells_of, tables(hours, names)):
        began = time.process_time()
        sums.add(cells)
        summing += time.process_time() - began

    began = time.process_time()
    models = [fit.model for fit in with_witnesses(fits, sums, uses)]
    choosing, judging = time.process_time() - began, 0.0
    panels = [(model, model.panel) for model in models if model.panel]
    for model, panel in panels:
        columns = [names.index(tag.name) for tag in model.layout.tags]
        day = hours[-KEPT:, columns]
        means = Means(np.arange(KEPT), day[:, 0], day[:, 1], day[:, 1], day[:, len(ROLES) :])
        began = time.process_time()
        panel.hear(means, Reading())
        judging += time.process_time() - began

    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    wins = Counter(view.family for _, panel in panels for view in panel.views)
    print(f"{valves} valves among {tags} tags: {len(panels)} have witnesses; {dict(wins)}")
    print(f"CPU: summing {summing:.1f} s, choosing {choosing:.1f} s; at most {memory:.0f} MB")
    print(f"A valve's day is judged in {1000 * judging / len(panels):.2f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
