"""Kills monitors at random moments, feeding each the same lines from the start.

Run as a module, with a store and a file. Each monitor is forked, which spares it the imports.
"""

import contextlib
import gc
import itertools
import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import valvewatch
from pipeline.jobs.monitoring import autosave
from pipeline.store.database import Store
from tests.servers import wait_until

KILLS = 25


def watch(store, descriptor):
    os.dup2(descriptor, 0)
    return list(valvewatch.monitor("-", store))


def reached(store):
    valve = valvewatch.fleet_status(store).valves.get("FV-101")
    return f"{valve.time:%FT%TZ}" if valve and valve.time else ""


def kill_one(store, lines, start, end, pause):
    """Let a monitor save what comes before `start`, and kill it while it is busy with the rest."""
    out, into = os.pipe()
    if not (child := os.fork()):
        with contextlib.suppress(BaseException):
            os.close(into)
            watch(store, out)
        os._exit(1)
    os.close(out)
    with os.fdopen(into, "wb", buffering=0) as pipe, Store(store) as opened:
        pipe.write(b"".join(lines[:start]))
        due = json.loads(lines[max(start - 30, 0)])["time"] if start else ""
        wait_until(lambda: any(one.running for one in valvewatch.fleet_status(opened).monitors))
        wait_until(lambda: reached(opened) >= due, 90)
        for first in range(start, end, 40):
            pipe.write(b"".join(lines[first : min(first + 40, end)]))
            time.sleep(0.003)
        time.sleep(pause)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        print(reached(opened), flush=True)


def main(store, live):
    autosave.AFTER_EVENT, autosave.ROUTINE, autosave.GLANCE = (0, 0), (0, 0), 0.005
    warm = shutil.copytree(store, f"{store}-warm")
    for _ in ("a first run", "a restart"):
        watch(warm, os.open(live, os.O_RDONLY))
    gc.freeze()  # or each child would copy the whole heap
    lines, dice = Path(live).read_bytes().splitlines(True), random.Random(0)
    ends = sorted(dice.sample(range(len(lines)), KILLS))
    for start, end in itertools.pairwise([0, *ends]):
        kill_one(store, lines, start, end, dice.uniform(0, 0.03))


if __name__ == "__main__":
    main(*sys.argv[1:])
