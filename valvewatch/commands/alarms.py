from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

import valvewatch
from pipeline.clock import SECOND, spoken
from valvewatch import options
from valvewatch.output import print_rows

SELDOM_USED = ("shelved_until", "verdict", "outcome")
ALARM_COLUMNS = (
    "alarm",
    "raised",
    "valve",
    "kind",
    "state",
    *SELDOM_USED[:2],
    "causes",
    "message",
    "outcome",
)
alarm_names = click.argument("alarm", nargs=-1, required=True)
valve_names = click.argument("valve", nargs=-1, required=True)
one_valve = click.option("--valve", help="Only this valve, with the alarms that it shares.")
KINDS = ("failure", "process", "data")


def signed(function: Callable[..., None]) -> Callable[..., None]:
    by = click.option("--by", help="Who does this.  [default: your login name]")
    note = click.option("--note", default="", help="Why, for the record.")
    return by(note(options.store(options.output_format(function))))


@click.group("alarms")
def command() -> None:
    """List and handle the alarms of `monitor`, also while it runs.

    An ALARM is an id, its first few characters, or a valve's name for all its open alarms.
    """


@command.command("list")
@click.option("--all", "closed", is_flag=True, help="Also those that are over and acknowledged.")
@one_valve
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False), help="Only this kind.")
@options.store
@options.output_format
def list_(output_format: str, **arguments: Any) -> None:
    """List the alarms that stand or await acknowledgement."""
    alarms = valvewatch.list_alarms(**arguments)
    _print_alarms(alarms, output_format)
    if output_format == "table":
        if not alarms:
            click.echo("No alarms." if arguments["closed"] else "No open alarms.")
        fleet = valvewatch.fleet_status(arguments["store"])
        if fleet.out_of_service:
            click.echo(f"Out of service: {', '.join(fleet.out_of_service)}", err=True)
        if shelves := len(fleet.suppressions) - len(fleet.out_of_service):
            click.echo(
                f"Shelves in force: {shelves}. See `valvewatch alarms suppressed`.", err=True
            )
        for valve, repair in fleet.repairs.items():
            if repair.check in ("checking", "relearning", "failed"):
                click.echo(f"{valve}, {repair.check}: {repair.outcome}.", err=True)
        if any(monitor.running for monitor in fleet.monitors):
            return
        times = [one.time for one in fleet.valves.values() if one.time]
        if times and all(monitor.finished for monitor in fleet.monitors):
            click.echo(f"The newest reading is of {max(times):%Y-%m-%d %H:%M} UTC.", err=True)
        else:
            click.echo("No monitor is running, so this list may be out of date.", err=True)


@command.command("log")
@one_valve
@options.store
@options.output_format
def log(output_format: str, **arguments: Any) -> None:
    """List who did what, when and why."""
    _print_actions(valvewatch.list_actions(**arguments), output_format)


@command.command("history")
@click.argument("words", nargs=-1)
@one_valve
@click.option(
    "--kind",
    type=click.Choice([*KINDS, "valve"], case_sensitive=False),
    help="Only alarms of this kind, or only what was done to valves.",
)
@click.option("--from", "start", metavar="TIME", help="Leave out what happened earlier.")
@click.option("--until", "end", metavar="TIME", help="Leave out what happened from then on.")
@click.option("--page", default=1, help="Which page, from the newest.")
@click.option("--page-size", "size", default=50, help="Entries on a page.")
@options.store
@options.output_format
def history(words: tuple[str, ...], output_format: str, **arguments: Any) -> None:
    """Search all alarms, their notes, and what was done to valves, for every one of WORDS."""
    found = valvewatch.search_history(" ".join(words), **arguments)
    print_rows(map(_history_row, found.entries), output_format)
    click.echo(f"Page {found.page} of {found.pages}; {found.total:,} found.", err=True)


@command.command("suppressed")
@options.store
@options.output_format
def suppressed(store: str, output_format: str) -> None:
    """List every shelf in force and every valve out of service, with who and why."""
    rows = [_with_valves(asdict(one), output_format) for one in valvewatch.list_suppressions(store)]
    columns = ("state", "valve", "alarm", "kind", "causes", "since", "until", "by", "note")
    print_rows(rows, output_format, columns)
    if not rows and output_format == "table":
        click.echo("Nothing is suppressed.")


@command.command("close")
@alarm_names
@click.option(
    "--as",
    "verdict",
    required=True,
    type=click.Choice(["repaired", "false-alarm", "process", "no-fault-found"], False),
    help="What was found.",
)
@click.option("--cause", help="What was wrong, such as stiction or clogging.")
@click.option(
    "--at",
    metavar="TIME",
    help="When the valve went back into service, in UTC unless it names a zone.  [default: now]",
)
@click.option("--new-trim", is_flag=True, help="With repaired: learn the valve's flow afresh.")
@signed
def close(output_format: str, **arguments: Any) -> None:
    """Close alarms with a verdict. A valve's name means its newest alarm."""
    _print_alarms(valvewatch.close_alarm(**arguments), output_format)


@command.command("scorecard")
@one_valve
@click.option(
    "--truth", type=options.OUTPUT_FILE, help="Write the repairs as a CSV for `evaluate`."
)
@options.store
@options.output_format
def scorecard(output_format: str, **arguments: Any) -> None:
    """Say how the alarms have fared against the verdicts."""
    card = valvewatch.verdict_scorecard(**arguments)
    if output_format != "table":
        print_rows([asdict(card)], output_format)
        return
    wait = card.median_time_to_repair
    lines = {
        "Alarms": f"{card.by_kind['failure']} failure, {card.by_kind['process']} process"
        f" (and {card.by_kind['data']} about data, which are not scored)",
        "Verdicts": f"{card.judged}: {card.repaired} repaired, {card.process} process, "
        f"{card.false_alarms} false-alarm, {card.no_fault_found} no-fault-found",
        "Confirmed": _share(card.confirmed, card.judged),
        "Cause right": _share(card.causes_right, card.causes_given),
        "Time to repair": "-" if wait is None else f"{spoken(wait * SECOND)} (median)",
    }
    for name, value in lines.items():
        click.echo(f"{name:16}{value}")


@command.command("ack")
@alarm_names
@signed
def ack(output_format: str, **arguments: Any) -> None:
    """Acknowledge alarms."""
    _print_alarms(valvewatch.acknowledge(**arguments), output_format)


@command.command("shelve")
@alarm_names
@click.option(
    "--until",
    "--for",
    "until",
    default="8h",
    help="A time, in UTC unless it names a zone, or a duration such as 90min or 2d.",
)
@signed
def shelve(output_format: str, **arguments: Any) -> None:
    """Suppress alarms for a while, with their repeats. A worse or other fault breaks through."""
    _print_alarms(valvewatch.shelve(**arguments), output_format)


@command.command("unshelve")
@alarm_names
@signed
def unshelve(output_format: str, **arguments: Any) -> None:
    """End a shelf early."""
    _print_alarms(valvewatch.unshelve(**arguments), output_format)


@command.command("note")
@alarm_names
@signed
def note(output_format: str, **arguments: Any) -> None:
    """Record a --note on alarms without changing their state."""
    _print_alarms(valvewatch.add_note(**arguments), output_format)


@command.command("out-of-service")
@valve_names
@signed
def out_of_service(output_format: str, **arguments: Any) -> None:
    """Suppress all alarms of valves until they are restored."""
    _print_actions(valvewatch.take_out_of_service(**arguments), output_format)


@command.command("restore")
@valve_names
@signed
def restore(output_format: str, **arguments: Any) -> None:
    """Return valves to service."""
    _print_actions(valvewatch.restore(**arguments), output_format)


def _print_alarms(alarms: list["valvewatch.Alarm"], output_format: str) -> None:
    rows = [_with_valves(alarm.flat(), output_format) for alarm in alarms]
    used = [name for name in SELDOM_USED if any(row[name] for row in rows)]
    print_rows(rows, output_format, [n for n in ALARM_COLUMNS if n in used or n not in SELDOM_USED])


def _with_valves(row: dict[str, Any], output_format: str) -> dict[str, Any]:
    """In a table, name the valves of a shared alarm where one valve would stand."""
    if output_format != "table" or not (valves := row["valves"]):
        return row
    return row | {"valve": valves if len(valves) < 3 else f"{valves[0]} and {len(valves) - 1} more"}


def _history_row(entry: "valvewatch.Alarm | valvewatch.Action") -> dict[str, Any]:
    if isinstance(entry, valvewatch.Action):
        what = {"kind": "valve", "alarm": None, "state": entry.action, "message": None}
        return {"time": entry.time, "valve": entry.valve, **what, "notes": [_said(entry)]}
    return {
        "time": entry.raised,
        "valve": entry.valve or ", ".join(entry.valves) or None,
        **{name: getattr(entry, name) for name in ("kind", "alarm", "state")},
        "message": entry.latest.message,
        "notes": [_said(action) for action in entry.actions if action.note],
    }


def _said(action: "valvewatch.Action") -> str:
    return f"{action.by}: {action.note}" if action.note else action.by


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"


def _print_actions(actions: list["valvewatch.Action"], output_format: str) -> None:
    print_rows(map(asdict, actions), output_format)
