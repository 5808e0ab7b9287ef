"""Rules for a stem that does not go where the command sends it."""

import math

import numpy as np

from pipeline.method.diagnosis import play
from pipeline.method.diagnosis.case import Case, Suspect, Suspicion
from pipeline.method.diagnosis.evidence import CENTRING, SEIZED
from pipeline.method.diagnosis.ramps import posterior
from pipeline.method.diagnosis.symptoms import EXCESS, JUMP, LAG, OFFSET, PLAY, SPREAD
from pipeline.method.relations import policy

SWING = 5.0  # percent of travel; under a larger swing of the command, no offset can be read
LASTING = 720  # samples; a slow loop can lean one way against its friction for nearly as long
JUMP_PER_SPREAD = 1.5  # the least that stiction gives; a pure sawtooth gives 4
STAYS = 3  # samples for which a lead must last, where they are too few to trace stick-slip
WIDEST_GAP = 3.5  # percent of travel that usual play, with the meter's own error, can account for
COMMONER = 0.7  # log odds of stiction against backlash, before any evidence
TOWARDS_SPRING = 0.9  # log odds that an offset towards 0% is lost thrust, and one away is not


def is_seized(case: Case) -> bool:
    lag = case.series(LAG).trailing[0].max() if case.shows(LAG) else 0.0
    return case.is_still_seized or case.sweep > max(SEIZED, 3 * lag, 10 * case.usual.tremor)


def is_travelling(case: Case) -> bool:
    """Say whether the stem is only on its way, after a move of the command too fast to follow."""
    state, tremor = case.state, case.usual.tremor
    if state["doubt"] > max(abs(case.offset), SWING):
        return True
    behind = min(abs(case.offset) / 4, state["doubt"] / 2)
    return bool(behind > tremor and state["closing"] > tremor / 2 and not state["led"])


def friction_odds(case: Case) -> float:
    """Log odds that the stem is held back, rather than offset.

    Friction and backlash only ever make a stem late, both ways, so its offset spreads. Lost
    thrust or a wrong reading shifts it one way, and can take it past its command.
    """
    statistic = None if case.sources.has_position else case.flow_statistic
    # A stem that lost air has run to its stop by itself, and then stands as still as a seized one.
    if is_seized(case) and (case.is_still_seized or abs(case.state["led"]) < SEIZED):
        # A controller that holds its flow against a changing trim keeps it as still.
        return 8.0 if case.sources.has_position else 2.0
    if _has_led(case) or _is_beyond_friction(case) or statistic == policy.LASTING:
        return -8.0
    offset, offset_error = case.series(OFFSET).trailing
    spread, spread_error = case.series(SPREAD).trailing
    shifted = np.abs(offset) / np.hypot(offset_error, 0.5 * spread)
    loose = np.maximum(spread, 0) / np.hypot(spread_error, 0.1 * offset)
    unexplained = -0.5
    if statistic in policy.SWINGS:
        unexplained = 1.5  # it has swung for hours, with no offset past its bound
    if case.sources.has_position:
        # A stem dragged one way is offset too. A true offset is still there on the way back.
        shifted *= np.where(case.offset_at_moves(offset > 0) * offset > 0.3 * offset**2, 1, 0.25)
        unexplained = 1.5  # a position that is newly out, and did not move there, has stood still
    lasting = slice(case.timeline.back(LASTING) + 1)
    return float(np.clip(2 * (loose[lasting].max() - shifted[lasting].max() + unexplained), -8, 8))


def friction(case: Case) -> Suspicion:
    """Tell stiction, which lets go with a jump, from backlash, which takes up smoothly."""
    if is_seized(case):
        odds = {"stuck": 0.0, "stiction": -3.0, "deadband": -5.0}
    else:
        slips = _slip_odds(case)
        stiction = -math.log1p(math.exp(-slips))
        odds = {"stiction": stiction - 0.2, "stuck": stiction - 1.5, "deadband": stiction - slips}
    suspects = [Suspect(cause, value, LAG) for cause, value in odds.items()]
    return Suspicion(suspects, (case.series(SPREAD),))


def displacement(case: Case) -> Suspicion:
    """If the flow follows the position, the stem is displaced; if the command, the reading is."""
    series = [case.series(symptom) for symptom in (OFFSET, EXCESS) if case.shows(symptom)]
    ramp = int(np.argmax(posterior(case.timeline, *series)))
    offset = case.series(OFFSET).amount(ramp).value
    real = -math.copysign(TOWARDS_SPRING, offset)
    if case.shows(EXCESS):
        excess = case.series(EXCESS).amount(ramp)
        real -= _rather(excess.value, -case.gain_by_command * offset, excess.error)
    real = min(max(real, -6), 6)
    actuator = -math.log1p(math.exp(-real))
    return Suspicion(
        [
            Suspect("actuator", actuator, OFFSET),
            Suspect("position-sensor", actuator - real, OFFSET),
        ],
        tuple(series),
    )


def false_reading(case: Case) -> Suspicion:
    """The flow follows the command and not the position, even a position that stands still."""
    return Suspicion([Suspect("position-sensor", 0.0, OFFSET)], (case.series(OFFSET),))


def play_odds(case: Case) -> float | None:
    """Log odds that the flow is out because the plug lags the stem, and not by a changed trim."""
    if not case.sources.shows_play or case.flow_statistic == policy.LASTING:
        return None
    found = play.likeliest(case.state["play"])
    if found.sides == 2:
        return 4.0
    if found.sides and case.flow_statistic in policy.SWINGS:
        return 1.5
    # Until the stem turns back, a plug that is left behind looks like a changed trim.
    gap = case.excess / (case.gain or 1e-9)
    stem = case.rows[case.sources.flow]["opening"] * case.sources.stem_percent
    untried = case.age < LASTING and play.could_leave(case.state["play"], stem, gap)
    if abs(gap) > WIDEST_GAP or not (found.sides or untried):
        return None
    return -1.0 if found.sides else -2.0


def loose_plug() -> Suspicion:
    return Suspicion([Suspect("deadband", 0.0, PLAY)])


def _is_beyond_friction(case: Case) -> bool:
    """Friction only holds a stem back, so it cannot put it further out than the command went.

    Nor does a stem that still moves stay far to one side of its command.
    """
    if abs(case.series(OFFSET).trailing[0][case.timeline.back(max(case.age, CENTRING))]) > SEIZED:
        return True
    out = max(2 * case.stray, (abs(case.offset) - case.state["doubt"] - SWING) / 2)
    return bool(out > 2 * case.pulled + case.usual.tremor)


def _has_led(case: Case) -> bool:
    """Say whether the stem went past its command, and has stayed so for most of the alarm."""
    state, now = case.state, case.timeline.now
    if case.is_coarse and now - state["led_at"] < STAYS * case.sources.layout.period:
        return False
    return bool(state["led"] and state["led_at"] < (case.raised + now) / 2)


def _slip_odds(case: Case) -> float:
    """Log odds of stiction against backlash, which makes up none of its lag by itself."""
    if not case.shows(JUMP):
        return COMMONER
    # Since its last move the stem has only stood still, as it would with either.
    stop = int(np.flatnonzero(case.series(JUMP).seen)[-1]) + 1
    spread, spread_error = case.series(SPREAD).until(stop)
    jump, jump_error = case.series(JUMP).until(stop)
    loose = np.where(jump_error < case.usual.tremor, spread / spread_error, 0.0)
    since = int(np.argmax(loose))
    if loose[since] <= 1:
        return COMMONER
    expected = JUMP_PER_SPREAD * (spread[since] - spread_error[since])
    return float(np.clip(COMMONER + _rather(jump[since], expected, jump_error[since]), -6, 6))


def _rather(seen: float, expected: float, error: float) -> float:
    """Log odds that a symptom has changed by about what is expected, rather than not at all."""
    return (seen**2 - (seen - expected) ** 2) / (2 * (error**2 + (0.25 * expected) ** 2))
