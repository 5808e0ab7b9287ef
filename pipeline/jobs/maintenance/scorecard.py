"""How far a site can trust the alarms, by what its engineers found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from pipeline.store.alarms import KINDS
from pipeline.store.lifecycle import Alarm

BORNE_OUT_BY = {"failure": "repaired", "process": "process"}


@dataclass(frozen=True)
class FoundFault:
    """A row of a truth file."""

    valve: str
    start: datetime  # the onset, as the alarm estimated it
    end: datetime
    cause: str | None  # as the engineer found it


@dataclass(frozen=True)
class VerdictScorecard:
    """Data alarms are counted in `by_kind` alone, since they accuse no valve."""

    alarms: int
    by_kind: dict[str, int]
    judged: int  # the alarms that have a verdict; the next four add up to it
    repaired: int
    false_alarms: int
    process: int
    no_fault_found: int
    confirmed: int  # failure alarms closed as repaired, and process alarms closed as process
    share_confirmed: float | None  # of those judged
    causes_given: int  # repairs for which the engineer named the cause
    causes_right: int  # of those, where the alarm had named it first
    median_time_to_repair: float | None  # seconds from the alarm
    faults: list[FoundFault]


def score(alarms: Sequence[Alarm]) -> VerdictScorecard:
    kinds = Counter(alarm.kind for alarm in alarms)
    judged = [(one, one.verdict) for one in alarms if one.verdict and one.kind in BORNE_OUT_BY]
    counts = Counter(verdict.verdict for _, verdict in judged)
    confirmed = sum(verdict.verdict == BORNE_OUT_BY[alarm.kind] for alarm, verdict in judged)
    repairs = [(alarm, verdict) for alarm, verdict in judged if verdict.verdict == "repaired"]
    right = [one.latest.causes[:1] == (found.cause,) for one, found in repairs if found.cause]
    waits = [(verdict.ended - alarm.raised).total_seconds() for alarm, verdict in repairs]
    return VerdictScorecard(
        alarms=sum(kinds[kind] for kind in BORNE_OUT_BY),
        by_kind={kind: kinds[kind] for kind in KINDS},
        judged=len(judged),
        repaired=counts["repaired"],
        false_alarms=counts["false-alarm"],
        process=counts["process"],
        no_fault_found=counts["no-fault-found"],
        confirmed=confirmed,
        share_confirmed=confirmed / len(judged) if judged else None,
        causes_given=len(right),
        causes_right=sum(right),
        median_time_to_repair=median(waits) if waits else None,
        faults=[
            FoundFault(alarm.valve, min(alarm.latest.since, alarm.raised), found.ended, found.cause)
            for alarm, found in repairs
            if alarm.valve
        ],
    )
