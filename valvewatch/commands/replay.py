from collections import Counter
from typing import TYPE_CHECKING, Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import EVENT_COLUMNS, event_rows, print_rows

if TYPE_CHECKING:
    from pipeline.jobs.evaluation.coverage import Coverage


@click.command("replay")
@options.files
@options.scores
@click.option(
    "--condition",
    type=options.OUTPUT_FILE,
    help="Write each valve's daily condition to a .parquet, .csv or .jsonl.",
)
@click.option(
    "--report", type=options.OUTPUT_FILE, help="Write the ranked fleet and its plots to a .html."
)
@click.option("--cluster", metavar="ADDRESS", help="Dask scheduler to spread the valves over.")
@options.store
@options.output_format
@options.reading
def command(output_format: str, **arguments: Any) -> None:
    """Run logs through the models and list the alarms."""
    result = valvewatch.replay(**arguments)
    print_rows(event_rows(result.events, output_format), output_format, list(EVENT_COLUMNS))
    if output_format != "table":
        unjudged = [valve.valve for valve in result.valves if valve.judged < 0.5]
        if unjudged:
            click.echo(f"Not judged for most of the time: {unjudged[:20]}", err=True)
        return
    named = {(v, e.kind, e.alarm) for e in result.events for v in e.valves or [e.valve]}
    raised = Counter((valve, kind) for valve, kind, _ in named)
    click.echo("" if raised else "No alarms.\n")
    rows = (
        {
            "valve": valve.valve,
            "status at end": _status(valve),
            "failure alarms": raised[valve.valve, "failure"],
            "process alarms": raised[valve.valve, "process"],
            "data alarms": raised[valve.valve, "data"],
            "judged": f"{valve.judged:.1%}",
            "not judged": [
                f"{share:.1%} {status}"
                for status, share in valve.shares.items()
                if share >= 0.0005 and status not in ("healthy", "alarm")
            ],
        }
        for valve in result.valves
    )
    print_rows(rows, "table")


def _status(valve: "Coverage") -> str:
    if valve.stopped:
        return f"{valve.status}; no readings after {valve.last:%Y-%m-%dT%H:%MZ}"
    if valve.status == "healthy" and valve.findings:
        return f"known problem: {', '.join(valve.findings)}"
    return "mostly not judged" if valve.status == "healthy" and valve.judged < 0.5 else valve.status
