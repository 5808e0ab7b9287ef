"""A survey's results in users' terms: dates, seconds, and one flat record a valve."""

from dataclasses import asdict, dataclass
from datetime import datetime

from pipeline.clock import SECOND, as_datetime
from pipeline.jobs.survey.fleet import SharedCycle
from pipeline.jobs.survey.valve import Surveyed
from pipeline.method.finding import Finding


@dataclass(frozen=True)
class FindingInfo:
    name: str
    evidence: str
    next_step: str
    size: float | None
    date: datetime | None  # of a change
    start: datetime  # where to see it
    end: datetime


@dataclass(frozen=True)
class SurveyedValve:
    """docs/reference.md defines each field."""

    valve: str
    findings: list[str]  # worst first
    cycle: float | None  # seconds
    cycle_size: float | None
    cycle_regularity: float | None
    cycle_source: str | None
    stiction: str
    stiction_size: float | None
    in_use: float
    automatic: float | None
    at_low: float | None
    at_high: float | None
    error: float | None
    travel: float | None
    reversals: float | None
    works_from: float | None
    works_at: float | None
    works_to: float | None
    note: str
    details: list[FindingInfo]


@dataclass(frozen=True)
class CycleInfo:
    period: float  # seconds
    valves: list[str]  # the likeliest source first
    reason: str


@dataclass(frozen=True)
class Survey:
    valves: list[SurveyedValve]  # worst first
    cycles: list[CycleInfo]  # those that several loops share
    start: datetime
    end: datetime


def describe(valve: Surveyed, shared: list[SharedCycle]) -> SurveyedValve:
    cycle = valve.cycle
    return SurveyedValve(
        valve=valve.valve,
        findings=[one.name for one in valve.findings],
        cycle=cycle.period / SECOND if cycle else None,
        cycle_size=cycle.size if cycle else None,
        cycle_regularity=cycle.regularity if cycle else None,
        cycle_source=next((one.valves[0] for one in shared if valve.valve in one.valves), None),
        stiction=valve.stiction.stiction,
        stiction_size=valve.stiction.size,
        **asdict(valve.figures),
        note=valve.note,
        details=[_describe_finding(one) for one in valve.findings],
    )


def describe_cycle(cycle: SharedCycle) -> CycleInfo:
    return CycleInfo(cycle.period / SECOND, cycle.valves, cycle.reason)


def _describe_finding(one: Finding) -> FindingInfo:
    date = as_datetime(one.onset or (one.start + one.end) // 2) if one.name == "changed" else None
    span = as_datetime(one.start), as_datetime(one.end)
    return FindingInfo(one.name, one.evidence, one.next_step, one.size, date, *span)
