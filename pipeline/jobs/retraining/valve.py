"""Retrains one valve: a pure function of what the store holds for it, and of its readings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.clock import spoken
from pipeline.compiled import Array
from pipeline.engine.model import LeftOut, ValveModel
from pipeline.jobs.retraining.challenge import challenge
from pipeline.jobs.retraining.examination import Incumbent, examine, minute, usable_in
from pipeline.jobs.retraining.ranges import FEWEST_BLOCKS, block_of
from pipeline.jobs.retraining.rerun import rerun
from pipeline.jobs.retraining.wear import Flow, flow_finding, own_changes, wear_of
from pipeline.jobs.survey.valve import Surveyed
from pipeline.jobs.training.fleetwide import Fitted
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse
from pipeline.store.trial import Trial

PROMOTED, KEPT, SKIPPED = "promoted", "kept", "skipped"
NO_READINGS = "the files have no readings of it"
SHARED = (
    "its flow is off its curve, but its neighbours share that or have no readings: the plant has "
    "moved. If that is for good, use --rebaseline"
)


@dataclass(frozen=True)
class Proposal:
    valve: str
    decision: str
    reason: str
    model: ValveModel | None = None
    is_baseline: bool = False
    trials: tuple[Trial, ...] = ()
    finding: str | None = None  # why the valve should be inspected
    left_out: tuple[LeftOut, ...] = ()
    hours: pa.Table | None = None  # the champion's summaries of the readings
    flow: Flow | None = None  # for its neighbours to hear
    survey: tuple[Surveyed, Array] | None = None  # of a new baseline's readings, with their counts
    first_fit: Fitted | None = None  # of a new valve, for the search for its witnesses
    sought: bool = False  # that search was made

    def inspecting(self, finding: str) -> "Proposal":
        return replace(self, reason=f"inspect the valve: {finding}", finding=finding)


def retrain_valve(
    uses: Sequence[TagUse], readings: Readings, incumbent: Incumbent, window: int
) -> Proposal:
    """Challenge the champion with the last `window` of sorted readings that number `uses`."""
    old, since = incumbent.champion, incumbent.baseline.end
    flow = wear_of(old, (), 0, alone=True).flow
    nothing = Proposal(old.valve, SKIPPED, NO_READINGS, finding=incumbent.finding, flow=flow)
    readings = latest(readings, window)
    run = partial(rerun, uses=uses, readings=readings.take(readings.time > since))
    if not (champion := run(old)):
        reason = f"it has no readings after its baseline's, which end {minute(since)}"
        return replace(nothing, reason=reason) if len(readings.time) else nothing
    usable, left_out = usable_in(champion, incumbent.hours)
    wear = examine(champion, incumbent)
    # With no neighbours, a flow that is off may have raised a failure that no monitor would.
    hours = None if wear.flow.bound and champion.failures and not wear.finding else champion.hours
    kept = Proposal(old.valve, KEPT, SHARED, None, left_out=tuple(left_out), hours=hours)
    kept = replace(kept, flow=wear.flow)
    # Moving to where the baseline knows little does not make a suspect valve sound.
    if finding := wear.finding or (None if wear.sound else incumbent.suspicion):
        return kept.inspecting(finding)
    if wear.flow.is_off:
        return kept

    fresh, block = champion.time > incumbent.learned_until, block_of(old)
    if not fresh.any():
        return replace(kept, reason=f"nothing is new since {minute(incumbent.learned_until)}")
    if len(np.unique(champion.time[usable & fresh] // block)) < FEWEST_BLOCKS:
        reason = f"less than {spoken(FEWEST_BLOCKS * block)} of new readings are healthy"
        return replace(kept, decision=SKIPPED, reason=reason)
    result = challenge(champion, usable & fresh, run)
    if not result.learned:
        judged = np.mean(champion.status[usable & fresh] == status.HEALTHY)
        usual = f"no new range to learn; the model judges {judged:.0%} of the healthy readings"
        return replace(kept, reason="; ".join(result.refusals) or usual)
    model = replace(
        result.model,
        end=int(champion.time[-1]),
        samples=old.samples + round(len(result.samples) / champion.share),
        left_out=old.left_out + tuple(one for one in left_out if one.end > old.end),
    )
    reason = f"learned {', '.join(result.learned)}: better on held-out data, and agrees with the"
    reason = "; ".join([f"{reason} baseline", *result.refusals])
    return replace(kept, decision=PROMOTED, reason=reason, model=model, trials=tuple(result.trials))


def heard(proposals: Iterable[Proposal]) -> Iterator[Proposal]:
    """Pass proposals on as they come, but last of all those that wait for their neighbours."""
    flows: list[Flow] = []
    waiting: dict[int, Proposal] = {}
    for proposal in proposals:
        if proposal.flow and proposal.flow.is_off and not proposal.finding:
            waiting[len(flows)] = proposal
        else:
            yield proposal
        flows += [proposal.flow] if proposal.flow else []
    own = own_changes(flows) if waiting else []
    for number, proposal in waiting.items():
        finding = flow_finding(flows[number], own[number])
        yield proposal.inspecting(finding) if finding else proposal


def latest(readings: Readings, window: int) -> Readings:
    return readings.take(readings.time > readings.time.max(initial=0) - window)
