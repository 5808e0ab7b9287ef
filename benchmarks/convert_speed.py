"""Times `valvewatch convert` on clean 1 GB CSV files, against pyarrow reading and writing them.

python benchmarks/convert_speed.py [GIGABYTES]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

EXPORTS = ("wide", 5), ("wide", 400), ("long", 400)  # shape and loops
CELLS = 400_000  # written at once
PYARROW = (
    "import sys, pyarrow.csv as c, pyarrow.parquet as p;"
    "p.write_table(c.read_csv(sys.argv[1]), sys.argv[2])"
)


def write_csv(path: Path, shape: str, loops: int, size: float) -> None:
    tags = [f"FIC{loop:03}.{name}" for loop in range(loops) for name in ("OP", "PV", "SP", "MV")]
    rows = CELLS // len(tags)
    rng, start = np.random.default_rng(0), np.datetime64("2024-01-01", "s")
    with path.open("wb") as file:
        while file.tell() < size:
            times, start = start + np.arange(rows), start + rows
            values = rng.normal(50, 10, (rows, len(tags))).round(3)
            if shape == "wide":
                columns = {"time": times} | dict(zip(tags, values.T, strict=True))
            else:
                columns = {"time": times.repeat(len(tags)), "tag": tags * rows}
                columns["value"] = values.ravel()
            options = pyarrow.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def measure(*arguments: str | Path) -> tuple[float, str]:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return seconds, f"{seconds:.1f} s ({cpu:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    size = float(sys.argv[1] if len(sys.argv) > 1 else 1) * 1e9
    for shape, loops in EXPORTS:
        with tempfile.TemporaryDirectory() as folder:
            export, out = Path(folder, "export.csv"), Path(folder, "out.parquet")
            write_csv(export, shape, loops, size)
            theirs = measure("-c", PYARROW, export, out)
            out.unlink()
            ours = measure("-m", "valvewatch", "convert", export, "--out", out)
        print(f"{shape}, {loops} loops: {ours[0] / theirs[0]:.2f} times pyarrow's time")
        print(f"  pyarrow {theirs[1]}; convert {ours[1]}")


if __name__ == "__main__":
    main()
