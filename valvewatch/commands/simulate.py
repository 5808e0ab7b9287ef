import contextlib
import sys
from pathlib import Path
from typing import Any

import click

import valvewatch
from valvewatch.options import OUTPUT_FILE


@click.command()
@click.option("--valves", default=8, help="Size of the fleet: FV-101, LV-102, FV-103, PV-104, ...")
@click.option("--loops", default="flow,level,flow,pressure", help="Kinds of loop, taken in turn.")
@click.option("--days", type=float, help="Length of the run in days.  [default: 14]")
@click.option("--duration", help="Length of the run, such as 90min or 6h, in place of --days.")
@click.option("--start", default="2025-01-01", help="Time of the first sample, or now.")
@click.option("--period", default="10s", help="Time between samples.")
@click.option("--seed", default=0, help="Picks the plant. A later --start is the same plant later.")
@click.option("--out", type=OUTPUT_FILE, help="Parquet file.  [default: JSON Lines on stdout]")
@click.option("--to", metavar="URL", help="Feed a mqtt:// or kafka:// broker, or serve opc.tcp://.")
@click.option("--truth", type=OUTPUT_FILE, help="Write the faults to this CSV file.")
@click.option("--speed", type=float, help="Pace the output; 1 is real time.  [default: flat out]")
@click.option(
    "--shape",
    type=click.Choice(["by-valve", "wide", "long"]),
    help="[default: by-valve, or wide with --plantwide]",
)
@click.option("--write-tags", type=OUTPUT_FILE, help="Write the tags file, with groups and phases.")
@click.option("--fault", "faults", multiple=True, help="A fault, written as above. Repeatable.")
@click.option("--random-faults", default=0.0, help="Share of the fleet, 0 to 1, to get one fault.")
@click.option("--random-growth", default="0s", help="Time that random faults take to grow.")
@click.option("--nuisances", default="all", help="all, none, or names separated by commas.")
@click.option("--without", multiple=True, help="Nuisances to leave out.")
@click.option("--upsets", default="none", help="all, none, or names separated by commas.")
@click.option("--operations", default="none", help="all, none, or names separated by commas.")
@click.option("--plantwide", is_flag=True, help="Loops share loads, shown by tags of no loop.")
@click.option(
    "--rate",
    "rates",
    multiple=True,
    metavar="TIME,PERCENT",
    help="Hold production at this share of normal from then on. Repeatable.",
)
@click.option("--all-tags", is_flag=True, help="Give every valve every instrument.")
@click.option("--four-tags", is_flag=True, help="Give loops only command, pv, setpoint and mode.")
@click.option("--drop", multiple=True, help="Roles to leave out, such as running.")
def command(out: Path | None, **settings: Any) -> None:
    """Simulate a fleet of valves, healthy or with known faults.

    \b
    A fault is VALVE,CAUSE,ONSET[,grow=DURATION][,size=PERCENT][,end=TIME]:
      --fault FV-101,stuck,6h
      --fault LV-102,erosion,2025-01-03T08:00,grow=10d,size=20,end=13d

    Faults of a valve: stuck, stiction, deadband, play, actuator, leak, erosion, clogging,
    fails-to-open, fails-to-close, slow-stroke, position-sensor, flow-sensor, pressure-sensor.

    Events of the process, written like faults: supply, header, disturbance, overload, load-step,
    tuning, manual, oversized, trip, retune, pump, lift.

    Faults of a plant-wide tag, such as U1-FEED: drift, freeze, missing, rerange.

    Loops: flow, level, pressure, temperature, gas-flow, gas-pressure, steam-flow, steam-pressure,
    steam-temperature, on-off, on-off-switches, relief, split-range, sequenced, cascade.

    Upsets: load-steps, overloads, headers, swings.

    Operations: trips, nights, weekends, seasons.

    Nuisances: setpoints, rates, daily, wander, shutdowns, manual, gaps, spikes, saturation,
    compression.
    """
    if out:
        valvewatch.simulate(out, **settings)
    else:
        with contextlib.suppress(KeyboardInterrupt):  # the usual way to end a stream
            valvewatch.simulate(None if settings["to"] else sys.stdout.buffer, **settings)
