"""What the makers share. It must run on every commit that has one."""

import os
import platform
import shutil
import sqlite3
import sys
import tempfile
import threading
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd

import valvewatch

HERE = Path(__file__).resolve().parent


def pump(time, origin, seed):
    """Plain signals that move together."""
    time = pd.Series(time.unique())
    hours, random = (time - origin) / pd.Timedelta("1h"), np.random.default_rng(seed)
    load = 10 * np.sin(hours / 3) + 4 * np.sin(hours / 1.3)
    signals = {
        name: (level + gain * load + random.normal(0, 0.2, len(time))).round(2)
        for name, level, gain in (("current", 60, 1), ("head", 90, -0.7), ("bearing", 45, 0.4))
    }
    return pd.DataFrame({"time": time, "valve": "P-1"} | signals)


def as_lines(frame):
    rows = (row.dropna().to_json(date_format="iso") for _, row in frame.iterrows())
    return "\n".join([*rows, ""]).encode()


def watch(frame, **options):
    """Monitor the readings and stop with the feed still open, so that some are left waiting."""
    out, into = os.pipe()
    sys.stdin, stop = os.fdopen(out), threading.Event()

    def send():
        with os.fdopen(into, "wb") as pipe:
            pipe.write(as_lines(frame))
            pipe.flush()
            stop.wait(15)
            stop.set()
            ended.wait()

    ended = threading.Event()
    threading.Thread(target=send).start()
    list(valvewatch.monitor("-", "store", stop=stop, **options))
    ended.set()


def record(commit, make):
    """Keep the folders that `make` leaves, and the readings that it returns."""
    platform.node = lambda: "plant-pc"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make().to_parquet(HERE / commit / "after.parquet", index=False, compression="zstd")
        with closing(sqlite3.connect("store/valvewatch.db")) as database:
            database.execute("VACUUM")
        for scratch in Path().glob("*.parquet"):
            scratch.unlink()
        shutil.make_archive(str(HERE / commit / "stored"), "zip")
