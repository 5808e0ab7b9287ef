"""Draws a case together, so that the cause, the size and the values shown tell one story.

An event gives the values of the relation that shows its first cause. A size must be borne out by
those values, and the category follows from that size alone.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.method.diagnosis import stem, wording
from pipeline.method.diagnosis.case import ACTIVE, Case, Suspect, Suspicion
from pipeline.method.diagnosis.outlook import LIMITS, OF_THE_STEM, Outlook, outlook_for
from pipeline.method.diagnosis.ramps import SymptomSeries
from pipeline.method.diagnosis.rules import UNPROVEN, certainty, examine, unproven
from pipeline.method.diagnosis.symptoms import EXCESS, LAG, OFFSET, PLAY
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM, Breach, Cause
from pipeline.method.relations.policy import FAST_SPREAD, JUMP, LASTING, SWINGS

CATEGORIES = ("maintenance-required", "out-of-specification", "failure")
MAINTENANCE, OUT_OF_SPECIFICATION, FAILED = range(3)
GROSS = 3.0  # times its limit, at which a fault makes the valve a failure
AGREEMENT = 0.2  # the share by which a size may differ from the values beside it
FLOW_NOISE = 1.0  # percent
BORNE_OUT = 0.5  # the least share of a lasting offset that the mean flows must show


class Comparison(NamedTuple):
    """What an event shows of one relation."""

    relation: int  # its place among the valve's
    measured: float
    breach: Breach


@dataclass(frozen=True)
class Conclusion:
    shown: Comparison
    suspects: list[Suspect] = field(default_factory=list)
    check: str = wording.NO_CAUSE_CHECK
    size: str = ""
    outlook: Outlook = field(default_factory=Outlook)
    dating: tuple[SymptomSeries, ...] = ()  # the symptoms that date the onset, if any do
    fleeting: bool = False  # this sample is unlike those before it

    @property
    def category(self) -> int:
        if self.suspects and (self.suspects[0].cause == "stuck" or self.outlook.share >= GROSS):
            return FAILED
        return MAINTENANCE if self.outlook.share < 1 else OUT_OF_SPECIFICATION


def conclude(case: Case) -> Conclusion:
    blamed = [place for place, breach in enumerate(case.breaches) if breach.blamed]
    showing = {kind_of(case.sources.relations[place]).shows for place in blamed}
    finding = examine(case) if showing & {STEM, CAPACITY} else Suspicion()
    # A stem that is seen to be held explains a cycling loop, or a flow at a command of nil.
    is_held = finding.suspects and finding.suspects[0].symptom in (LAG, PLAY)
    if STEM not in showing and not (is_held and certainty(finding.suspects) > 0.5):
        for place in blamed:
            if kind_of(case.sources.relations[place]).evident_causes(case.sources.layout):
                return _evident(case, place)
    shown = _comparison(case, blamed[0])
    if not finding.suspects:
        return Conclusion(shown)
    if finding.suspects[0].cause == "supply":
        return Conclusion(shown, check=wording.STARVED_CHECK)
    return _inferred(case, finding, shown)


def _comparison(case: Case, place: int) -> Comparison:
    sources, breach, row = case.sources, case.breaches[place], case.rows[place]
    if place == sources.seat and case.state["leaked"]:
        leak = float(case.state["leak"])
        residual = leak - sources.relations[place].trend.level
        return Comparison(place, leak, breach._replace(residual=residual))
    if place == sources.flow and case.lasting:
        if case.flow_statistic == LASTING and case.excess / breach.extent < 100 * BORNE_OUT:
            return Comparison(place, row["measured"], breach._replace(statistic=FAST_SPREAD))
        measured, expected = case.lasting
        statistic = JUMP if case.should_trickle else LASTING
        return Comparison(
            place, measured, Breach(statistic, measured - expected, case.excess / 100, True)
        )
    statistic = JUMP if breach.statistic == LASTING else breach.statistic
    return Comparison(place, row["measured"], breach._replace(statistic=statistic))


def _evident(case: Case, place: int) -> Conclusion:
    """Take the cause from a relation whose breach says it."""
    shown, relation = _comparison(case, place), case.sources.relations[place]
    telling = place == case.sources.seat or case.verdicts[place]["score"] >= ACTIVE
    if not telling or not math.isfinite(shown.breach.residual):
        return Conclusion(shown, fleeting=True)
    cause = kind_of(relation).cause(case.sources.layout, relation, shown.breach)
    if cause is None:
        return Conclusion(shown)
    limit = LIMITS[cause.name]
    outlook = Outlook(cause.share * limit, limit, of_travel=cause.name in OF_THE_STEM)
    return Conclusion(shown, _suspects(cause), wording.CHECKS[cause.name], cause.size, outlook)


def _suspects(cause: Cause) -> list[Suspect]:
    """Rivals that a breach leaves open share the doubt."""
    chances = {name: (1 - UNPROVEN) / len(cause.rivals) for name in cause.rivals}
    chances = {cause.name: 1 - sum(chances.values())} | chances
    return [Suspect(name, math.log(chance)) for name, chance in chances.items()]


def _inferred(case: Case, finding: Suspicion, accusing: Comparison) -> Conclusion:
    suspect, sources = finding.suspects[0], case.sources
    shown = _comparison(case, sources.stem if suspect.symptom in (OFFSET, LAG) else sources.flow)
    if not math.isfinite(shown.breach.residual):
        return Conclusion(accusing, fleeting=True)
    outlook = outlook_for(case, suspect)
    size = "" if math.isnan(outlook.size) else wording.size_text(suspect, outlook.size)
    check = wording.CHECKS[suspect.cause]
    found = Conclusion(shown, finding.suspects, check, size, outlook, finding.dating)
    if suspect.symptom == LAG:
        return _with_friction(case, found)
    if suspect.symptom == OFFSET:
        now = shown.breach.residual * abs(sources.percent_of_travel(sources.stem))
        return _borne_out(found, now, case.usual.tremor)
    if suspect.symptom != EXCESS:
        return found
    if case.lasting and shown.breach.statistic in SWINGS:
        return Conclusion(shown)  # it is out both ways, which no change of the trim explains
    exact = case.lasting or case.should_trickle
    found = _resized(found, case.excess) if exact else _borne_out(found, case.excess, FLOW_NOISE)
    if case.should_trickle:
        return replace(found, size=wording.trickle_text(case.excess), fleeting=not case.lasting)
    return found


def _borne_out(found: Conclusion, now: float, noise: float) -> Conclusion:
    """Keep the size that the record gives, if this sample shows about the same."""
    size = found.outlook.size
    if size * now > 0 and abs(size - now) <= AGREEMENT * abs(now) + noise:
        return _resized(found, size)
    return replace(_resized(found, now), fleeting=True)


def _resized(found: Conclusion, size: float) -> Conclusion:
    """State an offset of this size, whichever statistic raised the alarm."""
    outlook, breach = found.outlook, found.shown.breach
    dated = outlook.size * size > 0 and abs(size) < outlook.limit
    breach = breach._replace(statistic=JUMP) if breach.statistic in SWINGS else breach
    return replace(
        found,
        shown=found.shown._replace(breach=breach),
        size=wording.size_text(found.suspects[0], size),
        outlook=outlook._replace(size=size, dates=outlook.dates if dated else ()),
    )


def _with_friction(case: Case, found: Conclusion) -> Conclusion:
    """Friction is measured when the stem moves, and its last moves may predate the fault."""
    out = abs(case.offset) - case.state["doubt"]
    if stem.is_seized(case):
        size, text = case.sweep, wording.seized_text(case.sweep)
    elif found.outlook.size > max(case.sweep / 3, (1 - 2 * AGREEMENT) * out, 1.5 * case.stray):
        return found
    else:
        size = max(case.stray, out)
        text = wording.stray_text(size)
        found = replace(found, suspects=unproven(found.suspects))
    return replace(found, size=text, outlook=found.outlook._replace(size=size, dates=()))
