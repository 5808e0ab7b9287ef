"""Rules for a stem that does not go where the command sends it."""

import math

import numpy as np

from pipeline.diagnosis.case import Case, Finding, Suspect
from pipeline.diagnosis.course import posterior
from pipeline.diagnosis.norms import EXCESS, JUMP, LAG, OFFSET, SLIP, SPREAD

SEIZED = 8.0  # percent of travel; a stem that ignores this much is past sticking
LASTING = 512  # samples; a slow loop can lean one way against its friction for nearly as long
SLIP_SHARE = 0.3  # of the lag; a stem that makes up more at once is slipping
TOWARDS_SPRING = 0.9  # log odds that an offset towards 0% is lost thrust, and one away is not


def is_seized(case: Case) -> bool:
    lag = case.series(LAG).trailing()[0].max() if case.shows(LAG) else 0.0
    return case.sweep > max(SEIZED, 3 * lag, 10 * case.norms.tremor)


def friction_odds(case: Case) -> float:
    """Log odds that the stem is held back, rather than offset.

    Friction and backlash only ever make a stem late, both ways, so its offset spreads. Lost
    thrust or a wrong reading shifts it one way, and can take it past its command.
    """
    if is_seized(case):
        return 8.0
    if _has_led(case):
        return -8.0
    line = case.timeline
    (offset, offset_error), (spread, spread_error) = (
        case.series(symptom).trailing() for symptom in (OFFSET, SPREAD)
    )
    shifted = np.abs(offset) / np.hypot(offset_error, 0.7 * spread)
    loose = np.maximum(spread, 0) / np.hypot(spread_error, 0.1 * offset)
    lasting = line.start <= max(-LASTING * line.period, line.start[0])
    odds = 1.5 * (loose[lasting].max() - shifted[lasting].max() + 0.5)
    if case.anatomy.has_position:
        # A new offset that the stem did not make by moving was made by its standing still.
        fresh = np.abs(offset[~lasting]) / offset_error[~lasting]
        old = np.abs(offset[lasting]) / offset_error[lasting]
        odds += 1.5 * (fresh.max(initial=0) > 2 * old.max())
    return float(np.clip(odds, -8, 8))


def friction(case: Case) -> Finding:
    """Tell stiction, which lets go with a jump, from backlash, which takes up smoothly."""
    if is_seized(case):
        odds = {"stuck": 0.0, "stiction": -3.0, "deadband": -5.0}
    else:
        slips = _slip_odds(case)
        stiction = -math.log1p(math.exp(-slips))
        odds = {"stiction": stiction - 0.2, "stuck": stiction - 1.7, "deadband": stiction - slips}
    suspects = [Suspect(cause, value, LAG) for cause, value in odds.items()]
    return Finding(suspects, posterior(case.timeline, case.series(SPREAD)))


def displacement(case: Case) -> Finding:
    """If the flow follows the position, the stem is displaced; if the command, the reading is."""
    series = [case.series(symptom) for symptom in (OFFSET, EXCESS) if case.shows(symptom)]
    courses = posterior(case.timeline, *series)
    course = int(np.argmax(courses))
    offset = case.series(OFFSET).amount(course).value
    real = -math.copysign(TOWARDS_SPRING, offset)
    if case.shows(EXCESS):
        excess, unreal = case.series(EXCESS).amount(course), -case.gain * offset
        error = math.hypot(excess.error, 0.15 * unreal)
        real += ((excess.value - unreal) ** 2 - excess.value**2) / (2 * error**2)
    real = min(max(real, -6), 6)
    actuator = -math.log1p(math.exp(-real))
    return Finding(
        [
            Suspect("actuator", actuator, OFFSET),
            Suspect("position-sensor", actuator - real, OFFSET),
        ],
        courses,
    )


def _has_led(case: Case) -> bool:
    """Say whether the stem went past its command, and has stayed so for most of the alarm."""
    state, now = case.state, case.timeline.now
    return bool(state["led"] and state["led_at"] < (case.raised + now) / 2)


def _slip_odds(case: Case) -> float:
    odds = 0.7  # stiction is the commoner
    spread, spread_error = case.series(SPREAD).trailing()
    lasting = case.timeline.start <= max(-LASTING * case.timeline.period, case.timeline.start[0])
    since = int(np.argmax(np.where(lasting, spread / spread_error, -np.inf)))
    slip, slip_error = (column[since] for column in case.series(SLIP).trailing())
    if spread[since] > 2 * spread_error[since]:
        odds += float(np.clip(3 * (slip / slip_error - 0.15), -2, 2))
    if case.shows(JUMP):
        jump, error = (column[since] for column in case.series(JUMP).trailing())
        lag = case.series(LAG).trailing()[0][since] if case.shows(LAG) else 0.0
        slipping = 2 * SLIP_SHARE * max(lag, 2 * spread[since], 0.0)
        odds += (jump**2 - (jump - slipping) ** 2) / (2 * error**2 + (0.3 * slipping) ** 2 + 1e-9)
    return float(np.clip(odds, -6, 6))
