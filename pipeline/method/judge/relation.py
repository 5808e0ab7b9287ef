"""Takes one sample of one relation through its tests and its latch."""

from typing import Annotated, Any

import numpy as np

from pipeline.clock import DAY, MINUTE, SECOND
from pipeline.compiled import Array, Rows, Struct, attributes, inlined
from pipeline.method import blocks, stem
from pipeline.method.blocks import DURATIONS, LATELY, LEVELS, SAMPLES, SUMS, TODAY
from pipeline.method.models.predictor import Prediction
from pipeline.method.models.relation import Control
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests import base, cycle, latch, loop, on_off, outpaced, residual
from pipeline.method.tests.base import COUNT, JUMP, NEVER, OFFSET, ROUGHNESS, STALL, SWING
from pipeline.method.tests.latch import LOUD, RELEASE
from pipeline.method.tests.residual import IN_A_ROW
from pipeline.method.tests.settings import Setting

BLIND = 0.1  # doubt, as a share of the typical flow, in which a grown fault could hide
PLAIN = 1.5  # bounds: what a statistic reads that is simply true or false
FULL_HISTORY = 14 * DAY
# The quiet time that ends an alarm: the least, and the most. A short history has seen no slow
# swings, and its alarms need not wait them out, so each is at most this share of the history.
SHORT_WAIT, SHORT_SHARE = 20 * MINUTE, 1 / 200
LONG_WAIT, LONG_SHARE = DAY, 1 / 28
FEWEST_QUIET = 8  # samples
FULL_BLOCK = 20  # samples, or half of its own, with which a block is tested
SWING_SAMPLES = 50  # that give a swing within a tenth; a block with fewer is pooled with the last
FORGETTING = 0.75  # of what a diagnosis goes by, in each hour
SLOWER_IN_ALARM = 10  # a tag that wanders is followed so, as its fault may prove to be a new level
STROKING = MINUTE  # the longest that a control valve takes over a move


class Tests(Struct):
    """A relation's setting as plain numbers. `Policy`, `Bounds` and `Control` explain most."""

    bounds: Annotated[Array, float, COUNT]
    patience: Annotated[Array, int, COUNT]
    tolerated: Annotated[Array, float, 3]
    stops: Annotated[Array, float, 2]
    working: Annotated[Array, float, 2]
    cap: float
    usual_swing: float
    usual_roughness: float
    follow: float
    sign: float
    gross: float
    error: float
    answer: float
    swing: float
    blind: float  # the doubt at which it is out of range
    finest: float  # its tightest bound on an offset
    tremor: float  # 0 unless it shows the stem
    commanded: bool  # its target shows the stem's answer to the command
    zero: float  # of the command, and the percent of travel in each unit of that
    percent: float
    stroke: float  # of an on/off valve, in its target's units; else 0
    level: int  # of its shortest block
    period: int
    short_wait: int
    long_wait: int
    settling: int
    command: int
    works_through: int
    refuted_by: int  # an earlier relation of its tag, as a step back from it; or 0
    essential: bool
    ridden_out: float
    holds: bool  # it is a loop with a setpoint


class RelationState(Struct):
    time: int  # of the last sample that it could be judged on
    step: int
    settling: int  # the time left before its loop has recovered from a stop
    count: int  # samples since it started afresh
    reference: float  # how far a wandering tag has wandered
    anchor: float  # the reference before a fault
    expected: float  # at the last sample
    stuck_at: float  # the measurement when the residual last jumped
    unmoved: bool  # since
    outpaced_by: float  # the error that a quick cycle leaves, whose loop is then to blame; or 0
    high: bool  # the residual was, when it was last past a bound
    ended: bool  # its fault plainly dropped back, which the day's record has yet to hear
    score: float  # the highest of the blocks' statistics, as a share of its bound,
    worst: int  # and its place
    upset_days: int  # a bit for each day, counted back from
    upset_day: int
    ends: Annotated[Array, int, LEVELS]
    values: Annotated[Array, float, COUNT]
    sums: Annotated[Array, float, LEVELS + 2, SUMS]
    recent: residual.Recent
    stem: stem.Stem
    strokes: on_off.Strokes
    latch: latch.Latch


class CommandState(Struct):
    stay: loop.Stay
    sweep: loop.Sweep
    cycle: cycle.Cycling
    clip_ready: bool


def tests_of(settings: list[Setting], number: int) -> dict[str, Any]:
    setting = settings[number]
    layout, relation, bounds, policy, limits, *_ = setting
    span, least = bounds.span or FULL_HISTORY, FEWEST_QUIET * layout.period
    longest = min(LONG_WAIT if span > 2 * DAY else LONG_SHARE * span, setting.interval / 20)
    low, high = layout.tags[policy.command].stroke_ends if policy.command != ABSENT else (0, 100)
    patience = {test.place: test.patience for test in policy.tests}
    tremor = stem.tremor_of(bounds.usual_roughness, layout.tags[relation.target].resolution)
    first = next(n for n, one in enumerate(settings) if one.relation.target == relation.target)
    return {
        **attributes(bounds),
        **attributes(policy),
        **attributes(relation.control or Control(0.0, 0.0, 0.0, 0)),
        "swing": relation.control.swing * 100 / (high - low) if relation.control else 0.0,
        "bounds": limits,
        "patience": [patience.get(place, NEVER) for place in range(COUNT)],
        "tolerated": tuple(attributes(setting.tolerated).values()),
        "blind": max(2 * limits[JUMP], BLIND * relation.typical),
        "finest": setting.least_offset,
        "tremor": tremor * policy.shows_stem,
        "commanded": policy.shows_stem and relation.trend.driver == layout.slot("command"),
        "zero": low,
        "percent": 100 / (high - low),
        "stroke": abs(relation.trend.slope) * (high - low) * (base.ARRIVAL in patience),
        "level": blocks.finest_level(layout.period),
        "period": layout.period,
        "short_wait": max(min(SHORT_WAIT, SHORT_SHARE * span), least),
        "long_wait": max(longest, 2 * least),
        "refuted_by": (number - first) * (policy.sign != 0),
        "essential": policy.essential or not any(one.policy.essential for one in settings),
        "holds": bool(relation.control) and relation.trend.driver != ABSENT,
    }


@inlined
def resume(tests: Tests, state: RelationState, own: CommandState, time: int) -> int:
    """Note any break since the last sample, and return the time that this one stands for."""
    away, fresh = time - state.time, state.time == 0
    steady = away == tests.period or away == state.step
    state.time, state.step = time, away
    if not steady:
        state.recent.run = 0
        # A loop needs about as long to recover as it was away.
        stopped = tests.settling // 4 if fresh else min(away, tests.settling)
        state.settling = max(state.settling, stopped)
        if away > IN_A_ROW * tests.period and tests.command != ABSENT:
            state.strokes.way = own.stay.stop = own.stay.stalled = own.cycle.rhythm.leg.way = 0
            own.sweep.lost_at *= own.sweep.stuck
        if away > 100 * tests.period and not state.latch.broken:
            state.count, state.latch.calm = 0, time
    step = away if steady else tests.period
    state.settling = max(state.settling - step, 0)
    return step


@inlined
def residual_of(tests: Tests, state: RelationState, row: Prediction, stalled: bool) -> float:
    """A tag with no level of its own is followed, unless its loop has lost control."""
    offset, broken = row.measured - row.expected, state.latch.broken
    if tests.follow and not (stalled and state.count):
        left = offset - state.reference
        if not broken:
            state.reference += left / min(tests.follow, state.count + 1)
            if state.latch.calm >= state.time - state.step:
                state.anchor = state.reference
        elif abs(offset - state.anchor) < abs(left) / 4 and abs(left) > tests.bounds[JUMP]:
            state.reference = offset  # it is back where it was
        else:
            state.reference += left / (SLOWER_IN_ALARM * tests.follow)
    if state.settling > 0 and not broken:
        return 0.0
    offset = (offset - state.reference) * (1 / row.scale)
    if tests.sign:
        return max(offset, 0.0) if tests.sign > 0 else min(offset, 0.0)
    return offset


@inlined
def test_command(
    tests: Tests,
    state: RelationState,
    own: CommandState,
    clips: Rows[cycle.Clip],
    row: Prediction,
    command: float,
    error: float,
    step: int,
) -> None:
    values, bounds = state.values, tests.bounds
    command = (command - tests.zero) * tests.percent
    if tests.stroke:
        way, short = 1 if command > 50 else -1, abs(error) > on_off.ARRIVED * tests.stroke
        away = on_off.arrival(state.strokes, way, short, bounds[base.STROKE], step)
        values[base.ARRIVAL] = min(away, 2 * LOUD * bounds[base.ARRIVAL])
        values[base.STROKE] = on_off.stroke_time(state.strokes)
    elif not state.settling or state.latch.broken:
        astray = abs(error) > loop.ASTRAY * tests.error or tests.follow > 0
        loop.stall(own.stay, command, tests.stops[0], tests.stops[1], astray, step)
        values[STALL] = min(own.stay.stalled / SECOND, PLAIN * bounds[STALL])
        longest = bounds[STALL] * SECOND
        loop.no_answer(
            own.sweep, own.stay, command, row.measured, error, tests.answer, longest, step
        )
        values[base.NO_ANSWER] = PLAIN * own.sweep.stuck
        if row.speaks and tests.patience[base.STICK_SLIP] < NEVER:
            left, usual = max(abs(error) - row.transient, 0.0), tests.error
            turned = cycle.cycle(
                own.cycle, command, left, usual, tests.swing, tests.tolerated[2], step
            )
            own.clip_ready = cycle.record(
                own.cycle, clips[0].points, command, row.measured, row.expected, turned
            )
            values[base.CYCLE] = own.cycle.turns
            values[base.STICK_SLIP] = PLAIN * cycle.stick_slip(own.cycle)


@inlined
def test_residual(
    tests: Tests, state: RelationState, row: Prediction, error: float, time: int
) -> float:
    """Add a residual to the blocks, and give its jump."""
    if time >= state.ends[tests.level]:
        _close_blocks(tests, state, time)
    recent, block, shrink = state.recent, state.sums[tests.level], 1 / row.scale
    transient, below, above = row.transient * shrink, row.below * shrink, row.above * shrink
    doubts = (
        below + transient + tests.tolerated[0] * shrink,
        above + transient + tests.tolerated[1] * shrink,
    )
    jump = residual.jump(recent, error, *doubts)
    # Only what persists may pull a block by more than the cap.
    lasting, running = residual.persistent(recent.residuals), recent.run > 1
    capped = min(max(error, lasting - tests.cap), lasting + tests.cap)
    rough = min(abs(error - recent.residuals[1]), tests.cap) * running
    pace = abs(row.expected - state.expected) * shrink * running
    blocks.add_sample(block, capped, row.expected, rough, pace)
    block[blocks.MEASURED] += row.measured
    block[blocks.BELOW] += below
    block[blocks.ABOVE] += above
    block[blocks.TRANSIENT] += transient
    block[blocks.SIZE] += row.expected * shrink
    if tests.tremor:
        moved = error - recent.residuals[1] + (row.expected - state.expected) * shrink
        block[blocks.IGNORED] += pace * ((abs(moved) < tests.tremor) & (tests.tremor < pace / 2))
        block[blocks.ANSWERED] += min(abs(moved), pace) >= tests.tremor
        state.stem.way *= running  # across a break, it may have turned unseen
        state.stem.reversals *= state.latch.debt > 0
        stem.follow(state.stem, block, row.measured, row.expected, tests.tremor * row.scale)
    state.expected, state.count, state.values[JUMP] = row.expected, state.count + 1, abs(jump)
    return jump


@inlined
def _close_blocks(tests: Tests, state: RelationState, time: int) -> None:
    sums, values = state.sums, state.values
    blocks.merge(sums[tests.level], sums[TODAY])
    blocks.merge(sums[tests.level], sums[LATELY])
    for level in range(tests.level, LEVELS):
        if time < state.ends[level]:
            break
        block, duration = sums[level], DURATIONS[level]
        if block[SAMPLES] >= max(min(duration / tests.period / 2, FULL_BLOCK), 1):
            values[OFFSET + level] = residual.offset(block, tests.tolerated[0], tests.tolerated[1])
            if values[OFFSET + level] > tests.bounds[OFFSET + level] and not state.latch.broken:
                blocks.fade(sums[LATELY], 0.0)  # what went before says nothing of this fault
                blocks.merge(block, sums[LATELY])
            state.outpaced_by = max(state.outpaced_by, outpaced.error_of(block))
            allowed = 0.0 if tests.command != ABSENT else tests.tolerated[2]
            # A sticking stem sets its command racing, which must not excuse it.
            racing = min(block[blocks.TRANSIENT] / (block[blocks.PACE] + 1e-300), 1.0)
            sticky = min(block[blocks.IGNORED] / (stem.STICKY * block[blocks.PACE] + 1e-300), 1.0)
            lenience = 1 - racing * tests.commanded * (1.0 if state.latch.blamed else sticky)
            late = max(STROKING / tests.period, 1.0)
            wider = residual.swing(block, lenience, late) - tests.usual_swing - allowed
            rougher = residual.roughness(block, lenience) - tests.usual_roughness - allowed
            gain = min(block[SAMPLES] / SWING_SAMPLES, 1.0)
            values[SWING + level] = _pooled(values[SWING + level], wider, gain)
            values[ROUGHNESS + level] = _pooled(values[ROUGHNESS + level], rougher, gain)
        if level + 1 < LEVELS:
            blocks.merge(block, sums[level + 1])
        else:
            blocks.fade(sums[LATELY], FORGETTING)
            state.outpaced_by *= FORGETTING
        blocks.fade(block, 0.0)
        state.ends[level] = (time // duration + 1) * duration
    if state.outpaced_by < tests.tremor or not outpaced.is_sound(sums[LATELY], state.outpaced_by):
        state.outpaced_by = 0.0
    state.score = 0.0
    for place in range(OFFSET, STALL):
        if values[place] > state.score * tests.bounds[place]:
            state.score, state.worst = values[place] / tests.bounds[place], place


@inlined
def _pooled(before: float, now: float, gain: float) -> float:
    """One block may hold one upset. So a rise counts for half at most, and a plain fall in full."""
    now = max(now, 0.0)
    gain = min(gain, 0.5) if now >= before else max(gain, 1 - (now / before) ** 2)
    return before + gain * (now - before)


@inlined
def worst_of(tests: Tests, state: RelationState) -> tuple[float, int]:
    """Give the highest statistic as a share of its bound, and its place."""
    score, worst = state.score, state.worst
    if state.values[JUMP] > score * tests.bounds[JUMP]:
        score, worst = state.values[JUMP] / tests.bounds[JUMP], JUMP
    for place in range(STALL, COUNT if tests.command != ABSENT else STALL):
        if state.values[place] > score * tests.bounds[place]:
            score, worst = state.values[place] / tests.bounds[place], place
    return score, worst


@inlined
def update_latch(
    tests: Tests, state: RelationState, row: Prediction, score: float, jump: float, step: int
) -> None:
    latched, bound = state.latch, tests.bounds[JUMP]
    if abs(jump) > bound:
        if not latched.broken:  # what went before a sudden fault says nothing of it
            blocks.fade(state.sums[LATELY], 0.0)
        # A command that sweeps past a stuck stem agrees with it for a while, and proves nothing.
        state.stuck_at, state.unmoved = row.measured, tests.tremor > 0
    elif abs(row.measured - state.stuck_at) > bound / 4:
        state.unmoved = False
    if (
        abs(jump) > LOUD * tests.finest
        or state.values[base.ARRIVAL] > LOUD * tests.bounds[base.ARRIVAL]
    ):
        latched.gross = True
    elif latched.gross and not state.unmoved and _is_back(tests, state):
        start_afresh(state)
        return
    if score > 1:
        state.high = state.sums[LATELY][blocks.RESIDUAL] + state.recent.residuals[0] > 0
    # Where the model could not have seen the fault, not seeing it proves little.
    doubt = min(row.below, row.above)
    if latched.blamed and latched.statistic < SWING:
        doubt = row.above if state.high else row.below
    unseen = max(doubt / row.scale, abs(state.recent.residuals[0]) * latched.blamed)
    proof = 1 / (1 + (unseen / tests.finest) ** 2)
    if latched.blamed and SWING <= latched.statistic < STALL:
        excused = residual.MOTION_DOUBT * doubt / row.scale
        proof /= 1 + (excused / ((1 - RELEASE) * tests.bounds[latched.statistic])) ** 2
    if not latched.broken:
        proof = 1.0
    elif state.unmoved or (
        latched.blamed and not tests.working[0] <= row.opening <= tests.working[1]
    ):
        proof = 0.0
    latch.advance(latched, score, proof, tests.short_wait, tests.long_wait, state.time, step)
    if latched.broken and not (latched.blamed or state.outpaced_by > 0):
        _accuse(tests, state, jump, step)


@inlined
def _is_back(tests: Tests, state: RelationState) -> bool:
    total = 0.0
    for age in range(IN_A_ROW):
        total += abs(state.recent.residuals[age]) / IN_A_ROW
    quiet = RELEASE * min(tests.bounds[JUMP], 2 * tests.finest, tests.stroke or np.inf)
    return bool(state.recent.run >= IN_A_ROW and total < quiet)


@inlined
def start_afresh(state: RelationState) -> None:
    """Empty the blocks, which hold a fault that has plainly ended."""
    for level in range(LEVELS):
        blocks.fade(state.sums[level], 0.0)
        state.values[OFFSET + level] = state.values[SWING + level] = 0.0
        state.values[ROUGHNESS + level] = 0.0
    blocks.fade(state.sums[TODAY], 0.0)
    state.score, state.latch.gross, state.ended = 0.0, False, True


@inlined
def _accuse(tests: Tests, state: RelationState, jump: float, step: int) -> None:
    """Find the statistic past its bound that would blame the valve soonest."""
    accuser, patience, offset = -1, NEVER, False
    for place in range(COUNT):
        share = state.values[place] / tests.bounds[place]
        offset |= share > 1 and place < SWING
        # An upset swings the residual too, as it comes and goes.
        waits = SWING <= place < STALL and tests.patience[place] > 0
        if (share > RELEASE and not offset if waits else share > 1) and tests.patience[
            place
        ] < patience:
            accuser, patience = place, tests.patience[place]
    if jump > max(tests.gross, tests.bounds[JUMP]):
        accuser, patience = JUMP, 0
    latch.accuse(state.latch, accuser, patience, step)
