"""Gives an alarm its diagnosis, and a new one when there is news."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pipeline.clock import DAY, HOUR, as_datetime
from pipeline.compiled import Record, fields
from pipeline.method.diagnosis import wording
from pipeline.method.diagnosis.case import Case
from pipeline.method.diagnosis.conclusion import CATEGORIES, FAILED, Conclusion, conclude
from pipeline.method.diagnosis.evidence import Evidence, Judged
from pipeline.method.diagnosis.outlook import LIMITS
from pipeline.method.diagnosis.ramps import SymptomSeries, posterior, quantiles
from pipeline.method.diagnosis.rules import certainty
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.diagnosis.symptoms import HealthySymptoms
from pipeline.method.relations import kind_of

CAUSES = ("", *LIMITS)
CONFIDENCES = ("", "low", "medium", "high")
HIGH = 3
MOST_CAUSES = 3
UNLIKELY = 0.005  # a cause less probable than this is not listed
DISPLACED = 0.25  # the probability under which a first cause is worth correcting
QUIET = 6 * HOUR  # after an event, in which a new size or date alone is not news

# What a review found, by places in the tuples of names.
SUMMARY = fields(
    causes=(np.int8, MOST_CAUSES),
    chances=(np.float32, MOST_CAUSES),
    confidence=np.int8,
    category=np.int8,
    share=float,  # of the limit
    dates=(int, 3),
    since=int,
    time=int,
)
STATE = fields(told=SUMMARY, last=SUMMARY)


@dataclass(frozen=True)
class Diagnosis:
    """The fields that diagnosis gives to an event."""

    since: datetime
    causes: tuple[str, ...] = ()
    confidence: str = ""
    size: str = ""
    check: str = ""
    category: str = ""
    outlook: str = ""
    limit_earliest: datetime | None = None
    limit_at: datetime | None = None
    limit_latest: datetime | None = None


@dataclass(frozen=True)
class ShownDiagnosis(Diagnosis):
    """The same, with the values that bear it out."""

    signal: str | None = None
    measured: float | None = None
    expected: float | None = None
    message: str = ""


class Diagnoser:
    def __init__(self, valves: Sequence[tuple[SymptomSources, HealthySymptoms]]) -> None:
        self._valves = valves
        self.evidence = Evidence(valves)
        self.state = np.zeros(len(valves), STATE)

    def open(self, judged: Judged, sample: int, since: int) -> Diagnosis:
        """Diagnose an alarm just raised. `since` stands unless the evidence dates it."""
        state = self.state[judged.samples.valve[sample]]
        case = self._case(judged, sample, judged.samples.time[sample])
        found = conclude(case)
        state["told"] = state["last"] = _summary(case, found, since)
        return _diagnosis(case, found, state["told"])

    def review(self, judged: Judged, sample: int, raised: int) -> Diagnosis | None:
        """Diagnose a standing alarm again, and return the result if it is news."""
        valve, case = judged.samples.valve[sample], self._case(judged, sample, raised)
        state, found = self.state[valve], conclude(case)
        if found.fleeting:
            self.evidence.review_soon(valve)
            return None
        before = state["last"].copy()
        state["last"] = _summary(case, found, state["told"]["since"] or raised)
        if not _is_news(state["last"], before, state["told"]):
            return None
        state["told"] = state["last"]
        return _diagnosis(case, found, state["told"])

    def close(self, valve: int, since: int) -> Diagnosis:
        """Repeat the last causes, and forget the fault so that it cannot colour the next."""
        told = self.state[valve]["told"]
        self.evidence.forget(valve)
        return Diagnosis(as_datetime(told["since"] or since), _names(told))

    def _case(self, judged: Judged, sample: int, raised: int) -> Case:
        valve = judged.samples.valve[sample]
        sources, usual = self._valves[valve]
        return Case(sources, usual, self.evidence.state[valve], judged, sample, raised)


def _summary(case: Case, found: Conclusion, since: int) -> Record:
    summary = np.zeros(1, SUMMARY)[0]
    for place, one in enumerate(found.suspects[:MOST_CAUSES]):
        if one.odds > math.log(UNLIKELY) or not place:
            summary["causes"][place] = CAUSES.index(one.cause)
            summary["chances"][place] = math.exp(one.odds)
    if found.suspects:
        summary["confidence"] = 1 + np.searchsorted([0.65, 0.95], certainty(found.suspects))
    summary["category"], summary["time"] = found.category, case.now
    summary["share"] = np.nan_to_num(found.outlook.share)
    summary["dates"] = found.outlook.dates or 0
    summary["since"] = _onset(case, found.dating, since) if found.dating else since
    return summary


def _diagnosis(case: Case, found: Conclusion, summary: Record) -> Diagnosis:
    place, measured, breach = found.shown
    relation, causes = case.sources.relations[place], _names(summary)
    earliest, at, latest = tuple(map(as_datetime, found.outlook.dates)) or (None, None, None)
    return ShownDiagnosis(
        since=as_datetime(summary["since"]),
        causes=causes,
        confidence=CONFIDENCES[summary["confidence"]],
        size=found.size,
        check=found.check,
        category=CATEGORIES[found.category],
        outlook=wording.outlook_text(causes[0], found.outlook) if causes else "",
        limit_earliest=earliest,
        limit_at=at,
        limit_latest=latest,
        signal=relation.signal,
        measured=rounded(measured),
        expected=rounded(measured - breach.residual),
        message=kind_of(relation).message(case.sources.layout, relation, breach),
    )


def rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _onset(case: Case, dating: Sequence[SymptomSeries], since: int) -> int:
    """Date the onset. An earlier estimate stands while the evidence, now coarser, allows it."""
    line = case.timeline
    early, middle, late = quantiles(line.onset, posterior(line, *dating), (0.05, 0.5, 0.95))
    if case.age and line.time(1.25 * early) <= since <= line.time(0.8 * late):
        return since
    return min(line.time(max(middle, line.start[0]) + line.period), case.raised)


def _names(summary: Record) -> tuple[str, ...]:
    return tuple(CAUSES[cause] for cause in summary["causes"] if cause)


def _is_news(found: Record, before: Record, told: Record) -> bool:
    """Say whether a review has changed what maintenance should do, or when."""
    cause, surer = found["causes"][0], found["confidence"] == HIGH > told["confidence"]
    if not cause:
        return False  # the symptoms have faded, and the alarm is about to clear
    steady = cause == before["causes"][0]
    if cause != told["causes"][0] and not (steady or surer or not told["causes"][0]):
        return bool(found["category"] == FAILED > told["category"])
    if found["category"] > told["category"]:
        return True
    if cause != told["causes"][0]:
        return bool(found["chances"][found["causes"] == told["causes"][0]].sum() < DISPLACED)
    if found["time"] < told["time"] + QUIET:
        return False
    if surer:
        return True
    if abs(found["share"] - told["share"]) > max(0.3, 0.4 * told["share"]):
        return True
    earliest, likeliest, latest = found["dates"]
    if likeliest and told["dates"][1]:
        sharper = 5 * (latest - earliest + DAY) < told["dates"][2] - told["dates"][0]
        return bool(sharper or not told["dates"][0] - DAY <= likeliest <= told["dates"][2] + DAY)
    # A trend has come or gone, in two reviews running.
    return bool(likeliest) == bool(before["dates"][1]) != bool(told["dates"][1])
