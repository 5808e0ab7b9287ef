"""Sorts the fleet into groups, and lists it with the most urgent valve first."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from pipeline.compiled import Array
from pipeline.engine.model import Sensitivity
from pipeline.method.finding import NAMES, Finding
from pipeline.pages.episodes import Episode
from pipeline.store.alarms import KINDS
from pipeline.store.register import Details
from pipeline.store.suppressions import Suppression
from pipeline.store.surveys import Wear
from pipeline.store.verdicts import UNDER_WAY, Verdict

# With their names on the page, the most urgent first. The first three are NAMUR NE 107's.
GROUPS = {
    "failure": "Failure",
    "out-of-specification": "Out of specification",
    "maintenance-required": "Maintenance required",
    "unrepaired": "Repair failed",
    "process": "Process",
    "data": "Data fault",
    "unjudged": "Not judged",
    "cleared": "Alarm cleared",
    "checking": "Checking the repair",
    "relearning": "Relearning",
    "known": "Known problem",
    "unmonitored": "Unmonitored",
    "advisory": "Advisory",
    "weak": "Weakly watched",
    "set-aside": "Set aside",
    "off": "Unit off",
    "healthy": "Healthy",
}
STATUSES = {
    "out-of-range": "Working outside the range of its history",
    "warming-up": "Warming up",
    "bad-data": "Its readings are missing or bad",
    "off": "The unit is down",
    "no readings": "No readings",
    "seldom-judged": "Judged for under half of the time",
    "unmonitored": "No model",
    "out-of-service": "Out of service",
    "stopped": "No monitor is watching it",
    "closed": "Its alarm was closed, but it still disagrees with its model",
    "noticed": "It has just begun to disagree with its model",
    "unknown": "Its present state is not known",
}
UNNAMED = {"failure": "cause not named", "process": "process upset", "data": "data fault"}
SET_ASIDE = ("shelved", "out-of-service", "closed")
CONFIDENCE = ("high", "medium", "low", "")
LEAST_JUDGED = 0.5  # share of the time, below which a valve is not called healthy
BARS = 42  # in the small chart of a valve's score
_ORDER = {group: number for number, group in enumerate(GROUPS)}


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of the fleet's list."""

    valve: str
    status: str  # of its last sample, or why there is none that counts
    episodes: Sequence[Episode] = ()  # those to be listed
    notes: Sequence[str] = ()
    judged: float | None = None  # share of the time
    scores: Sequence[float | None] = ()
    seen: datetime | None = None  # its last sample
    silent: bool = False  # since then
    details: Details = field(default_factory=Details)
    suppressions: Sequence[Suppression] = ()
    repair: Verdict | None = None  # the latest
    findings: Sequence[Finding] = ()  # of the survey of its history, worst first
    wear: Wear | None = None
    sensitivity: Sensitivity | None = None
    # The rest is set by `grouped`.
    group: str = ""
    pressing: int = 0  # the first episodes, which have not merely passed
    passed: dict[str, int] = field(default_factory=dict)  # the others, by kind


def peak_scores(times: Array, scores: Array, start: int, end: int) -> list[float | None]:
    """Give the highest score in each of `BARS` equal parts of a period; None if not judged."""
    peaks = np.full(BARS, np.nan)
    parts = np.clip((times - start) / max(end - start, 1) * BARS, 0, BARS - 1).astype(int)
    np.fmax.at(peaks, parts, scores)
    return list(map(rounded_score, peaks.tolist()))


def rounded_score(score: float | None) -> float | None:
    return None if score is None or math.isnan(score) else round(min(score, 1e6), 2)


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Give each entry its group, and put the most urgent entry and episode first.

    >>> [one.group for one in ranked([Entry("A", "healthy"), Entry("B", "warming-up")])]
    ['unjudged', 'healthy']
    """
    return sorted(map(grouped, entries), key=place)


def grouped(entry: Entry) -> Entry:
    if entry.status == "healthy" and entry.silent:
        entry = replace(entry, status="bad-data")
    elif entry.status == "healthy" and entry.judged is not None and entry.judged < LEAST_JUDGED:
        entry = replace(entry, status="seldom-judged")
    episodes = sorted(entry.episodes, key=_urgency)
    passed = Counter(one.latest.kind for one in episodes if one.passed)
    pressing = len(episodes) - passed.total()
    group = _group(entry)
    if group in ("data", "unjudged"):  # whatever its model could see, it would notice nothing now
        entry = replace(entry, sensitivity=None)
    return replace(entry, episodes=episodes, group=group, pressing=pressing, passed=passed)


def place(entry: Entry) -> tuple[tuple[float, ...], float, str]:
    """Give the key by which a grouped entry is listed."""
    lately = [score for score in entry.scores if score is not None][-3:]
    worst = NAMES.index(entry.findings[0].name) if entry.findings else len(NAMES)
    seen, *urgency = _urgency(entry.episodes[0])[1:] if entry.pressing else (math.inf, worst)
    order = _ORDER[entry.group], seen, entry.details.rank, *urgency
    return order, -max(lately, default=0), entry.valve


def _group_of(episode: Episode) -> str:
    if episode.passed:
        return "healthy"
    if episode.state in SET_ASIDE:
        return "set-aside"
    if episode.cleared:
        return "cleared"
    latest = episode.latest
    return latest.category or "failure" if latest.kind == "failure" else latest.kind


def _group(entry: Entry) -> str:
    if entry.status == "out-of-service":
        return "set-aside"
    groups = {_group_of(episode) for episode in entry.episodes}
    # The alarm that follows a failed repair may take hours to come.
    failing = any(one.latest.kind == "failure" and not one.cleared for one in entry.episodes)
    if entry.repair and entry.repair.check == "failed" and not failing:
        groups.add("unrepaired")
    if entry.status != "alarm" or all(episode.cleared for episode in entry.episodes):
        groups.add(_group_without_alarms(entry))
    return min(groups, key=_ORDER.__getitem__)


def _group_without_alarms(entry: Entry) -> str:
    if entry.status == "unmonitored":
        return "unmonitored"
    if entry.silent or entry.status == "stopped":
        return "unjudged"
    if entry.repair and entry.repair.check in UNDER_WAY:
        return entry.repair.check
    if entry.status in ("closed", "noticed"):
        return "set-aside" if entry.status == "closed" else "process"
    if entry.status not in ("healthy", "off"):
        return "unjudged"
    if entry.findings:  # its model takes these for normal, so no alarm will tell of them
        return "known"
    if entry.status == "off":
        return "off"
    if entry.notes:
        return "advisory"
    return "weak" if entry.sensitivity and entry.sensitivity.weak else "healthy"


def _urgency(episode: Episode) -> tuple[float, ...]:
    latest = episode.latest
    return (
        _ORDER[_group_of(episode)],
        episode.state == "acknowledged",
        KINDS.index(latest.kind),
        -episode.cleared.timestamp() if episode.cleared else 0,
        latest.limit_at.timestamp() if latest.limit_at else math.inf,
        CONFIDENCE.index(latest.confidence),
    )
