from collections import Counter
from dataclasses import asdict
from typing import Any

import click

import valvewatch
from pipeline.clock import SECOND, spoken
from valvewatch import options
from valvewatch.commands.models import print_sharpness
from valvewatch.output import print_rows, relation_names


@click.command("fit")
@options.files
@options.tags
@click.option("--exclude", type=options.INPUT_FILE, help="Table of valve, start, end to leave out.")
@click.option("--false-alarms", help="Rate for each valve, as N/hour|day|week|month|year. [4/year]")
@click.option(
    "--model",
    type=click.Choice(["trend", "ridge", "polynomial", "pls", "pca", "gp", "mlp"], False),
    help="Force a family; by default, cross-validation chooses.",
)
@click.option("--cluster", metavar="ADDRESS", help="Dask scheduler to spread the valves over.")
@options.store
@options.output_format
@options.reading
def command(output_format: str, **arguments: Any) -> None:
    """Learn models and bounds from a healthy history."""
    valves = valvewatch.fit(**arguments)
    if output_format != "table":
        print_rows(map(asdict, valves), output_format)
        return
    rows = (
        {
            "valve": valve.valve,
            "status": valve.status,
            "models": relation_names(valve),
            "samples": valve.samples or None,
            "false alarms": valve.false_alarms,
            "history supports": valve.supported_rate,
            "stiction": valve.stiction,
            "survey found": valve.findings,
            "left out": _left_out(valve),
            "note": valve.note,
        }
        for valve in valves
    )
    print_rows(rows, "table")
    if any(valve.findings for valve in valves):
        click.echo("\nA model takes what the survey found for normal. `survey` gives the evidence.")
    print_sharpness(valves)
    _print_witnesses(valves)
    suspect = [
        {"valve": valve.valve, "start": period.start, "end": period.end, "reason": period.reason}
        for valve in valves
        for period in valve.left_out
        if period.suspect
    ]
    if suspect:
        click.echo("\nLeft out, and worth a look:")
        print_rows(suspect, "table")


def _print_witnesses(valves: list["valvewatch.ValveInfo"]) -> None:
    if rows := [{"valve": v.valve, "witnesses": v.predicted} for v in valves if v.predicted]:
        click.echo()
        print_rows(rows, "table")
    if wins := Counter(view.family for valve in valves for view in valve.views):
        counts = ", ".join(f"{family} {count:,}" for family, count in wins.most_common())
        click.echo(f"\nPredictions from witnesses, by the family that won: {counts}.")


def _left_out(valve: "valvewatch.ValveInfo") -> list[str]:
    durations: Counter[str] = Counter()
    for period in valve.left_out:
        reason = "before a step" if period.step else period.reason
        durations[reason] += int((period.end - period.start).total_seconds() * SECOND)
    return [f"{spoken(duration)} {reason}" for reason, duration in durations.most_common()]
