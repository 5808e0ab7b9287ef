from pathlib import Path

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows

COLUMNS = ("area", "valve", "criticality", "advice", "causes", "size", "reason")


@click.command("turnaround")
@click.option("--by", required=True, help="A date such as 2026-04-01, or a duration such as 12w.")
@click.option("--area", help="Only the valves of this area.")
@click.option(
    "--out",
    multiple=True,
    type=options.OUTPUT_FILE,
    help="Write a spreadsheet (.xlsx, .csv), or a page to print with evidence (.html). Repeatable.",
)
@options.store
@options.output_format
def command(
    by: str, area: str | None, out: tuple[Path, ...], store: str, output_format: str
) -> None:
    """List the valves to pull by a date, by area."""
    found = valvewatch.turnaround(by, store, area=area)
    for path in out:
        found.write(path)
    lines = [*found.jobs, *found.unjudged.values()] if output_format == "table" else found.lines()
    print_rows(map(vars, lines), output_format, COLUMNS)
    clear = found.valves - len(found.lines())
    click.echo(
        f"Of {found.valves:,} valves, the list has advice on {len(found.jobs):,}, cannot speak for "
        f"{len(found.unjudged):,}, and has nothing against {clear:,}.",
        err=True,
    )
    if found.as_of:
        click.echo(f"The newest reading is of {found.as_of:%Y-%m-%d %H:%M} UTC.", err=True)
