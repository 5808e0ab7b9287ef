from dataclasses import asdict
from typing import Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows


@click.command("retrain")
@options.files
@options.tags
@click.option("--window", default="28d", help="How much of each valve's latest readings to use.")
@click.option("--dry-run", is_flag=True, help="Print the decisions, and change nothing.")
@click.option(
    "--rebaseline",
    metavar="VALVE",
    multiple=True,
    help="Start a new baseline for this valve, after an overhaul. Repeatable.",
)
@click.option("--since", metavar="TIME", help="When the overhaul ended, such as 2025-03-04T09:00.")
@click.option("--cluster", metavar="ADDRESS", help="Dask scheduler to spread the valves over.")
@options.store
@options.output_format
@options.reading
def command(output_format: str, **arguments: Any) -> None:
    """Challenge each model with new readings, and promote only where that is safe."""
    decisions = valvewatch.retrain(**arguments)
    print_rows(map(asdict, decisions), output_format, ["valve", "decision", "version", "reason"])
    if arguments["dry_run"]:
        click.echo("A dry run: the store is unchanged.", err=True)
