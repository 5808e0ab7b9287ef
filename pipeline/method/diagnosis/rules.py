"""Decides which rules apply to a case, and ranks the causes that they name."""

import math
from dataclasses import replace

import numpy as np

from pipeline.compiled import Array
from pipeline.method.diagnosis import stem
from pipeline.method.diagnosis.capacity import capacity
from pipeline.method.diagnosis.case import Case, Suspect, Suspicion
from pipeline.method.diagnosis.symptoms import EXCESS, INLET, LAG, OFFSET, PLAY, SPREAD
from pipeline.method.relations.kind import CAPACITY, STEM, SUPPLY

# What the tags cannot separate. A flow sensor is with erosion if it reads high, else clogging.
GROUPS = ({"stiction", "stuck"}, {"erosion", "leak", "flow-sensor"}, {"clogging", "flow-sensor"})
STARVED = 0.15  # the share of the supply whose loss sets the whole loop swinging
RECENT = 64  # samples
UNPROVEN = 0.9  # the most that can be claimed where the tags or the period leave a rival untested
RIVAL = 0.2  # the probability under which a cause is not worth naming ahead of a lost supply


def examine(case: Case) -> Suspicion:
    """Return the suspects, likeliest first, with odds that are log probabilities."""
    finding = _finding(case)
    leader = max(finding.suspects, key=lambda suspect: suspect.odds, default=None)
    if leader and leader.cause == "supply" and case.excess > 0 and STEM not in case.broken:
        # A low supply makes no valve pass more: the gauge is wrong, or two things have happened.
        others = [one for one in finding.suspects if one.cause != "supply"]
        is_gauge = any(one.odds > math.log(RIVAL / 4) for one in others)
        finding = replace(finding, suspects=others) if is_gauge else capacity(case, (EXCESS,))
        finding = replace(finding, suspects=unproven(finding.suspects))
    best: dict[str, Suspect] = {}
    for suspect in sorted(finding.suspects, key=lambda suspect: -suspect.odds):
        best.setdefault(suspect.cause, suspect)
    suspects = list(best.values())
    # The supply is the plant's, so it is never the first cause of a valve's failure.
    if suspects[1:] and suspects[0].cause == "supply" and suspects[1].odds > math.log(RIVAL):
        suspects[:2] = suspects[1], suspects[0]
    if suspects and not _can_tell(case, suspects[0]):
        suspects = unproven(suspects)
    return replace(finding, suspects=suspects)


def unproven(suspects: list[Suspect]) -> list[Suspect]:
    """Leave room for a cause that nothing has tested."""
    excess = math.log(max(certainty(suspects) / UNPROVEN, 1.0)) if suspects else 0.0
    return [replace(one, odds=one.odds - excess) for one in suspects]


def certainty(suspects: list[Suspect]) -> float:
    """The probability that the first suspect is right, or one that the tags cannot tell apart."""
    first = suspects[0].cause
    alike = {first}.union(*(group for group in GROUPS if first in group))
    return sum(math.exp(suspect.odds) for suspect in suspects if suspect.cause in alike)


def _can_tell(case: Case, suspect: Suspect) -> bool:
    """Say whether these tags, at this period, can rule out the other causes."""
    sources = case.sources
    by_stem = suspect.symptom in (OFFSET, LAG)
    if not (sources.has_head or (by_stem and sources.has_position)):
        return False  # the header can do to a flow whatever the valve can
    if suspect.symptom == LAG:
        return stem.is_seized(case) or not case.is_coarse
    if suspect.symptom == OFFSET:
        # Friction would not have held one offset for so long.
        return not case.is_coarse or (case.age >= RECENT and 4 * case.stray < abs(case.offset))
    # A stem that is held off its command passes the same flow as a changed trim would.
    return suspect.symptom == PLAY or sources.has_position or sources.layout.action.on_off


def _finding(case: Case) -> Suspicion:
    sources = case.sources
    flow = case.shows(EXCESS) and bool(case.broken & {CAPACITY, SUPPLY})
    own = case.shows(OFFSET) and (STEM if sources.has_position else CAPACITY) in case.broken
    if case.shows(OFFSET) and sources.has_position:
        settled = not stem.is_travelling(case)
        if settled and flow and _flow_follows_command(case) and not _is_starved(case):
            return stem.false_reading(case)
        if settled and own and not (flow and _flow_matters_more(case)):
            return _either(stem.friction_odds(case), stem.friction(case), stem.displacement(case))
    elif own and SUPPLY not in case.broken:
        steady = capacity(case) if flow else Suspicion()
        return _either(stem.friction_odds(case), stem.friction(case), steady)
    if flow and (odds := stem.play_odds(case)) is not None:
        return _either(odds, stem.loose_plug(), capacity(case))
    return capacity(case) if flow else Suspicion()


def _recent(case: Case, symptom: int) -> Array:
    """The symptom's means over the last few samples, and over ever more of them."""
    return case.series(symptom).trailing[0][case.timeline.back(RECENT) :]


def _flow_follows_command(case: Case) -> bool:
    excess, unreal = _recent(case, EXCESS), -case.gain_by_command * _recent(case, OFFSET)
    return bool(excess @ unreal > 0.6 * max(excess @ excess, unreal @ unreal))


def _is_starved(case: Case) -> bool:
    if SUPPLY not in case.broken or not case.shows(INLET):
        return False
    return bool(-_recent(case, INLET).min() > STARVED * abs(case.usual.inlet.level))


def _flow_matters_more(case: Case) -> bool:
    """Say whether the stem's error is a side effect, or slight beside that of the flow."""
    if _is_starved(case):
        return True
    out = max(np.abs(_recent(case, OFFSET)).max(), 2 * _recent(case, SPREAD).max())
    return bool(out * abs(case.gain) < 0.2 * np.abs(_recent(case, EXCESS)).max())


def _either(odds: float, one: Suspicion, other: Suspicion) -> Suspicion:
    """Join two findings, given the log odds that the first is the right one."""
    if odds < 0 and not other.suspects:
        return other
    share = -math.log1p(math.exp(-odds))
    suspects = [replace(suspect, odds=suspect.odds + share) for suspect in one.suspects]
    suspects += [replace(suspect, odds=suspect.odds + share - odds) for suspect in other.suspects]
    leader = max(suspects, key=lambda suspect: suspect.odds)
    return replace(one if suspects.index(leader) < len(one.suspects) else other, suspects=suspects)
