"""Decides which rules apply to a case, and ranks the causes that they name."""

import math
from dataclasses import replace

import numpy as np

from pipeline.diagnosis import stem
from pipeline.diagnosis.capacity import capacity
from pipeline.diagnosis.case import Case, Finding, Suspect
from pipeline.diagnosis.norms import EXCESS, OFFSET, SPREAD

# What the tags cannot separate. A flow sensor is with erosion if it reads high, else clogging.
GROUPS = ({"stiction", "stuck"}, {"erosion", "leak", "flow-sensor"}, {"clogging", "flow-sensor"})
RECENT = 64  # samples


def examine(case: Case) -> Finding:
    """Return the suspects, likeliest first, with odds that are log probabilities."""
    flow = case.shows(EXCESS) and bool(case.broken & {"flow", "supply"})
    if not case.shows(OFFSET) or ("supply" in case.broken and "position" not in case.broken):
        finding = capacity(case) if flow else Finding()
    elif case.anatomy.has_position:
        if flow and not _stem_explains_flow(case):
            finding = capacity(case)
        elif flow or "position" in case.broken:
            finding = _either(
                stem.friction_odds(case), stem.friction(case), stem.displacement(case)
            )
        else:
            finding = Finding()
    elif flow or case.anatomy.relations[case.anatomy.stem].kind in case.broken:
        steady = capacity(case) if flow else Finding()
        finding = _either(stem.friction_odds(case), stem.friction(case), steady)
    else:
        finding = Finding()
    best: dict[str, Suspect] = {}
    for suspect in sorted(finding.suspects, key=lambda suspect: -suspect.odds):
        best.setdefault(suspect.cause, suspect)
    return replace(finding, suspects=list(best.values()))


def certainty(suspects: list[Suspect]) -> float:
    """The probability that the first suspect is right, or one that the tags cannot tell apart."""
    first = suspects[0].cause
    alike = {first}.union(*(group for group in GROUPS if first in group))
    return sum(math.exp(suspect.odds) for suspect in suspects if suspect.cause in alike)


def _stem_explains_flow(case: Case) -> bool:
    """Say whether the stem is far enough out to matter beside the error in the flow."""
    recent = slice(case.timeline.back(RECENT), None)
    offset, spread, excess = (
        case.series(symptom).trailing[0][recent] for symptom in (OFFSET, SPREAD, EXCESS)
    )
    if "position" in case.broken:
        out = np.maximum(np.abs(offset), 2 * spread).max(initial=0)
        return bool(out * abs(case.gain) > 0.2 * np.abs(excess).max(initial=0))
    # A wrong position reading may break the flow's relation first.
    return bool(np.sum(-case.gain * offset * excess) > 0.5 * np.sum(excess**2))


def _either(odds: float, one: Finding, other: Finding) -> Finding:
    """Join two findings, given the log odds that the first is the right one."""
    if odds < 0 and not other.suspects:
        return other
    share = -math.log1p(math.exp(-odds))
    suspects = [replace(suspect, odds=suspect.odds + share) for suspect in one.suspects]
    suspects += [replace(suspect, odds=suspect.odds + share - odds) for suspect in other.suspects]
    leader = max(suspects, key=lambda suspect: suspect.odds)
    return Finding(suspects, (one if suspects.index(leader) < len(one.suspects) else other).courses)
