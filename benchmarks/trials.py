"""Fits a simulated plant and sets its alarms beside the truth, for the other benchmarks."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

import valvewatch

HISTORY = timedelta(days=14)
LATER = datetime(2025, 1, 15, tzinfo=UTC)  # when the history ends
YEAR = timedelta(days=365.25)


@dataclass
class Spell:
    """The time for which an alarm of one kind stood on one valve."""

    alarm: str
    kind: str
    start: datetime
    end: datetime
    named: dict[str, datetime] = field(default_factory=dict)  # when each cause first led


@dataclass(frozen=True)
class Trial:
    """A replay of the fitted plant, with what really happened in it."""

    start: datetime
    end: datetime
    faults: list[dict]  # the truth, less the upsets that came by chance
    spells: dict[str, list[Spell]]
    judged: dict[str, float]  # each valve's share of all the time

    def of_kind(self, valve: str, kind: str) -> list[Spell]:
        return [spell for spell in self.spells[valve] if spell.kind == kind]

    def in_alarm(self, valve: str) -> float:
        """The share of the time for which any alarm named a valve."""
        total, until = timedelta(), self.start
        for spell in sorted(self.spells[valve], key=lambda spell: spell.start):
            total += max(spell.end - max(spell.start, until), timedelta())
            until = max(until, spell.end)
        return total / (self.end - self.start)

    def delay(self, fault: dict) -> timedelta | None:
        """From a fault's onset to its alarm, or None if it was missed.

        A lost supply is caught by a process alarm. That must still stand at the end, as the fault
        does, or any passing upset would earn the credit.
        """
        times = [
            spell.start - fault["start"]
            for spell in self.of_kind(fault["valve"], fault["kind"])
            if spell.start >= fault["start"] and (spell.kind == "failure" or spell.end == self.end)
        ]
        return min(times, default=None)


class Plant:
    """A simulated plant, fitted at the default settings on its first two weeks."""

    def __init__(self, folder: Path, tags_file: bool, **settings) -> None:
        self.readings, self._store = folder / "readings.parquet", folder / "store"
        self._settings, tags = settings, folder / "tags.csv" if tags_file else None
        run = valvewatch.simulate(
            self.readings, start=LATER - HISTORY, duration=HISTORY, write_tags=tags, **settings
        )
        self.roles, self.loops = run.valves, run.loops
        valvewatch.fit(self.readings, self._store, tags=tags)

    def trial(self, days: float, month: int = 0, **faults) -> Trial:
        """Replay `days` that begin `month` months after the history."""
        start = LATER + timedelta(days=30 * month)
        run = valvewatch.simulate(self.readings, start=start, days=days, **faults, **self._settings)
        replay = valvewatch.replay(self.readings, self._store)
        return Trial(
            run.start,
            run.end,
            [row for row in run.truth if row["kind"] == "failure" or row["cause"] == "supply"],
            spells_of(replay.events, run.end),
            {valve.valve: valve.judged for valve in replay.valves},
        )


@contextmanager
def fitted(tags_file: bool = True, **settings) -> Iterator[Plant]:
    with tempfile.TemporaryDirectory() as folder:
        yield Plant(Path(folder), tags_file, **settings)


def spells_of(events: Iterable, end: datetime) -> dict[str, list[Spell]]:
    """A valve's spell in a shared alarm ends when the alarm no longer names it."""
    spells, standing = defaultdict(list), defaultdict(dict)
    for event in events:
        own = standing[event.alarm]
        named = () if event.event == "cleared" else [event.valve] if event.valve else event.valves
        for valve in own.keys() - named:
            own.pop(valve).end = event.time
        for valve in named:
            if valve not in own:
                own[valve] = Spell(event.alarm, event.kind, event.time, end)
                spells[valve].append(own[valve])
            if event.causes:
                own[valve].named.setdefault(event.causes[0], event.time)
    return spells


def quietness(valves: list[tuple[Trial, str]]) -> dict:
    """The figures of healthy valves, each given with its trial.

    A shared alarm counts once in the mean, and for each valve that it names in the worst.
    """
    years, alarms, failures, alarmed, judged = np.transpose(
        [
            (
                (trial.end - trial.start) / YEAR,
                len({spell.alarm for spell in trial.spells[valve]}),
                len(trial.of_kind(valve, "failure")),
                100 * trial.in_alarm(valve),
                100 * trial.judged[valve],
            )
            for trial, valve in valves
        ]
    )
    shown = {(id(trial), spell.alarm) for trial, valve in valves for spell in trial.spells[valve]}
    return {
        "valve-\nyears": years.sum(),
        "alarms a\nvalve-year": len(shown) / years.sum(),
        "most\nalarms": max(alarms / years),
        "failures a\nvalve-year": failures.sum() / years.sum(),
        "most\nfailures": max(failures / years),
        "% of time\nin alarm": alarmed.mean(),
        "most %\nin alarm": alarmed.max(),
        "longest\nin alarm": valves[alarmed.argmax()][1] if alarmed.any() else "",
        "% of time\njudged": judged.mean(),
        "least %\njudged": judged.min(),
    }


def share(results: Iterable[bool]) -> str:
    results = list(results)
    percent = 100 * sum(results) / len(results) if results else math.nan
    return f"{sum(results)} of {len(results)} ({percent:.0f}%)"


def by(heading: str, items: list, key: Callable, figures: Callable, total: bool = True) -> list:
    """A row of `figures` for the items of each key, and one for them all."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    named = [*sorted(groups.items()), *([("all", items)] if total and items else [])]
    return [{heading: name, **figures(some)} for name, some in named]


def show(title: str, rows: list[dict]) -> None:
    click.echo(f"{title}\n{tabulate(rows, 'keys', floatfmt='.2f')}\n")
