"""What someone had before them when they set an alarm aside, and so what would be news to them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from pipeline.engine.alarms.events import Event

CATEGORIES = ("maintenance-required", "out-of-specification", "failure")  # the gravest last


@dataclass(frozen=True)
class Assessment:
    """
    >>> shelved = Assessment("maintenance-required", ("leak", "erosion"))
    >>> shelved.news_in(Assessment("maintenance-required", ("erosion",)))
    >>> shelved.news_in(Assessment("maintenance-required", ("stiction",)))
    'Another cause: stiction'
    >>> shelved.news_in(Assessment("failure", ("leak",)))
    'A graver category: failure'
    """

    category: str = ""
    causes: tuple[str, ...] = ()  # for a data alarm, the tag that is out
    valves: tuple[str, ...] = ()  # of an alarm that is not one valve's

    @classmethod
    def of(cls, event: Event, valves: Collection[str] | None = None) -> Self:
        """`valves` are those of an outage, which its events do not list."""
        causes = (event.signal or "no readings",) if event.kind == "data" else event.causes
        return cls(event.category, causes, () if event.valve else tuple(valves or event.valves))

    def news_in(self, later: "Assessment") -> str | None:
        if gravity(later.category) > gravity(self.category):
            return f"A graver category: {later.category}"
        if later.causes and later.causes[0] not in self.causes:
            return f"Another cause: {later.causes[0]}"
        return None

    def covers(self, other: "Assessment") -> bool:
        """Say whether another alarm, of the same valve and kind, is only a repeat."""
        return not self.news_in(other) and set(other.valves) <= set(self.valves)


def gravity(category: str) -> int:
    return CATEGORIES.index(category) if category in CATEGORIES else 0
