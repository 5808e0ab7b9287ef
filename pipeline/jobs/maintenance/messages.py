"""Alarms in words for an e-mail or a chat."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from pipeline.jobs.maintenance.urgency import urgency
from pipeline.store.alarms import KINDS
from pipeline.store.lifecycle import Alarm
from pipeline.store.register import Details
from pipeline.store.suppressions import Suppression
from pipeline.store.verdicts import Verdict
from pipeline.text import some

IN_FULL = 5  # alarms in one message; the rest get a line each
LISTED = 30  # lines, past which they are only counted


class Notice(NamedTuple):
    title: str
    body: str
    urgent: bool


@dataclass(frozen=True)
class Summary:
    """What a digest tells."""

    period: str  # daily or weekly
    since: datetime
    watched: int  # valves
    unwatched: int
    raised: Sequence[Alarm]  # in the period
    open: Sequence[Alarm]
    verdicts: Sequence[Verdict]  # given or checked in the period, or still being checked
    suppressions: Sequence[Suppression]


@dataclass(frozen=True)
class Writer:
    details: Mapping[str, Details]
    page: str  # the address of the fleet page

    def news(self, changes: Iterable[tuple[str, Alarm]]) -> Notice:
        """Tell in one message of alarms that are `new`, `changed` or `cleared`."""
        listed = sorted(changes, key=lambda change: urgency(change[1], self.details))
        word, first = listed[0]
        title = f"{self._headline(first)}" if word == "new" else f"{word}: {self._headline(first)}"
        if len(listed) > 1:
            counts = Counter(word for word, _ in listed)
            told = ", ".join(f"{count} {word}" for word, count in counts.items())
            title = f"{len(listed)} alarms ({told}); first {self._headline(first)}"
        parts = [self._paragraph(*change) for change in listed[:IN_FULL]]
        if rest := listed[IN_FULL:]:
            lines = [f"{word.capitalize()}: {self._line(alarm)}" for word, alarm in rest]
            parts += [_list("Also", lines), self.page]
        urgent = first.kind == "failure" and not first.cleared
        return Notice(_one_line(f"valvewatch: {title}"), "\n\n".join(parts), urgent)

    def digest(self, summary: Summary) -> Notice:
        active = [one for one in summary.open if one.state not in ("shelved", "out-of-service")]
        active.sort(key=lambda alarm: urgency(alarm, self.details))
        ended = [one for one in summary.raised if one.kind == "process" and one.cleared]
        kinds = Counter(alarm.kind for alarm in summary.raised)
        raised = ", ".join(f"{kinds[kind]} {kind}" for kind in KINDS if kinds[kind]) or "none"
        head = f"Valves being watched: {summary.watched:,}"
        head += f". NOT being watched: {summary.unwatched:,}" if summary.unwatched else ""
        parts = [
            f"{head}.\nAlarms raised since {_time(summary.since)}: {raised}.",
            _list("Open", [f"{self._line(alarm)} ({alarm.state})" for alarm in active]),
            _list("Process alarms that have ended", list(map(self._line, ended))),
            _list("Verdicts", list(map(_verdict, summary.verdicts))),
            _list("Suppressed", list(map(_suppression, summary.suppressions))),
            self.page,
        ]
        count = f"{len(active) or 'no'} open alarm{'s' * (len(active) != 1)}"
        title = f"valvewatch {summary.period} digest: {count}"
        return Notice(title, "\n\n".join(filter(None, parts)), False)

    def _headline(self, alarm: Alarm) -> str:
        event, valves = alarm.latest, alarm.sharers
        who = alarm.valve or (
            f"{len(valves)} valve{'s' * (len(valves) > 1)}" if valves else "the feed"
        )
        what = " or ".join(event.causes[:2]) or event.signal
        return f"{who}, {alarm.kind} alarm" + (f" ({what})" if what else "")

    def _line(self, alarm: Alarm) -> str:
        return f"{self._headline(alarm)}: {alarm.latest.message}"

    def _paragraph(self, word: str, alarm: Alarm) -> str:
        event, about = alarm.latest, self.details.get(alarm.valve or "", Details())
        grade = about.criticality and f"criticality {about.criticality}"
        cause = " or ".join(event.causes)
        facts = {
            "Valve": ", ".join(filter(None, [about.description, about.area, grade])),
            "Valves": some(alarm.sharers),
            "Finding": event.message,
            "Likely cause": cause
            + (cause and event.confidence and f" ({event.confidence} confidence)"),
            "Size": event.size,
            "Category": event.category if alarm.kind == "failure" else "",
            "Since": _time(event.since),
        }
        if alarm.cleared:
            facts["Cleared"] = f"{_time(alarm.cleared)}. {alarm.events[-1].message}"
        else:
            facts |= {"Outlook": event.outlook, "Next check": event.check}
        lines = [f"{word.capitalize()}: {self._headline(alarm)}"]
        lines += [f"{name}: {value}" for name, value in facts.items() if value]
        link = f"{self.page}#valve={quote(alarm.valve, safe='')}" if alarm.valve else self.page
        return "\n".join(map(_one_line, [*lines, f"Alarm: {alarm.alarm}", link]))


def _verdict(verdict: Verdict) -> str:
    said = f"{verdict.valve or 'Several valves'}: {verdict.verdict}, by {verdict.by}"
    return ". ".join(filter(None, [said, verdict.outcome]))


def _suppression(one: Suppression) -> str:
    until = f" until {_time(one.until)}" if one.until else ""
    said = f"{one.valve or 'Several valves'}: {one.state}{until}, by {one.by}"
    return ". ".join(filter(None, [said, one.note]))


def _list(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - LISTED:,} more"] if len(lines) > LISTED else []
    items = [f"- {_one_line(line)}" for line in (*lines[:LISTED], *more)]
    return "\n".join([f"{heading}:", *items]) if lines else ""


def _time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


def _one_line(text: str) -> str:
    """A name or a note must not be able to start a line, or a header, of its own."""
    return " ".join(text.split())
