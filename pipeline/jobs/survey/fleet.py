"""Sets the valves of a survey beside each other: one cycle, one culprit, and the worst first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pipeline.clock import HOUR
from pipeline.jobs.survey.cycles import Cycle
from pipeline.jobs.survey.valve import Surveyed, oscillation
from pipeline.method.finding import NAMES, Finding
from pipeline.method.stiction.verdict import DIRECT, StictionVerdict

SAME_PERIOD = 1.15  # the ratio between two estimates of one period
IN_STEP = 0.7  # 1 if one loop always turns at the same point of the other's cycle
FEWEST_BEATS = 6


@dataclass(frozen=True)
class SharedCycle:
    period: float  # µs
    valves: list[str]  # the likeliest source first
    reason: str  # why that one


def compare(valves: Sequence[Surveyed]) -> tuple[list[Surveyed], list[SharedCycle]]:
    """Return the valves, worst first, and the cycles that several of them share."""
    by_name, shared = {valve.valve: valve for valve in valves}, []
    for group in _in_step([(valve.valve, valve.cycle) for valve in valves if valve.cycle]):
        source, *others = sorted((by_name[name] for name in group), key=_suspicion, reverse=True)
        assert source.cycle
        reason = "its valve sticks" if source.has("stiction") else "its command swings the most"
        shared.append(
            SharedCycle(source.cycle.period, [v.valve for v in (source, *others)], reason)
        )
        by_name |= {other.valve: _as_victim(other, source.valve) for other in others}
    ranked = sorted((_with_witnesses(valve, valves) for valve in by_name.values()), key=_rank)
    return ranked, sorted(shared, key=lambda cycle: -len(cycle.valves))


def _in_step(cycles: list[tuple[str, Cycle]]) -> list[list[str]]:
    """In a large fleet periods agree by chance, but only one source keeps two loops in step."""
    groups = DisjointSet(name for name, _ in cycles)
    for (name, one), (other_name, other) in combinations(cycles, 2):
        alike = 1 / SAME_PERIOD < one.period / other.period < SAME_PERIOD
        if alike and not groups.connected(name, other_name) and _locked(one, other):
            groups.merge(name, other_name)
    return [sorted(group) for group in groups.subsets() if len(group) > 1]


def _locked(one: Cycle, other: Cycle) -> bool:
    after = np.searchsorted(one.beats, other.beats)
    inside = (after > 0) & (after < len(one.beats))
    starts, ends = one.beats[after[inside] - 1], one.beats[after[inside]]
    phases = ((other.beats[inside] - starts) / (ends - starts))[ends - starts < 1.5 * one.period]
    if len(phases) < max(FEWEST_BEATS, min(len(one.beats), len(other.beats)) / 4):
        return False
    return bool(abs(np.exp(2j * np.pi * phases).mean()) > IN_STEP)


def _suspicion(valve: Surveyed) -> tuple[float, bool, float]:
    """A process smooths what it passes on, so the signs of stiction are plainest at the source."""
    assert valve.cycle
    return valve.stiction.points * valve.has("stiction"), not valve.cycle.led, valve.cycle.swing


def _as_victim(valve: Surveyed, source: str) -> Surveyed:
    """A sticking valve's cycle keeps its corners downstream, where they can pass for stiction."""
    if valve.has("stiction") and valve.stiction.points >= DIRECT:
        return valve
    assert valve.cycle
    cycle = oscillation(valve.cycle, f"It keeps step with {source}, the likeliest source.")
    cycle = replace(cycle, next_step=f"See to {source} first, then survey this loop again.")
    kept = [one for one in valve.findings if one.name not in ("stiction", "oscillation")]
    if valve.has("stiction"):
        valve = replace(
            valve, stiction=StictionVerdict("unknown", f"its cycle may come from {source}")
        )
    return replace(valve, findings=sorted([*kept, cycle], key=lambda one: NAMES.index(one.name)))


def _with_witnesses(valve: Surveyed, valves: Sequence[Surveyed]) -> Surveyed:
    """Valves do not change in the same hour by themselves."""

    def witnessed(one: Finding) -> Finding:
        others = [
            other.valve
            for other in valves
            for theirs in other.findings
            if theirs.name == "changed"
            and not (one.onset or theirs.onset)
            and other.valve != valve.valve
            and abs(theirs.start - one.start) <= 2 * HOUR
            and (theirs.size or 0) * (one.size or 0) > 0
        ]
        if not others:
            return one
        evidence = f"{one.evidence} {', '.join(others[:3])} changed with it."
        return replace(
            one, evidence=evidence, next_step="Look first at the supply that they share."
        )

    findings = [witnessed(one) if one.name == "changed" else one for one in valve.findings]
    return replace(valve, findings=findings)


def _rank(valve: Surveyed) -> tuple[int, float, str]:
    if not valve.findings:
        return len(NAMES) + (not valve.note), 0, valve.valve
    worst = valve.findings[0]
    size = valve.cycle.swing if valve.cycle and worst.name == "oscillation" else worst.size
    return NAMES.index(worst.name), -abs(size or 0), valve.valve
