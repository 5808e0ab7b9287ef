import functools
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from pipeline.engine.engine import Engine
from pipeline.jobs.training import valve
from pipeline.jobs.training.fleet import Unfitted, _parallel, for_each_valve, try_to_fit
from pipeline.jobs.training.fleetwide import Fitted, as_fleet
from pipeline.jobs.training.layouts import learn_layout
from pipeline.method.signals.routing import columns_of
from pipeline.roles import implied_uses
from tests.benches import fleet, line, past
from tests.fleets import as_table, loop
from tests.servers import wait_until

PARENT = """
import os, time
from pipeline.jobs.training import fleet
print(*set(fleet._parallel(2)((os.getpid, (), {}) for _ in range(4))), flush=True)
list(fleet._parallel(2)([(time.sleep, (600,), {})]))
"""


def fit_all(frames):
    tables, job = (
        [as_table(fleet(frames))],
        functools.partial(try_to_fit, excluded=(), family="ridge"),
    )
    return list(for_each_valve(tables, implied_uses(columns_of(tables)), lambda _: job))


def test_workers_that_grow_are_not_replaced():
    def grow(size):
        sys.__dict__.setdefault("kept", []).append(b"x" * size)
        time.sleep(1.1)  # joblib looks at a worker's memory once a second
        return os.getpid()

    jobs = [(grow, (size,), {}) for size in [0, 0, 400 << 20, 400 << 20, 0, 0]]
    assert len(set(_parallel(2)(jobs))) <= 2


def test_workers_end_when_their_parent_is_killed():
    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        busy = set(map(int, parent.stdout.readline().split()))
        children = psutil.Process(parent.pid).children()
        parent.kill()
    try:
        assert busy and busy <= {child.pid for child in children}
        wait_until(lambda: not any(map(lives, children)))
    finally:
        for child in filter(lives, children):
            child.kill()


@pytest.mark.parametrize("error", [np.linalg.LinAlgError, FloatingPointError, ZeroDivisionError])
def test_a_numerical_error_in_one_valve_leaves_the_others_fitted(error, monkeypatch):
    def learn(uses, readings):
        if uses[0].valve == "B":
            raise error("it did not converge")
        return learn_layout(uses, readings)

    monkeypatch.setattr(valve, "learn_layout", learn)

    first, second, third = fit_all({name: loop(500) for name in "ABC"})

    assert isinstance(first, Fitted) and isinstance(third, Fitted)
    assert second.valve == "B" and "it did not converge" in second.reason


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [1e-300, 1e160, 1e305, -1.0])
@pytest.mark.parametrize("tag", ["command", "flow", "inlet_pressure"])
def test_absurd_numbers_in_one_valve_leave_the_others_fitted(tag, size):
    sound = line(past(2))

    odd, other = fit_all({"A": sound.assign(**{tag: sound[tag] * size}), "B": sound})

    assert isinstance(other, Fitted)
    assert isinstance(odd, Unfitted) or len(Engine(as_fleet([odd, other])).models) == 2
