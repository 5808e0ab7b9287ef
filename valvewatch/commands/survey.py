"""`valvewatch survey`."""

import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import valvewatch
from pipeline.clock import SECOND, spoken
from pipeline.method.finding import NAMES, NEXT_STEPS
from valvewatch import options
from valvewatch.output import print_rows

if TYPE_CHECKING:
    from pipeline.jobs.survey.results import Survey

WITH_EVIDENCE = 15  # valves, so that the worst stay on the screen


@click.command("survey")
@options.files
@options.tags
@click.option(
    "--report", type=options.OUTPUT_FILE, help="Write the ranked list and its plots to a .html."
)
@options.output_format
@options.reading
def command(output_format: str, **arguments: Any) -> None:
    """Rank the valves that are bad now. Needs no model and no healthy history."""
    found = valvewatch.survey(**arguments)
    if output_format != "table":
        print_rows(map(asdict, found.valves), output_format)
        return
    bad = [valve for valve in found.valves if valve.findings]
    click.echo(
        f"Valves with findings: {len(bad)} of {len(found.valves)}, "
        f"from {found.start:%Y-%m-%d %H:%M} to {found.end:%Y-%m-%d %H:%M} UTC."
    )
    _print_evidence(found)
    _print_the_rest(found)
    named = {name for valve in bad for name in valve.findings}
    _print_section("Next steps", [((name,), NEXT_STEPS[name]) for name in NAMES if name in named])
    if not arguments["report"]:
        click.echo("\nFor every valve's figures and plots, add --report survey.html.")


def _print_evidence(found: "Survey") -> None:
    rows = [
        ((valve.valve * (one is valve.details[0]), one.name), one.evidence)
        for valve in found.valves[:WITH_EVIDENCE]
        for one in valve.details
    ]
    _print_section("Worst first", rows)
    cycles = [
        (
            (f"every {spoken(cycle.period * SECOND)}",),
            f"{', '.join(cycle.valves)}. The first is the likeliest source: {cycle.reason}.",
        )
        for cycle in found.cycles
    ]
    _print_section("Shared cycles", cycles)


def _print_the_rest(found: "Survey") -> None:
    alike: dict[str, list[str]] = {}
    for rank, valve in enumerate(found.valves):
        if not valve.findings or rank >= WITH_EVIDENCE:
            # In a note, the reason follows a colon, and here the names do.
            what, _, why = valve.note.removesuffix(".").partition(": ")
            said = " and ".join(valve.findings) or what + f" ({why})" * bool(why) or "No findings"
            alike.setdefault(said, []).append(valve.valve)
    rows = [((), f"{said}: {', '.join(names)}") for said, names in alike.items()]
    _print_section("The other valves", rows)


def _print_section(title: str, rows: Sequence[tuple[tuple[str, ...], str]]) -> None:
    """Print each row's labels in columns, and wrap its text beside them."""
    if rows:
        click.echo(f"\n{title}")
    widths = [max(map(len, column)) for column in zip(*(row[0] for row in rows), strict=True)]
    for labels, text in rows:
        lead = "".join(f"  {label:{width}}" for label, width in zip(labels, widths, strict=True))
        # A name must not be able to move the cursor or start a new line.
        lead, text = ("".join(c if c.isprintable() else " " for c in part) for part in (lead, text))
        room = max(shutil.get_terminal_size((120, 24)).columns - len(lead) - 3, 40)
        for line in textwrap.wrap(text, room, break_on_hyphens=False, break_long_words=False):
            click.echo(f"{lead}  {line}")
            lead = " " * (len(lead) or 2)
