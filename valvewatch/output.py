"""Prints results as a table for people, or as JSON Lines or CSV for programs."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import click
from tabulate import tabulate

import valvewatch
from pipeline.clock import SECOND, spoken

Row = Mapping[str, Any]
EVENT_COLUMNS = {"time": 20, "valve": 12, "event": 7, "kind": 7, "causes": 30, "message": 0}


def print_rows(rows: Iterable[Row], output_format: str, columns: Sequence[str] = ()) -> None:
    """Print rows. `columns` picks what a table shows; the other formats carry every field."""
    if output_format == "table":
        shown = [{name: _for_people(row[name]) for name in columns or row} for row in rows]
        if shown:
            click.echo(tabulate(shown, headers="keys", disable_numparse=True))
    elif output_format == "jsonl":
        for row in rows:
            click.echo(json.dumps(_plain(row)))
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        for number, row in enumerate(rows):
            if number == 0:
                writer.writerow(map(_for_spreadsheet, row))
            writer.writerow(map(_for_spreadsheet, row.values()))
            sys.stdout.flush()


def event_rows(events: Iterable["valvewatch.Event"], output_format: str) -> Iterator[Row]:
    """A table has no column for the valves of a shared alarm, so they end its message."""
    for event in events:
        listed = (
            f" [{', '.join(event.valves)}]" if event.valves and output_format == "table" else ""
        )
        yield asdict(event) | {"message": event.message + listed}


def stream_rows(rows: Iterable[Row], output_format: str, widths: Mapping[str, int]) -> None:
    """Print each row as it comes, so a table's column `widths` are set beforehand."""
    if output_format != "table":
        print_rows(rows, output_format)
        return
    click.echo("  ".join(name.ljust(width) for name, width in widths.items()))
    for row in rows:
        click.echo("  ".join(_for_people(row[name]).ljust(width) for name, width in widths.items()))


def relation_names(valve: "valvewatch.ValveInfo") -> list[str]:
    """Name each relation, with its family if it had a choice of them."""
    return [one.signal + f" ({one.family})" * (len(one.errors) > 1) for one in valve.relations]


def print_scorecard(card: "valvewatch.Scorecard") -> None:
    faults = [
        {
            "valve": fault.valve,
            "fault": fault.cause,
            "start": fault.start.replace(microsecond=0),
            "outcome": fault.outcome
            + ", but for a process alarm"
            * (fault.outcome == "missed" and fault.process_alarms > 0),
            "delay": _duration(fault.delay),
            "lead time": _duration(fault.lead_time),
            "alarms": fault.alarms,
            "named": fault.causes,
        }
        for fault in card.outcomes
    ]
    if faults:
        print_rows(faults, "table")
        click.echo()
    if card.unexplained:
        click.echo("False alarms:")
        print_rows(map(vars, card.unexplained), "table", ("time", "valve", "message"))
        click.echo()
    rate = card.false_alarms_per_valve_year, card.false_alarms_low, card.false_alarms_high
    days = card.healthy_valve_years * 365.25
    lines = {
        "Faults caught": f"{card.caught} of {card.faults}",
        "Median delay": _duration(card.median_delay),
        "Median lead time": _duration(card.median_lead_time),
        "Alarms per fault": card.alarms_per_fault,
        "False alarms": f"{card.false_alarms} in {days:.1f} valve-days",
        "  per valve-year": None
        if None in rate
        else "{:,.1f} (95% interval: {:,.1f} to {:,.1f})".format(*rate),
        "Upsets caught": f"{card.upsets_caught} of {card.upsets}" if card.upsets else None,
        "Process alarms": f"{card.process_alarms}, of which {card.false_process_alarms} false",
        "Outside faults": None
        if card.in_alarm is None
        else f"{card.alarms_per_valve_year:,.1f} alarms of any kind a valve-year, "
        f"{card.in_alarm:.1%} of the time in alarm",
        "Time not judged": f"{card.not_judged:.1%}",
        "F1 per sample": None if card.f1 is None else f"{card.f1:.2f}",
    }
    for name, value in lines.items():
        click.echo(f"{name:18}{_for_people(value) or '-'}")


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else "-" * (seconds < 0) + spoken(abs(seconds) * SECOND)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _text(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return json.dumps(value)
    return "" if value is None else str(value)


def _for_people(value: Any) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    # A tag name must not be able to move the cursor or start a new line.
    return "".join(letter if letter.isprintable() else " " for letter in _text(value))


def _for_spreadsheet(value: Any) -> str:
    text = _text(value)
    formula = not isinstance(value, int | float) and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text
