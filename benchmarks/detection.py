"""Measures false alarms and the detection of growing faults on a simulated plant."""

import math
import random
from datetime import timedelta
from statistics import median

import click
from trials import by, fitted, quietness, share, show

GROWTH = timedelta(days=10)
TABLES = ("healthy", "growing")


@click.command(context_settings={"show_default": True})
@click.argument("tables", nargs=-1, type=click.Choice(TABLES))
@click.option("--seed", default=0, help="The first seed.")
@click.option("--fresh", is_flag=True, help="Draw the first seed at random.")
@click.option("--seeds", default=5, help="Plants in the healthy table.")
@click.option("--valves", default=8, help="Valves in each healthy plant.")
@click.option("--days", default=365.0, help="Length of each healthy run.")
@click.option("--period", "periods", default=[10, 60], multiple=True, help="Seconds. Repeatable.")
@click.option("--fleet", default=44, help="Valves in the plant with growing faults.")
@click.option("--rounds", default=3, help="Runs in which half of that fleet gets a fault.")
@click.option("--upsets", default="headers,swings", help="As for simulate; none is a calm plant.")
@click.option("--operations", default="none", help="As for simulate.")
@click.option("--plantwide", is_flag=True, help="As for simulate.")
@click.option("--drop", default="", help="Roles that no valve has, such as running.")
def main(tables, seed, fresh, seeds, valves, days, periods, fleet, rounds, **plant) -> None:
    """Print the TABLES, or both. Growing faults use the first seed and the first period."""
    seed = random.randrange(10**4, 10**6) if fresh else seed
    if "healthy" in (tables or TABLES):
        for period in periods:
            healthy(range(seed, seed + seeds), days, valves=valves, period=period, **plant)
    if "growing" in (tables or TABLES):
        growing(rounds, seed=seed, valves=fleet, period=periods[0], **plant)


def healthy(seeds: range, days: float, **settings) -> None:
    rows, everyone = [], []
    for seed in seeds:
        with fitted(seed=seed, **settings) as plant:
            trial = plant.trial(days)
        valves = [(trial, valve) for valve in plant.roles]
        rows.append({"seed": seed, **quietness(valves)})
        everyone += valves
    show(f"Healthy, at {settings['period']} s", [*rows, {"seed": "all", **quietness(everyone)}])
    failures = max(len(trial.of_kind(valve, "failure")) for trial, valve in everyone)
    alarmed = days * max(trial.in_alarm(valve) for trial, valve in everyone)
    click.echo(
        f"At worst, in {days:g} days: {failures} failures, and {alarmed:.1f} days in alarm\n"
    )


def growing(rounds: int, **settings) -> None:
    with fitted(**settings) as plant:
        faults = {"random_faults": 0.5, "random_growth": GROWTH}
        trials = [plant.trial(GROWTH.days + 4, month, **faults) for month in range(rounds)]
    outcomes = [(trial, fault) for trial in trials for fault in trial.faults]

    def gauges(outcome) -> str:
        has = "inlet_pressure" in plant.roles[outcome[1]["valve"]]
        return "with pressures" if has else "without pressures"

    rows = by("faults", outcomes, lambda outcome: outcome[1]["cause"], sharpness, total=False)
    title = f"Faults that grow for {GROWTH.days} days, at {settings['period']} s"
    title += f", on seed {settings['seed']}"
    show(title, rows + by("faults", outcomes, gauges, sharpness))


def sharpness(outcomes: list) -> dict:
    delays = [trial.delay(fault) for trial, fault in outcomes]
    # A missed fault counts as the largest, so it cannot flatter the median.
    sizes = [math.inf if delay is None else min(delay / GROWTH, 1) for delay in delays]
    failures = [len(trial.of_kind(fault["valve"], "failure")) for trial, fault in outcomes]
    return {
        "caught": share(delay is not None for delay in delays),
        "median share\nof full size": median(sizes),
        "failure alarms\na fault": sum(failures) / len(failures),
        "most for\none fault": max(failures),
    }


if __name__ == "__main__":
    main()
