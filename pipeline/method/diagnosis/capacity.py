"""Rules for a valve whose flow and pressures disagree with its opening.

Each cause moves the flow and the two pressures in its own proportions. The pipework is the
witness: at a given true flow it gives the same pressures, whatever has happened to the trim.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.method.diagnosis.case import Case, Suspect, Suspicion
from pipeline.method.diagnosis.ramps import Amount, posterior
from pipeline.method.diagnosis.record import NARROWNESS
from pipeline.method.diagnosis.symptoms import EXCESS, INLET, OUTLET
from pipeline.method.signals.layout import ABSENT

TOLERANCE = 0.2  # of each proportion
TAILS = 6  # degrees of freedom of the errors: an upset may move a pressure at the same time
NO_FIT = 7.0  # the log misfit past which a cause is ruled out
PLAIN = 20.0  # the log odds past which a change in a pressure is not the plant's own wander
SETTLING = 6  # samples
SUDDEN = 0.5  # hours; wear takes longer


class Footprint(NamedTuple):
    cause: str
    prior: float
    sign: int  # of its first symptom; 0 if it may have either
    moves: dict[int, float]  # each symptom, for a unit of the first
    strains: dict[int, float] | None = None  # what the model must allow for, and may get wrong


def capacity(case: Case, symptoms: tuple[int, ...] = (EXCESS, INLET, OUTLET)) -> Suspicion:
    series = {one: case.series(one) for one in symptoms if case.shows(one)}
    dating = tuple(one for s, one in series.items() if s == EXCESS or one.fits.odds.max() > PLAIN)
    ramp = int(np.argmax(posterior(case.timeline, *dating)))
    seen = {symptom: one.amount(ramp) for symptom, one in series.items()}
    if case.lasting or seen[EXCESS].value * case.excess < 0:
        seen[EXCESS] = Amount(case.excess, abs(case.excess) / 4 + 1e-9)
    if all(abs(amount.value) < 1.5 * amount.error for amount in seen.values()):
        return Suspicion()
    # The pipework's loss is known only roughly, and a flow meter is slower than a gauge.
    moved = min(abs(seen[EXCESS].value), 100.0)
    settling = case.timeline.onset[ramp] > -SETTLING * case.timeline.period
    for symptom, line in ((INLET, case.usual.inlet), (OUTLET, case.usual.outlet)):
        if symptom in seen:
            slack = (0.4 if settling else TOLERANCE) * line.loss * moved / 50
            seen[symptom] = Amount(seen[symptom].value, math.hypot(seen[symptom].error, slack))

    suspects = []
    for signature in _signatures(case, ramp, seen):
        if (misfit := _misfit(signature, seen)) < NO_FIT:
            odds = math.log(signature.prior) - misfit
            suspects.append(Suspect(signature.cause, odds, next(iter(signature.moves))))
    total = np.logaddexp.reduce([suspect.odds for suspect in suspects])
    return Suspicion([Suspect(s.cause, s.odds - total, s.symptom) for s in suspects], dating)


def _signatures(case: Case, ramp: int, seen: dict[int, Amount]) -> list[Footprint]:
    excess = seen[EXCESS].value
    sources, inlet, outlet = case.sources, case.usual.inlet, case.usual.outlet
    line = case.timeline
    sudden = line.first[ramp] > 0 and (line.length[ramp] < SUDDEN or line.is_step(ramp))
    metered = {EXCESS: 1.0, INLET: -inlet.loss / 50, OUTLET: -outlet.loss / 50}
    found = [
        Footprint("erosion", 0.3 if sudden else 1.0, 1, {EXCESS: 1.0}),
        Footprint("leak", 0.8 * math.exp(_leak_odds(case, ramp, excess)), 1, {EXCESS: 1.0}),
        Footprint("clogging", 1.0, -1, {EXCESS: 1.0}),
        Footprint("flow-sensor", 0.5 if INLET in seen else 0.25, 0, metered),
    ]
    found += _pressure_signatures(case, seen)
    if not sources.has_position and not sources.layout.action.on_off:
        # Nothing checks the opening, so a displaced stem or a wrong reading looks like the trim.
        if sources.stem == ABSENT:
            found.append(Footprint("position-sensor", 0.2, 0, {EXCESS: 1.0}))
        else:
            found.append(Footprint("actuator", 0.7, -int(np.sign(case.gain)), {EXCESS: 1.0}))
    return found


def _pressure_signatures(case: Case, seen: dict[int, Amount]) -> list[Footprint]:
    if INLET not in seen:
        # A loss that passed, or that neighbours shared, would have stayed a process alarm.
        return [Footprint("supply", 0.5, -1, {EXCESS: 1.0})]
    trend = case.sources.relations[case.sources.flow].trend
    feed = abs(case.usual.inlet.level + case.usual.inlet.loss) or 1.0
    if not case.sources.has_head:
        return [
            Footprint("pressure-sensor", 0.3, 0, {INLET: 1.0}),
            Footprint("supply", 1.0, -1, {INLET: 1.0, EXCESS: 100 / feed}),
        ]
    drop = max(feed - case.usual.outlet.level - case.usual.outlet.loss, 0.01 * feed)
    choked = drop > trend.head.choke * (feed - trend.head.zero)
    # A wrong pressure changes the expected flow, by the square root of the drop.
    driving, error = feed if choked else drop, seen[INLET].value or 1e-9
    misled = 100 * (math.sqrt(driving / max(driving + error, 0.04 * driving)) - 1) / error
    found = [
        Footprint("pressure-sensor", 0.35, 0, {INLET: 1.0, EXCESS: misled}),
        Footprint("pressure-sensor", 0.1, 0, {OUTLET: 1.0, EXCESS: 0 if choked else 50 / drop}),
        Footprint("supply", 0.3, -1, {INLET: 1.0}, {EXCESS: 100 / drop}),
    ]
    if error < -drop / 2:
        # So starved a valve may pass nothing, whatever the little head should give.
        found.append(Footprint("supply", 1.0, -1, {INLET: 1.0, EXCESS: 100 / drop}))
    return found


def _misfit(signature: Footprint, seen: dict[int, Amount]) -> float:
    """Minus the log likelihood of the symptoms, at the size of this cause that suits them best."""
    if (first := next(iter(signature.moves))) not in seen:
        return math.inf
    values, errors = np.array(list(seen.values())).T
    moves = np.array([signature.moves.get(symptom, 0.0) for symptom in seen])
    size = np.sum(moves * values / errors**2) / np.sum((moves / errors) ** 2)
    if size * signature.sign < 0:
        return math.inf
    rough = {**signature.moves, **(signature.strains or {}), first: 0.0}
    widened = np.hypot(errors, [TOLERANCE * size * rough.get(symptom, 0.0) for symptom in seen])
    size = np.sum(moves * values / widened**2) / np.sum((moves / widened) ** 2)
    left = (values - size * moves) / widened
    misfits = dict(zip(seen, (TAILS + 1) / 2 * np.log1p(left**2 / TAILS), strict=True))
    # The process downstream has its own say in the outlet pressure, which so rules out nothing.
    return float(min(misfits.pop(OUTLET, 0.0), NO_FIT / 2) + sum(misfits.values()))


def _leak_odds(case: Case, ramp: int, excess: float) -> float:
    """A leak adds the same flow at every opening, even shut; wear adds the same share."""
    state, line, series = case.state, case.timeline, case.series(EXCESS)
    if excess > 3 and state["shut_at"] > line.time(line.onset[ramp] / 2):
        return 3.0 if 0.2 * excess < state["passing"] < 3 * excess else -1.5
    if line.onset[ramp] > -SUDDEN:
        return 0.0
    shape = line.shape(ramp)
    better = series.misfit(shape) - series.misfit(shape * case.flow_mean(NARROWNESS))
    # An error in the fitted slope looks the same, so this only tips the balance.
    return float(np.clip(better / 4, -1.0, 1.0))
