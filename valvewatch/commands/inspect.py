"""`valvewatch inspect`."""

import logging
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import valvewatch
from pipeline.clock import SECOND, spoken
from pipeline.text import some
from valvewatch import options
from valvewatch.output import print_rows

if TYPE_CHECKING:
    from valvewatch.api.inspect import Inspection

log = logging.getLogger(__name__)


@click.command("inspect")
@options.files
@options.tags
@click.option("--write-tags", type=options.OUTPUT_FILE, help="Save the proposed tags file here.")
@click.option("--all", "every_tag", is_flag=True, help="List the good tags too.")
@options.output_format
@options.reading
def command(output_format: str, every_tag: bool, **arguments: Any) -> None:
    """Show what to decide, what was read, and which faults can be seen."""
    found = valvewatch.inspect(**arguments)
    summary = found.account.lines()
    if found.start and found.end:
        span = spoken((found.end - found.start).total_seconds() * SECOND)
        summary.insert(
            0,
            f"From {found.start:%Y-%m-%d %H:%M:%S} to {found.end:%Y-%m-%d %H:%M:%S} UTC ({span}).",
        )
    questions = [_wrapped(question, "- ") for question in _to_decide(found)]
    lead = ["To decide:", *questions] if questions else ["There is nothing to decide."]
    if output_format == "table":
        click.echo("\n".join([*lead, "", *summary]))
        _print_tables(found, every_tag)
    else:
        print_rows(map(asdict, found.valves), output_format)
        log.info("%s", "\n".join([*lead, *summary]))
    if arguments["write_tags"]:
        log.info("Check %s, then give it to `fit` as --tags.", arguments["write_tags"])
    elif not arguments["tags"]:
        log.info("Roles come from the names. To edit them, or use them in `fit`, add --write-tags.")


def _to_decide(found: "Inspection") -> Iterator[str]:
    unfit = defaultdict(list)
    for valve in found.valves:
        unfit[valve.note].append(valve.valve)
    for note, valves in unfit.items():
        if note:
            yield f"{some(valves)} cannot be fitted: {note}"
    yield from found.doubts
    tags = [tag for valve in found.valves for tag in valve.tags]
    if poor := [tag.tag for tag in tags if tag.grade == "poor"]:
        yield f"Poor tags count as absent. Export them again, or do without: {some(poor)}"
    if alone := [tag.tag for tag in found.unassigned]:
        yield f"Tags whose names suggest no valve. Give them one, or leave them: {some(alone)}"


def _wrapped(text: str, bullet: str = "") -> str:
    plain, indent = "".join(filter(str.isprintable, text)), " " * len(bullet)
    return textwrap.fill(
        plain, 100, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def _print_tables(found: "Inspection", every_tag: bool) -> None:
    tags = [(valve.valve, tag) for valve in found.valves for tag in valve.tags]
    tags += [("", tag) for tag in found.unassigned]
    listed = [(valve, tag) for valve, tag in tags if every_tag or tag.grade != "good"]
    tables: list[list[dict[str, Any]]] = [
        [
            {
                "valve": valve.valve,
                **({"group": valve.group} if any(one.group for one in found.valves) else {}),
                "roles": list(dict.fromkeys(tag.role for tag in valve.tags)),
                "action": valve.action,
                "period": valve.period and spoken(valve.period * SECOND),
                "in automatic": None if valve.running is None else f"{valve.running:.0%}",
                "stiction": valve.stiction,
                "note": valve.note or valve.stiction_evidence,
            }
            for valve in found.valves
        ],
        [
            {"valve": valve, "role": tag.role}
            | {
                name: getattr(tag, name)
                for name in ("tag", "unit", "readings", "least", "most", "grade")
            }
            | {"problems": [f"{name} ({detail})" for name, detail in tag.problems.items()]}
            for valve, tag in listed
        ],
    ]
    for rows in filter(None, tables):
        click.echo()
        print_rows(rows, "table")
    if good := len(tags) - len(listed):
        click.echo(f"\nGood tags, which --all lists: {good:,} of {len(tags):,}.")
    _print_faults(found)
    if rows := [{"valve": v.valve, "witnesses": v.predicted} for v in found.valves if v.predicted]:
        click.echo()
        print_rows(rows, "table")


def _print_faults(found: "Inspection") -> None:
    """Loops of one kind with the same roles reveal the same faults, and are listed together."""
    alike = defaultdict(list)
    for valve in found.valves:
        alike[repr((valve.reveals, valve.needs, valve.hints, valve.remarks))].append(valve)
    for valves in alike.values():
        first = valves[0]
        rows = [{"tags": "reveal", "faults": first.reveals or "none", "add": ""}]
        for verdict, causes in (
            ("only hint at", first.hints),
            ("cannot reveal", first.cannot_reveal),
        ):
            by_need = defaultdict(list)
            for cause in causes:
                by_need[", ".join(first.needs[cause])].append(cause)
            rows += [
                {"tags": verdict, "faults": some, "add": need} for need, some in by_need.items()
            ]
        click.echo("\n" + _wrapped(", ".join(valve.valve for valve in valves)))
        print_rows(rows, "table")
        for remark in first.remarks:
            click.echo(_wrapped(remark, "- "))
