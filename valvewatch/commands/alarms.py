from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows

ALARM_COLUMNS = ("alarm", "raised", "valve", "kind", "state", "causes", "message")
alarm_names = click.argument("alarm", nargs=-1, required=True)
valve_names = click.argument("valve", nargs=-1, required=True)
one_valve = click.option("--valve", help="Only this valve.")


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
        if not any(monitor.running for monitor in fleet.monitors):
            click.echo("No monitor is running, so this list may be out of date.", err=True)


@command.command("log")
@one_valve
@options.store
@options.output_format
def log(output_format: str, **arguments: Any) -> None:
    """List who did what, when and why."""
    _print_actions(valvewatch.list_actions(**arguments), output_format)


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
    """Suppress alarms for a while, with new ones of the same valve and kind."""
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
    shelved = ["shelved_until"] if any(alarm.shelved_until for alarm in alarms) else []
    columns = [*ALARM_COLUMNS[:5], *shelved, *ALARM_COLUMNS[5:]]
    print_rows(map(_row, alarms), output_format, columns)


def _row(alarm: "valvewatch.Alarm") -> dict[str, Any]:
    row = vars(alarm) | asdict(alarm.latest) | {"actions": list(map(asdict, alarm.actions))}
    return {name: row[name] for name in row if name not in ("events", "event", "seq", "time")}


def _print_actions(actions: list["valvewatch.Action"], output_format: str) -> None:
    print_rows(map(asdict, actions), output_format)
