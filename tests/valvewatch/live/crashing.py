"""Kills monitors at random moments, feeding each the same lines from the start.

Run with a store and a file. Each monitor is forked, which spares it the imports.
"""

import contextlib
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import valvewatch
from pipeline.monitoring import keeper

KILLS = 30


def watch(store, descriptor):
    os.dup2(descriptor, 0)
    return list(valvewatch.monitor("-", store))


def main(store, live):
    keeper.AFTER_EVENT, keeper.ROUTINE, keeper.GLANCE = (0, 0), (0, 0), 0.002
    watch(shutil.copytree(store, f"{store}-warm"), os.open(live, os.O_RDONLY))
    data, dice = Path(live).read_bytes(), random.Random(0)
    for end in sorted(dice.sample(range(len(data)), KILLS)):
        out, into = os.pipe()
        if not (child := os.fork()):
            with contextlib.suppress(BaseException):
                watch(store, out)
            os._exit(1)
        os.close(out)
        while not any(one.running for one in valvewatch.fleet_status(store).monitors):
            time.sleep(0.01)
        with os.fdopen(into, "wb") as pipe:
            for start in range(0, end, 30_000):
                pipe.write(data[start : min(start + 30_000, end)])
                pipe.flush()
                time.sleep(0.003)
            time.sleep(dice.uniform(0, 0.1))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
        print(valvewatch.fleet_status(store).valves["FV-101"].time, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
