"""All that is known of a valve at one review of its alarm."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.clock import DAY, HOUR, SECOND, WEEK
from pipeline.compiled import Array, Record
from pipeline.method.detection.witness import LOW_FLOW
from pipeline.method.diagnosis.evidence import CENTRING, LEAST_FLOW, SEIZED, WILD, Judged
from pipeline.method.diagnosis.ramps import SymptomSeries, Timeline, posterior, quantiles
from pipeline.method.diagnosis.record import (
    COMPARED,
    DOUBT,
    EXPECTED,
    FALLING,
    FALLS,
    FLOWS,
    MEASURED,
    RISES,
    RISING,
    bins_of,
    symptoms_of,
)
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.diagnosis.symptoms import EXCESS, LAG, SPREAD, HealthySymptoms
from pipeline.method.relations import kind_of
from pipeline.method.relations.policy import LASTING
from pipeline.method.signals.layout import ABSENT
from pipeline.roles import STROKE_ROLES

ACTIVE = 0.6  # the score above which a broken relation still has something to show
FINE = 20 * SECOND  # the longest period that can trace a flow loop's stick-slip
LEAST_LASTING = DAY // 2  # over which a flow with no pressures is averaged
UNEVEN = 0.3  # the share by which friction differs from one move to the next
DOUBT_SHARE = 0.3  # of the doubt on an expected flow, which is a bound, that is a usual error


@dataclass(frozen=True)
class Suspect:
    cause: str
    odds: float  # logarithm, up to a constant
    symptom: int = ABSENT  # the one that measures its size, if any does


@dataclass(frozen=True)
class Suspicion:
    suspects: list[Suspect] = field(default_factory=list)
    dating: tuple[SymptomSeries, ...] = ()  # the symptoms that date the onset, if any do


class Flows(NamedTuple):
    measured: float
    expected: float


class Case:
    def __init__(
        self,
        sources: SymptomSources,
        usual: HealthySymptoms,
        state: Record,
        judged: Judged,
        sample: int,
        raised: int,
    ) -> None:
        """`state` is the valve's evidence, gathered up to this sample."""
        self.sources, self.usual, self.state, self.raised = sources, usual, state, raised
        self.now, first = int(judged.samples.time[sample]), judged.predictions.first[sample]
        own = range(first, first + len(sources.relations))
        self.rows, self.verdicts = judged.predictions.rows[own], judged.verdicts[own]
        self.breaches = list(map(judged.breach, own))
        self.broken = {
            kind_of(relation).shows
            for relation, verdict in zip(sources.relations, self.verdicts, strict=True)
            if verdict["broken"] and not verdict["score"] < ACTIVE
        }
        self._starts, self._ends, self._sums = bins_of(state)
        self._means, self._weights = symptoms_of(self._sums)
        self._seen = set(np.flatnonzero(self._weights.any(axis=0)).tolist())
        self._series: dict[int, SymptomSeries] = {}

    @property
    def age(self) -> int:
        """Of the alarm, in samples."""
        return (self.now - self.raised) // self.sources.layout.period

    @property
    def is_coarse(self) -> bool:
        """Say whether a stem can stick and slip, and its controller answer, between two samples."""
        layout = self.sources.layout
        thinned = any(tag.compressed for tag in layout.tags if tag.role in STROKE_ROLES)
        return layout.period > FINE or thinned

    @property
    def flow_statistic(self) -> int | None:
        """The statistic by which the flow blames the valve, if it does."""
        breach = self.breaches[self.sources.flow] if self.sources.flow != ABSENT else None
        return breach.statistic if breach and breach.blamed else None

    @cached_property
    def lasting(self) -> Flows | None:
        """The mean flows of the last day or more, where no pressures explain the hourly swings."""
        old = self.flow_statistic is not None and self.now - self.raised > LEAST_LASTING
        if self.sources.has_head or not (old or self.flow_statistic == LASTING):
            return None
        sums = np.cumsum(self._sums[::-1], axis=0)
        if not self.shows(EXCESS) or not sums[-1, COMPARED]:
            return None
        # Time with little flow says little, so the span reaches back further for it.
        flowed = np.maximum(sums[:, MEASURED], sums[:, EXPECTED]) / LOW_FLOW
        time = np.minimum(flowed, sums[:, COMPARED]) * self.sources.layout.period
        span = self.now - self._starts[::-1]
        onset = quantiles(
            self.timeline.onset, posterior(self.timeline, self.series(EXCESS)), (0.5,)
        )
        longest = np.clip((self.now - self.raised) / 2, DAY, WEEK)  # its days differ, too
        covered = (time >= longest) | (np.append(span[1:], np.inf) > -onset[0] * HOUR)
        enough = covered & (span >= LEAST_LASTING) & (time >= LEAST_LASTING / 4)
        total = sums[np.argmax(enough) if enough.any() else -1]
        means = total[[MEASURED, EXPECTED]] / total[COMPARED] * self.sources.typical_flow
        return Flows(*means.tolist())

    @property
    def flows(self) -> Flows:
        """The flows that an event gives."""
        row = self.rows[self.sources.flow]
        return self.lasting or Flows(float(row["measured"]), float(row["expected"]))

    @property
    def should_trickle(self) -> bool:
        """Say whether there is more flow where so little was due that a ratio means nothing."""
        measured, expected = self.flows
        return measured > expected < LEAST_FLOW * self.sources.typical_flow or expected <= 0

    @property
    def excess(self) -> float:
        """Of those flows, in percent of the expected, or else of the typical."""
        measured, expected = self.flows
        whole = self.sources.typical_flow if self.should_trickle else expected
        return float(np.clip(100 * (measured - expected) / whole, -100.0, 10 * WILD))

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self._starts, self._ends, self.sources.layout.period)

    def shows(self, symptom: int) -> bool:
        return self.usual.scatters[symptom] is not None and symptom in self._seen

    def series(self, symptom: int) -> SymptomSeries:
        if symptom not in self._series:
            scatter = self.usual.scatters[symptom]
            assert scatter is not None
            means, weights = self._means[:, symptom], self._weights[:, symptom]
            doubt = np.zeros(len(means))
            if symptom == EXCESS:
                doubt = DOUBT_SHARE * self.flow_mean(DOUBT)
            elif symptom == LAG:
                doubt = UNEVEN * (means - scatter.mean) / np.sqrt(np.maximum(weights, 1e-9))
            self._series[symptom] = SymptomSeries(self.timeline, means, weights, doubt, scatter)
        return self._series[symptom]

    def flow_mean(self, column: int) -> Array:
        mean: Array = self._sums[:, column] / np.maximum(self._sums[:, FLOWS], 1e-30)
        return mean

    def offset_at_moves(self, up: Array) -> Array:
        """From each bin until now, the change in the offset just before moves up, or else down."""
        sums = np.cumsum(self._sums[::-1], axis=0)[::-1]
        lag = self.series(LAG).scatter.mean
        total = np.where(
            up, sums[:, RISING] + lag * sums[:, RISES], sums[:, FALLING] - lag * sums[:, FALLS]
        )
        offset: Array = total / np.maximum(np.where(up, sums[:, RISES], sums[:, FALLS]), 1.0)
        return offset

    @property
    def offset(self) -> float:
        return float(self.state["at"] - self.state["asked"])

    @property
    def sweep(self) -> float:
        """How far the command has moved since the stem last did, in percent of travel."""
        sweep = float(self.state["sweep"][1] - self.state["sweep"][0])
        return max(sweep, float(self.state["ignored"])) if self.is_still_seized else sweep

    @property
    def is_still_seized(self) -> bool:
        """A spike or a gap looks like a move, but leaves a seized stem where it was."""
        there = abs(self.state["at"] - self.state["seized_at"]) <= self.usual.tremor
        return bool(self.state["ignored"] and there and abs(self.offset) > SEIZED)

    @property
    def pulled(self) -> float:
        """How far the command has moved of late."""
        return max(float(np.ptp(self.state["pulled"])), self.sweep)

    @property
    def stray(self) -> float:
        """The stem's usual distance, of late, from its mean offset."""
        spread = self.series(SPREAD)
        return float(spread.trailing[0][self.timeline.back(CENTRING)] + spread.scatter.mean)

    @cached_property
    def gain(self) -> float:
        """The percent by which the flow changes when the stem moves by one percent of travel."""
        opening = float(np.nan_to_num(self.rows[self.sources.flow]["opening"]))
        return self.sources.gain(opening) / self.sources.stem_percent

    @property
    def gain_by_command(self) -> float:
        """The same, towards a higher command, which a position may read against."""
        follows = self.sources.layout.action.follows if self.sources.has_position else 1
        return self.gain * follows
