"""Lets independent tests vote on whether a cycle is a sticking valve's.

Each has its own way of being fooled, so several must agree. A vote grows from nothing, at what
noise or a sine wave gives, to a full point at what plain stiction gives: no test has an edge on
which the verdict turns.
"""

from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array
from pipeline.method.loop import LoopHistory
from pipeline.method.stiction import shapes
from pipeline.method.stiction.model import fit_stem
from pipeline.method.strokes import Strokes, main_strokes, noise_of, refined, step_of

FEWEST_STROKES = 8  # that make a cycle
FEWEST_A_CYCLE = 6  # samples, which just hold the third harmonic that tells corners from a sine
FINE = 20  # samples a cycle; fewer are interpolated, since their own steps look like corners
SINE = -0.55  # a sharpness that nothing with a jump in it has
WIDE = 10  # % of travel: few valves that still move have a band this wide
ENOUGH = 3.5  # of 8 points


class Votes(NamedTuple):
    points: dict[str, float]  # by what each test saw; those against are negative
    band: float = 0.0  # if a model finds one

    @property
    def total(self) -> float:
        return sum(self.points.values())


def vote(
    loop: LoopHistory, role: str, command: Array, pv: Array, main: Strokes, stalled: float
) -> Votes:
    """`main` are the command's strokes, and `stalled` the share in which the pv stands still."""
    if main.period < FEWEST_A_CYCLE or step_of(pv) > np.nanstd(pv):
        return Votes({})  # too few samples, or steps of the instrument, to draw a shape
    own = main_strokes(pv)
    alike = len(own) >= FEWEST_STROKES and 0.7 < own.period / main.period < 1.4
    clean = alike and np.median(abs(own.travel)) > 10 * noise_of(pv)  # noise has corners too
    of_command = _sharpness(command, main)
    of_pv = _sharpness(pv, own) if clean else -np.inf
    if main.period < FINE:  # faster ripple folds into the pv's shape, so it cannot speak alone
        of_pv = (of_pv + of_command) / 2
    if max(of_command, of_pv) < SINE:
        return Votes({"it cycles as smoothly as a sine wave": -ENOUGH})
    odd = _grade(shapes.oddness(command, pv, main), 0.5, 0.9)
    if role == "flow" and not odd:  # nothing but the stem stands between them
        return Votes({"the flow keeps step with the command": -ENOUGH})

    stroke, uneven = float(np.median(abs(main.travel))), shapes.unevenness(main)
    fit, width = fit_stem(command, pv, main), stroke * loop.scaled
    # A band that is a small part of the stroke may be there, but does not make this cycle.
    modelled = _grade(fit.gain, 0.03, 0.18) * (3 if fit.band > 0.4 * stroke else 0.75)
    regular = _grade(shapes.irregularity(main), 0.4, 0.15)
    # A historian's straight lines draw corners too, and a stem can fit those that keep recurring.
    if loop.compressed & {"command", role}:
        modelled, of_command, of_pv = modelled * (1 - 0.7 * regular), min(of_command, 0), -np.inf
    points = {
        f"a sticking stem explains the {role} better than a sound one": modelled,
        f"the {role} stands still while the command ramps": _grade(stalled, 0, 1 / 3),
        "the cycle has sharp corners": _grade(max(of_command, of_pv), SINE, -SINE),
        "the command turns back by the same amount each time": _grade(uneven, 0.25, 0.1),
        "the cycle keeps going": regular,
        f"the {role} runs a quarter cycle off the command": odd,
        # A level's phase says nothing, and its own triangle stands in for that test.
        f"the {role} is a triangle wave": _grade(of_pv, 0, -SINE) * (1 - odd),
    }
    # A drifting load or setpoint blurs a cycle, and only the model sees through that.
    unmodelled = _grade(modelled, 2, 0)
    against = {
        f"a sound valve explains the {role} as well": _grade(fit.gain, 0.03, 0) / 2,
        f"the {role} does not cycle with the command": (not alike) * unmodelled,
        "the strokes differ widely": _grade(uneven, 0.2, 0.3) * unmodelled,
        "the command swings further than a stem would stick": 6 * _grade(width, WIDE, 5 * WIDE),
    }
    return Votes(points | {sign: -against[sign] for sign in against}, fit.band * (fit.gain > 0.08))


def _grade(value: float, nothing: float, full: float) -> float:
    return float(np.clip((value - nothing) / (full - nothing), 0, 1))


def _sharpness(values: Array, strokes: Strokes) -> float:
    if (times := int(np.ceil(FINE / strokes.period))) > 1:
        values, strokes = refined(values, times), Strokes(strokes.edges * times, strokes.travel)
    return shapes.sharpness(values, strokes)
