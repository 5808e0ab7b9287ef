"""Finds the lines of the list by what they show. The report does the same, in search.js."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from pipeline.errors import InputError
from pipeline.pages.episodes import Episode
from pipeline.pages.ranking import GROUPS, STATUSES, UNNAMED, Entry
from pipeline.text import folded

LONGEST = 500  # characters
_folded = lru_cache(1 << 14)(folded)  # a fleet's alarms say much the same


@dataclass(frozen=True)
class Searchable:
    words: str
    times: frozenset[datetime]

    @classmethod
    def of(cls, entry: Entry) -> "Searchable":
        pressing = entry.episodes[: entry.pressing]
        texts = {*_texts(entry), *(text for one in pressing for text in _alarm_texts(one))}
        times = [entry.seen, *(one.until for one in entry.suppressions)]
        times += (one.latest.since for one in pressing)
        return cls(" ".join(map(_folded, texts)), frozenset(filter(None, times)))


class Search:
    """Every word must be there, whatever its case, accents or hyphens.

    >>> line = Searchable.of(Entry("FV-101", "off", notes=["Kühler"], group="off"))
    >>> Search("kuhler fv101 DOWN").finds(line), Search("fv-102").finds(line)
    (True, False)
    """

    def __init__(self, text: str, offset: timedelta = timedelta()) -> None:
        """`offset` is that of the zone in which the viewer reads times."""
        if len(text) > LONGEST:
            raise InputError(f"a search may have {LONGEST} characters")
        # Only what is written like a date or a time is sought among them: 101 is in many by chance.
        self.words = [
            (folded(word), word if re.search(r"\d[-:]\d", word) else None)
            for word in text.split()
            if folded(word)
        ]
        self._offset = offset

    def finds(self, line: Searchable) -> bool:
        return all(word in line.words or self._is_time(raw, line) for word, raw in self.words)

    def _is_time(self, word: str | None, line: Searchable) -> bool:
        return word is not None and any(word in str(one + self._offset)[:16] for one in line.times)


def _texts(entry: Entry) -> Iterator[str]:
    details = entry.details
    yield from (entry.valve, GROUPS[entry.group], STATUSES.get(entry.status, ""), *entry.notes)
    yield from (details.description, details.area)
    yield details.criticality and f"criticality {details.criticality}"
    yield from (f"{count} {kind} alarms came and went" for kind, count in entry.passed.items())
    for one in entry.suppressions:
        yield from (f"{one.state} until by", one.by, one.note, *one.causes)
    if entry.repair:
        yield entry.repair.outcome
    if entry.sensitivity:
        yield entry.sensitivity.text
    if wear := entry.wear:
        yield f"{wear.travel:.0f} travel {wear.reversals:.0f} reversals"
        yield "cycling" if wear.cycle else ""
    for found in entry.findings:
        yield from ("found in its history", found.name, found.evidence, found.next_step)


def _alarm_texts(episode: Episode) -> Iterator[str]:
    one = episode.latest
    yield from one.causes or [UNNAMED[one.kind]]
    yield from (one.kind, one.size, one.message, one.check, one.outlook)
    yield episode.state.removeprefix("returned-")
    yield f"as {episode.verdict.verdict}" if episode.verdict else ""
    yield one.confidence and f"{one.confidence} confidence"
    yield "limit about" if one.limit_at else ""
    yield "cleared" if episode.cleared else ""
    yield f"shared by {episode.sharers} valves" if episode.sharers else ""
    for action in episode.actions:
        yield from (action.by, action.note)
