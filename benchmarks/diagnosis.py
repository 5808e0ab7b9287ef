"""Gives every simulated valve every fault, abrupt and growing, and scores what is named."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import numpy as np
from tabulate import tabulate

import valvewatch
from pipeline.method.causes.rules import GROUPS
from pipeline.method.condition.quantities import QUANTITIES
from sim import faults as simulated

# A lost supply is a process alarm, and has no diagnosis.
SIZES = {
    name: simulated.CAUSES[name] for name in (*simulated.FULL_SIZE, "play") if name != "supply"
}
CAUSES, NAMED_AS, SENSOR = list(SIZES), {"play": "deadband"}, simulated.SENSOR
START, HISTORY = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=14)
HOUR = timedelta(hours=1)
RUNS = {"abrupt": (timedelta(0), 2), "growing": (timedelta(days=10), 12)}  # growth, days
MOMENTS = {"raised": timedelta(0), "6 h later": 6 * HOUR, "last": timedelta(days=99)}
# The simulator states the size of these in other terms than a diagnosis does.
OTHER_TERMS = {"leak", "stuck"}


@dataclass(frozen=True)
class Fault:
    injected: str
    size: float
    start: datetime
    events: list[Any]  # raised and updated, from the first alarm after its start

    @property
    def cause(self) -> str:
        return NAMED_AS.get(self.injected, self.injected)

    def verdict(self, wait: timedelta) -> Any:
        return [event for event in self.events if event.time <= self.events[0].time + wait][-1]

    def in_group(self, event: Any) -> bool:
        groups = [group for group in GROUPS if self.cause in group]
        if self.cause == "flow-sensor":
            groups = [group for group in groups if ("erosion" in group) == (self.size > 0)]
        return bool(event.causes) and event.causes[0] in {self.cause}.union(*groups)


def faults_of(folder: Path, plant: dict[str, Any], growth: timedelta, days: int) -> Iterator[Fault]:
    """Deal the causes round, so that each valve has each of them once."""
    valves = valvewatch.simulate(**plant).valves
    for turn in range(len(CAUSES)):
        faults = []
        for number, (valve, roles) in enumerate(valves.items()):
            cause = CAUSES[(number + turn) % len(CAUSES)]
            sign = -1 if cause in SENSOR and (number // len(CAUSES) + turn) % 2 else 1
            if SENSOR.get(cause, "flow") in roles:
                onset, grow = f"{12 + number % 24 / 2}h", f"{growth / HOUR}h"
                faults.append(f"{valve},{cause},{onset},grow={grow},size={sign * SIZES[cause]}")
        start, live = START + HISTORY + timedelta(days=turn * days), folder / "live.parquet"
        run = valvewatch.simulate(live, start=start, days=days, faults=faults, **plant)
        events = valvewatch.replay(live, folder / "store").events
        for row in run.truth:
            own = [
                event
                for event in events
                if (event.valve, event.kind) == (row["valve"], "failure")
                and event.event != "cleared"
                and event.time >= row["start"]
            ]
            yield Fault(row["cause"], row["size"], row["start"], own)


def show_accuracy(faults: list[Fault]) -> None:
    rows = []
    for moment, wait in MOMENTS.items():
        pairs = [(fault, fault.verdict(wait)) for fault in faults]
        scores = [
            (fault.cause in event.causes, fault.in_group(event), event.causes[:1] == (fault.cause,))
            for fault, event in pairs
        ]
        by_confidence = (
            [fault.in_group(event) for fault, event in pairs if event.confidence == confidence]
            for confidence in ("high", "medium", "low")
        )
        shares = (f"{share:.1%}" for share in np.mean(scores, axis=0))
        rows.append([moment, *shares, *(f"{sum(some)}/{len(some)}" for some in by_confidence)])
    click.echo(tabulate(rows, ["verdict", "listed", "group", "first", "high", "medium", "low"]))
    for moment in ("raised", "last"):
        right: dict[str, list[bool]] = defaultdict(list)
        for fault in faults:
            right[fault.injected].append(fault.in_group(fault.verdict(MOMENTS[moment])))
        worst = min(right, key=lambda cause: float(np.mean(right[cause])))
        click.echo(f"Worst, {moment}: {worst}, {sum(right[worst])} of {len(right[worst])} in group")
    updates = [sum(event.event == "updated" for event in fault.events) for fault in faults]
    click.echo(f"Updates for each fault: mean {np.mean(updates):.1f}, most {max(updates)}")
    late = [abs(fault.events[0].since - fault.start) / HOUR for fault in faults]
    median, most = np.quantile(late, [0.5, 0.9])
    click.echo(f"Error of `since` when raised: median {median:.3f} h, 90% within {most:.2f} h")


def show_confusion(faults: list[Fault], wait: timedelta) -> None:
    counts = Counter((one.injected, (*one.verdict(wait).causes, "none")[0]) for one in faults)
    named = [*(cause for cause in CAUSES if cause not in NAMED_AS), "none"]
    rows = [[cause, *(counts[cause, name] or "" for name in named)] for cause in CAUSES]
    click.echo(tabulate(rows, ["true", *named], tablefmt="github"))


def show_projections(faults: list[Fault], growth: timedelta) -> None:
    dated = [fault for fault in faults if any(event.limit_at for event in fault.events)]
    click.echo(f"Faults given a date: {len(dated)} of {len(faults)}")
    covered, errors = [], []
    for fault in (fault for fault in dated if growth and fault.cause not in OTHER_TERMS):
        for event in fault.events:
            if event.limit_at and event.causes[0] == fault.cause:
                due = fault.start + growth * QUANTITIES[event.quantity].limit / abs(fault.size)
                covered.append(event.limit_earliest <= due <= event.limit_latest)
                errors.append(abs(event.limit_at - due) / HOUR / 24)
    if covered:
        click.echo(
            f"The 90% interval held the true date in {np.mean(covered):.1%} of {len(covered)} "
            f"projections; the median error was {np.median(errors):.1f} days"
        )


@click.command()
@click.option("--seed", default=101)
@click.option("--valves", default=22)
@click.option("--period", default="10s")
@click.option("--drop", default="", help="Roles to leave out, such as position.")
def main(**plant: Any) -> None:
    plant["all_tags"] = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        valvewatch.simulate(folder / "history.parquet", start=START, days=HISTORY.days, **plant)
        valvewatch.fit(folder / "history.parquet", folder / "store")
        everything = []
        for kind, (growth, days) in RUNS.items():
            faults = list(faults_of(folder, plant, growth, days))
            alarmed = [fault for fault in faults if fault.events]
            missed = dict(Counter(fault.injected for fault in faults if not fault.events))
            click.echo(f"\n{kind}: {len(alarmed)} of {len(faults)} alarmed; not {missed}")
            show_accuracy(alarmed)
            show_projections(alarmed, growth)
            everything += alarmed
    for moment in ("raised", "last"):
        click.echo(f"\nThe first cause named, {moment}:")
        show_confusion(everything, MOMENTS[moment])


if __name__ == "__main__":
    main()
