"""Sets the alarms of a replay beside the faults that are known to have happened."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from statistics import median

import numpy as np
import scipy

from pipeline import status
from pipeline.clock import FOREVER, SECOND, YEAR, as_datetime, as_time
from pipeline.compiled import Array, compiled, offsets
from pipeline.engine.alarms.events import Event
from pipeline.engine.engine import Engine, Step
from pipeline.jobs.evaluation.coverage import Seen, Tally, coverage_of


@dataclass(frozen=True)
class KnownFault:
    start: int
    end: int
    cause: str | None = None
    kind: str = "failure"  # or process, for an upset of the plant with the valve sound


@dataclass(frozen=True)
class Truth:
    """An alarm belongs to a fault if raised from `early` before it to `settle` after it."""

    faults: Mapping[str, Sequence[KnownFault]]
    early: int
    settle: int


def kind_of(written: str, cause: str | None) -> str:
    """Say what kind of alarm a row of the truth calls for.

    >>> kind_of("", "supply"), kind_of("", "leak"), kind_of("Process", None)
    ('process', 'failure', 'process')
    """
    is_upset = written.strip().lower() == "process" if written else cause == "supply"
    return "process" if is_upset else "failure"


@dataclass(frozen=True)
class Outcome:
    valve: str
    start: datetime
    end: datetime | None
    cause: str | None
    outcome: str  # caught, missed, unmonitored, or no readings
    delay: float | None = None  # seconds from its start to the alarm
    lead_time: float | None = None  # seconds from the alarm to its end
    alarms: int = 0
    causes: tuple[str, ...] = ()  # the alarm's last verdict
    kind: str = "failure"  # of the fault, and so of the alarm that catches it
    process_alarms: int = 0  # that named the valve meanwhile


@dataclass(frozen=True)
class Scorecard:
    """Times are in seconds, and what cannot be computed is None.

    A fault is a valve's, and only a failure alarm catches it. An upset is the plant's.
    """

    faults: int  # those that the readings cover
    caught: int
    median_delay: float | None
    median_lead_time: float | None
    alarms_per_fault: float | None  # of those caught
    false_alarms: int
    healthy_valve_years: float  # the time outside the faults in which valves were judged
    false_alarms_per_valve_year: float | None
    false_alarms_low: float | None  # the 95% interval of that rate
    false_alarms_high: float | None
    not_judged: float  # as a share of the time
    f1: float | None  # per sample, with no point adjustment
    far: float | None  # the share of samples outside the faults that were in alarm
    mar: float | None  # the share of samples within them that were not
    outcomes: list[Outcome]
    unexplained: list[Event]  # the false alarms
    upsets: int = 0  # that the readings cover, counted for each valve
    upsets_caught: int = 0
    process_alarms: int = 0  # one that valves share counts once
    false_process_alarms: int = 0  # those that came with no fault or upset of any of their valves
    # These two are of every kind of alarm, in all the time outside the faults and upsets.
    alarms_per_valve_year: float | None = None  # one that valves share counts once
    in_alarm: float | None = None  # as a share of that time


@dataclass
class _Raised:
    """An alarm as one valve has it, until it clears or the valve leaves it."""

    event: Event  # that first named the valve
    cleared: int = FOREVER
    causes: tuple[str, ...] = ()

    @property
    def time(self) -> int:
        return as_time(self.event.time)


class Marker:
    """Marks the steps of a replay against the truth."""

    def __init__(self, engine: Engine, truth: Truth) -> None:
        self._models, self._faults = engine.models, truth.faults
        self._early, self._settle = truth.early, truth.settle
        self._tally = Tally(engine)
        self._alarms: dict[str, list[_Raised]] = defaultdict(list)
        self._standing: dict[str, dict[str, _Raised]] = {}  # by alarm and valve
        own = [truth.faults.get(model.valve, ()) for model in engine.models]
        self._first = offsets(map(len, own))
        self._starts = np.array([t for some in own for t in sorted(f.start for f in some)], int)
        self._ends = np.array([t for some in own for t in sorted(f.end for f in some)], int)
        self._samples = np.zeros((len(own), 2, len(status.NAMES)), int)  # [valve, faulty, status]
        self._times = np.zeros_like(self._samples)

    def add(self, step: Step) -> None:
        faults = self._first, self._starts, self._ends
        samples = step.samples.valve, step.samples.time, step.status, self._tally.add(step)
        _count(*faults, *samples, self._samples, self._times)
        for event in step.events:
            self._follow(event)

    def _follow(self, event: Event) -> None:
        named = [event.valve] if event.valve else event.valves
        standing = self._standing.setdefault(event.alarm, {})
        for valve in named:
            if valve not in standing:
                standing[valve] = _Raised(event)
                self._alarms[valve].append(standing[valve])
            standing[valve].causes = event.causes
        for valve in standing.keys() - (() if event.event == "cleared" else named):
            standing.pop(valve).cleared = as_time(event.time)

    def scorecard(self) -> Scorecard:
        seen = dict(zip((model.valve for model in self._models), self._tally.seen, strict=True))
        outcomes = [
            self._outcome(valve, fault, seen.get(valve))
            for valve, faults in self._faults.items()
            for fault in sorted(faults, key=lambda fault: fault.start)
        ]
        faults, upsets = (
            [one for one in outcomes if one.kind == kind and one.outcome != "no readings"]
            for kind in ("failure", "process")
        )
        caught = [outcome for outcome in faults if outcome.outcome == "caught"]
        alarms, false = self._raised("failure")
        process_alarms, false_process = self._raised("process")
        shown, sound, alarmed = self._burden(seen)
        years = float(self._times[:, 0, [status.HEALTHY, status.ALARM]].sum() / YEAR)
        covered = [one.judged for one in coverage_of(self._models, self._tally.seen) if one.first]
        (healthy, faulty), (wrong, right) = (
            self._samples.sum(axis=(0, 2)),
            self._samples[:, :, status.ALARM].sum(axis=0),
        )
        return Scorecard(
            faults=len(faults),
            caught=len(caught),
            median_delay=_median(outcome.delay for outcome in caught),
            median_lead_time=_median(outcome.lead_time for outcome in caught),
            alarms_per_fault=_ratio(alarms - len(false), len(caught)),
            false_alarms=len(false),
            healthy_valve_years=years,
            false_alarms_per_valve_year=_ratio(len(false), years),
            # The exact interval of a Poisson count.
            false_alarms_low=_ratio(
                scipy.special.gammaincinv(len(false), 0.025) if false else 0, years
            ),
            false_alarms_high=_ratio(scipy.special.gammaincinv(len(false) + 1, 0.975), years),
            not_judged=1 - sum(covered) / max(len(covered), 1),
            f1=_ratio(2 * right, right + wrong + faulty) if faulty else None,
            far=_ratio(wrong, healthy),
            mar=_ratio(faulty - right, faulty),
            outcomes=outcomes,
            unexplained=sorted(false, key=lambda event: event.time),
            upsets=len(upsets),
            upsets_caught=sum(upset.outcome == "caught" for upset in upsets),
            process_alarms=process_alarms,
            false_process_alarms=len(false_process),
            alarms_per_valve_year=_ratio(len(shown), sound / YEAR),
            in_alarm=_ratio(alarmed, sound),
        )

    def _burden(self, seen: Mapping[str, Seen]) -> tuple[set[str], int, int]:
        """Give the alarms raised outside all that is known, that time, and its part in alarm."""
        raised, explained, sound, alarmed = set(), set(), 0, 0
        for valve, own in seen.items():
            faults, alarms = self._faults.get(valve, ()), self._alarms[valve]
            excused = [(one.start - self._early, one.end + self._settle) for one in faults]
            stays = [(alarm.time, alarm.cleared) for alarm in alarms]
            span = int(own.first), int(own.last)
            faulty = _covered(excused, *span)
            sound += span[1] - span[0] - faulty
            alarmed += _covered(excused + stays, *span) - faulty
            for alarm in alarms:
                raised.add(alarm.event.alarm)
                if any(start <= alarm.time <= end for start, end in excused):
                    explained.add(alarm.event.alarm)
        return raised - explained, sound, alarmed

    def _raised(self, kind: str) -> tuple[int, list[Event]]:
        """Count the alarms of a kind, and list those that nothing explains."""
        raised, explained = {}, set()
        for valve, own in self._alarms.items():
            for alarm in own:
                name = alarm.event.alarm
                if alarm.event.kind == kind:
                    raised[name] = alarm.event
                    if any(self._belongs(alarm, fault) for fault in self._faults.get(valve, ())):
                        explained.add(name)
        return len(raised), [event for name, event in raised.items() if name not in explained]

    def _belongs(self, alarm: _Raised, fault: KnownFault) -> bool:
        """A failing valve may upset its loop, but an upset does not excuse blaming the valve."""
        fits = fault.kind == "failure" or alarm.event.kind == "process"
        return fits and fault.start - self._early <= alarm.time <= fault.end + self._settle

    def _outcome(self, valve: str, fault: KnownFault, seen: Seen | None) -> Outcome:
        end = None if fault.end == FOREVER else as_datetime(fault.end)
        known = partial(Outcome, valve, as_datetime(fault.start), end, fault.cause, kind=fault.kind)
        if seen is None:
            return known("unmonitored")
        start = fault.start - self._early
        if not seen.samples or fault.end < seen.first or start > seen.last:
            return known("no readings")
        own = self._alarms[valve]
        kinds = [alarm.event.kind for alarm in own if self._belongs(alarm, fault)]
        known = partial(known, process_alarms=kinds.count("process"))
        # An alarm for an earlier fault may still stand, but a false one earns nothing.
        standing = [
            alarm
            for alarm in own
            if alarm.event.kind == fault.kind
            and alarm.time <= fault.end
            and alarm.cleared > start
            and any(self._belongs(alarm, other) for other in self._faults[valve])
        ]
        if not standing:
            return known("missed")
        time = max(standing[0].time, start)
        return known(
            "caught",
            delay=(time - fault.start) / SECOND,
            lead_time=(fault.end - time) / SECOND if end else None,
            alarms=kinds.count(fault.kind),
            causes=standing[0].causes,
        )


def _covered(spans: Iterable[tuple[int, int]], first: int, last: int) -> int:
    """Measure the time between two others that lies in any of the spans.

    >>> _covered([(8, 20), (0, 4), (3, 5)], 1, 10)
    6
    """
    total = 0
    for start, end in sorted(spans):
        total += max(min(end, last) - max(start, first), 0)
        first = max(first, end)
    return total


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


@compiled
def _count(
    first: Array,
    starts: Array,
    ends: Array,
    valves: Array,
    times: Array,
    statuses: Array,
    spans: Array,
    counts: Array,
    totals: Array,
) -> None:
    for index in range(len(times)):
        low, high = first[valves[index]], first[valves[index] + 1]
        begun = np.searchsorted(starts[low:high], times[index], "right")
        ended = np.searchsorted(ends[low:high], times[index], "left")
        counts[valves[index], int(begun > ended), statuses[index]] += 1
        totals[valves[index], int(begun > ended), statuses[index]] += spans[index]
