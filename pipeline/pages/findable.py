"""What a line of the list can be found by, on the fleet page and in the report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pipeline.pages.episodes import Episode
from pipeline.pages.ranking import GROUPS, STATUSES, UNNAMED, Entry
from pipeline.store.search import Index
from pipeline.text import folded


def index_of(entry: Entry) -> Index:
    """Give what its line shows, and what its other alarms would."""
    pressing = entry.episodes[: entry.pressing]
    texts = [*_texts(entry), *(text for one in pressing for text in _alarm_texts(one))]
    times = [entry.seen, *(one.until for one in entry.suppressions)]
    return Index.of(texts, [*times, *(one.latest.since for one in pressing)])


def areas_of(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """Name each area once, with all the ways in which it is spelled."""
    spellings = defaultdict(list)
    for area in sorted({entry.details.area for entry in entries} - {""}):
        spellings[folded(area)].append(area)
    return {same[0]: same for _, same in sorted(spellings.items())}


def _texts(entry: Entry) -> Iterator[str]:
    details = entry.details
    yield from (entry.valve, GROUPS[entry.group], STATUSES.get(entry.status, ""), *entry.notes)
    yield "its readings stopped at" if entry.silent else ""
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
