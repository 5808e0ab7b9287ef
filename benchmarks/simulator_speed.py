"""Times the simulator at 10 s with every nuisance, to Parquet and to JSON Lines."""

import os
import tempfile
import time
from pathlib import Path

import click

import valvewatch


@click.command()
@click.option("--valves", default=10)
@click.option("--days", default=365.0)
def main(valves: int, days: float) -> None:
    valvewatch.simulate(valves=1, duration="1min").table()  # compile first
    samples = valves * days * 8640
    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("wb") as nowhere:
        for name, out in {"Parquet": Path(folder, "run.parquet"), "JSON Lines": nowhere}.items():
            began, cpu_began = time.perf_counter(), time.process_time()
            valvewatch.simulate(out, valves=valves, days=days)
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_began
            click.echo(
                f"{name}: {valves * days / 365:.1f} valve-years in {seconds:.1f} s "
                f"({cpu:.1f} s of CPU), {samples / seconds:,.0f} samples a second"
            )


if __name__ == "__main__":
    main()
