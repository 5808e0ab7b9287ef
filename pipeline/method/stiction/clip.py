"""Puts the survey's question to a clip of a live cycle: does the valve stick?"""

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array
from pipeline.method.loop import LoopHistory
from pipeline.method.signals.layout import ABSENT
from pipeline.method.stiction.verdict import PLAIN, examine
from pipeline.method.stiction.votes import FEWEST_A_CYCLE
from pipeline.method.tests.cycle import CONVINCING, Cycling
from pipeline.method.tests.settings import Setting

LEAST_STICK = 2.25  # percent of travel; turns that only just count are alike, whatever made them
WIDEST_STICK = 20.0  # percent of travel; a wider cycle is a schedule's, or an unstable loop's
# A controller needs a minute to work through a sticking stem's band, and a load moves within five.
UNTRACED = (MINUTE, 5 * MINUTE)
STEADY = 0.1  # from one clip to the next; a cycle from tuning waxes and wanes with the load
PURE = 0.9  # of its variance; a square wave has 0.81 in its first harmonic


def judge_clip(cycle: Cycling, clip: Array, setting: Setting) -> None:
    """Count the verdict into `sticks`, and start the next clip."""
    layout, relation, width = setting.layout, setting.relation, int(cycle.stride) + 1
    command, pv, setpoint = clip[: cycle.clipped // width].T.astype(float)
    role = layout.tags[relation.target].role
    values = {"command": command, role: pv, "mode": np.ones(len(pv))}
    values |= {"setpoint": setpoint} if relation.trend.driver != ABSENT else {}
    thinned = frozenset(tag.role for tag in layout.tags if tag.compressed and not tag.hold)
    period = layout.period * width
    found = examine(LoopHistory(layout.valve, period, np.arange(len(pv)) * period, values, thinned))
    # Where a cycle is too fast for its shape to be seen, a stem's band still keeps its size.
    untraced = 2 * cycle.usual_leg < FEWEST_A_CYCLE * layout.period
    untraced &= UNTRACED[0] <= layout.period <= UNTRACED[1] and not _is_sine(pv)
    steady = abs(cycle.swing - cycle.judged_swing) < STEADY * cycle.swing
    sticks = found.stiction == "yes" or (untraced and steady)
    sticks &= LEAST_STICK < cycle.swing < WIDEST_STICK
    weight = (CONVINCING if found.points >= PLAIN else 1) if sticks else -bool(cycle.judged_swing)
    cycle.judged_swing = cycle.swing
    cycle.sticks = min(max(cycle.sticks + weight, -CONVINCING), 2 * CONVINCING)
    cycle.band = min(max(found.size or np.inf, cycle.swing / 2), cycle.swing)
    cycle.clipped = cycle.stride = cycle.clip_turns = 0


def _is_sine(values: Array) -> bool:
    """Two samples of a sine foretell the next, however few there are to a cycle. A stem that
    jumps at every other sample would pass too, so the cycle must be slower than that."""
    x = values - values.mean()
    (last, _), left, *_ = np.linalg.lstsq(np.column_stack([x[1:-1], x[:-2]]), x[2:])
    return bool(last > -0.5 and left.sum() < (1 - PURE) * np.sum(x**2))
