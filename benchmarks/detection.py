"""Measures false alarms and the detection of growing faults on a simulated plant."""

import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import click
from tabulate import tabulate

import valvewatch

LATER = "2025-01-15"  # when the 14 days of history end
GROWTH = 10  # days


@click.command()
@click.option("--seed", default=9003)
@click.option("--valves", default=44)
@click.option("--days", default=92, help="Length of the healthy run.")
@click.option("--rounds", default=3, help="How many times each valve gets a growing fault.")
@click.option("--drop", default="", help="Roles that no valve has, such as running.")
def main(seed: int, valves: int, days: int, rounds: int, drop: str) -> None:
    plant = {"seed": seed, "valves": valves, "drop": drop}
    with tempfile.TemporaryDirectory() as name:
        history, live, truth, store = (
            Path(name, part) for part in ("history.parquet", "live.parquet", "truth.csv", "store")
        )
        valvewatch.simulate(history, days=14, **plant)
        valvewatch.fit(history, store)

        outcomes = []
        for number in range(rounds):
            start = f"2025-{2 + number:02}-01"
            growing = {"random_faults": 1, "random_growth": f"{GROWTH}d", "truth": truth}
            valvewatch.simulate(live, start=start, days=GROWTH + 4, **growing, **plant)
            outcomes += valvewatch.evaluate(live, truth, store).outcomes
        if outcomes:
            click.echo(growing_faults(outcomes) + "\n")

        valvewatch.simulate(live, start=LATER, days=days, truth=truth, **plant)
        rows = []
        for rate in ("4/year", "1/month", "1/week"):
            valvewatch.set_false_alarms(rate, store=store)
            rows.append({"setting": rate, **false_alarms(valvewatch.replay(live, store), days)})
        click.echo(f"{valves * days / 365.25:.1f} healthy valve-years")
        click.echo(tabulate(rows, "keys", floatfmt=".1f"))


def false_alarms(replay, days: int) -> dict[str, float]:
    def share(*statuses: str) -> float:
        return sum(valve.shares.get(status, 0) for valve in replay.valves for status in statuses)

    raised = sum(event.kind == "failure" and event.event == "raised" for event in replay.events)
    usable = share("healthy", "alarm", "out-of-range", "warming-up")
    return {
        "false alarms per valve-year": raised / (len(replay.valves) * days / 365.25),
        "% of running, good-data time judged": 100 * share("healthy", "alarm") / usable,
        "% in alarm": 100 * share("alarm") / usable,
    }


def growing_faults(outcomes) -> str:
    by_cause = defaultdict(list)
    for outcome in outcomes:
        by_cause[outcome.cause].append(outcome)
    rows = []
    for cause, some in [*sorted(by_cause.items()), ("all", outcomes)]:
        caught = [outcome for outcome in some if outcome.outcome == "caught"]
        sizes = [outcome.delay / 86400 / GROWTH for outcome in caught]
        missed = [float("inf")] * (len(some) - len(caught))
        rows.append(
            {
                "cause": cause,
                "caught": f"{len(caught)} of {len(some)}",
                "median share of full size": median(sizes + missed),
                "alarms per fault": sum(one.alarms for one in caught) / max(len(caught), 1),
            }
        )
    return tabulate(rows, "keys", floatfmt=".2f")


if __name__ == "__main__":
    main()
