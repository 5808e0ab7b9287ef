"""Judges each sample of each valve, and pauses wherever the slower clocks have work to do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.clock import DAY, HOUR, MINUTE
from pipeline.compiled import Array, Rows, Small, Struct, inlined, kernel, offsets, unsigned
from pipeline.method import blocks
from pipeline.method.judge import relation as one
from pipeline.method.judge.relation import CommandState, RelationState, Tests
from pipeline.method.models.predictor import Prediction, Predictions
from pipeline.method.relations.loop import Loop
from pipeline.method.signals import blindness
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.in_use import DOWN, IN_USE, reading
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.signals.screen import Screened
from pipeline.method.tests import latch
from pipeline.method.tests.base import COUNT, JUMP, STALL
from pipeline.method.tests.cycle import Clip
from pipeline.method.tests.settings import Setting
from pipeline.method.witnesses import hours
from pipeline.processor import fetch_ahead
from pipeline.status import ALARM, BAD_DATA, HEALTHY, OFF, OUT_OF_RANGE, WARMING_UP

# An upset on a third day within two weeks is how the plant now runs, and no longer news.
HABIT_DAYS, HABIT_SPAN = 3, 14
OUTLASTING = 1.5  # times the longest loss of control in that habit, after which one is news again
LONGEST_TRIP = 14 * DAY  # a valve that stays on its stop for longer is there for its own reasons
START_UP = 8 * HOUR  # a unit takes as long to come back as it was down, up to this
ROUTINE = DAY  # a stop so soon after the last restart is part of a schedule
AT_WORK = HOUR  # before a loop's stopping is an event, and after which it has restarted
TOUCH = 10 * MINUTE  # a loop that leaves its stop so soon is only swinging


class Verdict(Struct):
    status: Small
    broken: bool
    score: float  # the highest statistic as a share of its bound; NaN where it was not judged
    expected: float
    low: float  # the band outside which a few samples in a row raise an alarm
    high: float


class ValveState(Struct):
    """What its relations have found, by their places plus one; and what its alarms made of it."""

    status: int  # were there no alarm
    blamed: int
    upset: int
    broken: bool  # a relation is, whose upset is news
    worked: int  # the time for which the loop has been at work
    rested: int  # the time for which it has not
    restored: int  # the time since it last stopped, or rested for more than a TOUCH
    stopped: int  # when it last left off; 0 once it is at work again
    tripped: bool  # with its unit, and so it is not judged
    restarted: int  # when it last came back from that
    day_end: int
    wake: int  # when its alarms are next due for attention
    failing: int  # when its failure alarm was raised, or 0
    alarmed: bool
    blindness: blindness.Blindness


class Judged(NamedTuple):
    samples: Samples
    screened: Rows[Screened]
    predictions: Predictions
    verdicts: Rows[Verdict]  # one for each prediction
    status: Array  # of the valve at each sample
    failing: Array  # at each, when the valve's failure alarm was raised; 0 if none stands
    trace: Array  # each statistic behind each verdict, if they are wanted

    @staticmethod
    def of(
        samples: Samples, screened: Rows[Screened], predictions: Predictions, trace: bool = False
    ) -> "Judged":
        count, rows = len(samples.time), len(predictions.rows)
        out = Verdict.empty(rows), np.empty(count, np.int8), np.empty(count, np.int64)
        statistics = np.full((COUNT, rows * trace), np.nan, np.float32)
        return Judged(samples, screened, predictions, *out, statistics)


class Brief(NamedTuple):
    """What the judge needs of one valve."""

    layout: Layout
    tests: Rows[Tests]
    flow: int  # the place of its flow, if the plant moves that too
    clips: bool  # only its loop can show that it sticks

    @staticmethod
    def of(settings: list[Setting]) -> "Brief":
        tests = Tests.rows(one.tests_of(settings, n) for n in range(len(settings)))
        layout = settings[0].layout
        clips = layout.slot("position") == ABSENT and any(
            one.relation.kind == Loop.name for one in settings
        )
        return Brief(layout, tests, _flow_of(settings), clips)


class Judge:
    def __init__(self, valves: Sequence[Brief]) -> None:
        self.first_relation = offsets(len(own.tests) for own in valves)
        self.tests = Tests.join([own.tests for own in valves])
        self.relations = RelationState.zeros(len(self.tests))
        self.valves = ValveState.zeros(len(valves))
        self.commands = CommandState.zeros(len(valves))
        self.first_clip = offsets(own.clips for own in valves)
        self.clips = Clip.zeros(self.first_clip[-1])
        self.hours = hours.Hours([own.layout for own in valves], [own.flow for own in valves])

    def run(self, judged: Judged) -> Iterator[tuple[int, bool]]:
        """Yield each sample that opens a valve's day, before it is judged, with True; and each
        that leaves the valve with news, afterwards, with False."""
        arrays = self.first_relation, self.tests, self.relations, self.valves, self.commands
        index = 0
        while True:
            index, new_day = _judge(
                *arrays, self.first_clip, self.clips, self.hours.arrays, judged, index
            )
            if index == len(judged.status):
                return
            yield index, new_day
            index += not new_day

    def acquit(self, valve: int) -> None:
        """Forget all that speaks against a valve, since its plant explains it."""
        _acquit(self.of_valve(valve))
        sweep = self.commands[valve].sweep
        sweep.stuck, sweep.lost_at, self.valves[valve].blamed = False, 0, 0

    def forget_day(self, valves: Array) -> None:
        _forget_day(self.first_relation, self.relations, valves)

    def of_valve(self, valve: int) -> Rows[RelationState]:
        return self.relations[self.first_relation[valve] : self.first_relation[valve + 1]]


def _flow_of(settings: list[Setting]) -> int:
    return next((n for n, setting in enumerate(settings) if setting.policy.indirect), ABSENT)


@kernel
def _acquit(states: Rows[RelationState]) -> None:
    for state in states:
        latch.withdraw(state.latch)
        one.start_afresh(state)
        state.values[:] = 0.0
        state.unmoved = state.ended = False


@kernel
def _forget_day(first_relation: Array, states: Rows[RelationState], valves: Array) -> None:
    for valve in valves:
        for relation in range(first_relation[valve], first_relation[valve + 1]):
            blocks.fade(states[relation].sums[blocks.TODAY], 0.0)


@kernel
def _judge(
    first_relation: Array,
    tests: Rows[Tests],
    states: Rows[RelationState],
    valves: Rows[ValveState],
    commands: Rows[CommandState],
    first_clip: Array,
    clips: Rows[Clip],
    witnessed: hours.Arrays,
    judged: Judged,
    start: int,
) -> tuple[int, bool]:
    samples, rows = judged.samples, judged.predictions.rows
    for index in range(start, len(samples.time)):
        number, time, cell = samples.valve[index], samples.time[index], samples.cell[index]
        valve, found, own = valves[number], judged.screened[index], commands[number]
        if samples.decided[index] >= valve.day_end:
            return index, True

        first, count = first_relation[number], first_relation[number + 1] - first_relation[number]
        use, screened = (DOWN, OFF) if valve.tripped else (found.use, found.status)
        clip = clips[first_clip[number] :]
        status, blamed, upset, broken, holds = screened, 0, 0, False, False
        for relation in range(count - 1, -1, -1):  # the loop before what it may ride out
            setting, state = tests[unsigned(first + relation)], states[unsigned(first + relation)]
            place = unsigned(judged.predictions.first[index] + relation)
            row, verdict = rows[place], judged.verdicts[place]
            fetch_ahead(rows, place)
            fetch_ahead(judged.verdicts, place)
            verdict.status = HEALTHY if IN_USE < use <= setting.works_through else screened
            verdict.score = np.nan
            if verdict.status == OFF and not state.time:  # it will start from a stop
                state.time = time - setting.settling
            if np.isnan(row.expected) or found.shifted >> relation & 1:
                verdict.status = max(verdict.status, BAD_DATA)
                if 0 < found.since <= state.latch.calm:  # its breach has proved to be the feed's
                    latch.withdraw(state.latch)
                    one.start_afresh(state)
            elif not row.settled:
                verdict.status = max(verdict.status, WARMING_UP)
            elif verdict.status == HEALTHY and (row.speaks or setting.command != ABSENT):
                command = reading(samples.values, cell, setting.command)
                _take(setting, state, own, clip, row, command, time, verdict)
                for statistic in range(COUNT if judged.trace.size and row.speaks else 0):
                    judged.trace[statistic, place] = state.values[statistic]
            elif verdict.status == HEALTHY and setting.refuted_by and state.latch.broken:
                other = first + relation - setting.refuted_by
                _refute(setting, state, tests[other], states[other], time)
            _band(setting, state, row, verdict)
            verdict.broken = state.latch.broken

            status = max(status, verdict.status if setting.essential else HEALTHY)
            holds |= setting.holds and not state.latch.broken
            if state.latch.blamed:
                blamed = relation + 1
            elif state.latch.broken and state.outpaced_by > 0:  # no habit, as it may hide a fault
                broken, upset = True, relation + 1
            elif state.latch.broken and not (holds and state.values[JUMP] < setting.ridden_out):
                news = _is_news(state, verdict.score > 1, time)
                if state.values[STALL] > setting.bounds[STALL]:
                    news |= valve.broken or own.stay.stalled > OUTLASTING * own.stay.habit
                broken |= news
                upset = relation + 1 if news and verdict.score > 1 else upset

        hours.add(
            witnessed,
            number,
            samples.values,
            cell,
            time,
            screened == HEALTHY,
            found.working,
            rows,
            judged.predictions.first[index],
        )
        news = _follow_work(valve, found, tests[first].period, samples.decided[index])
        news |= blamed != valve.blamed or broken != valve.broken
        news |= upset != 0 and not valve.alarmed and not valve.upset
        valve.status, valve.blamed, valve.upset, valve.broken = status, blamed, upset, broken
        # A valve that holds its setpoint is judged as far as it can be, even in a new range.
        seen = ALARM if (blamed or broken or holds) and status < BAD_DATA else status
        news |= blindness.follow(valve.blindness, found, seen, time, tests[first].period)
        judged.status[index] = ALARM if valve.alarmed else status
        judged.failing[index] = valve.failing
        if news or own.clip_ready or 0 < valve.wake <= samples.decided[index]:
            return index, False
    return len(samples.time), False


@inlined
def _take(
    tests: Tests,
    state: RelationState,
    own: CommandState,
    clips: Rows[Clip],
    row: Prediction,
    command: float,
    time: int,
    verdict: Verdict,
) -> None:
    step = one.resume(tests, state, own, time)
    error = one.residual_of(tests, state, row, tests.command != ABSENT and own.stay.stop != 0)
    if np.isfinite(command):
        one.test_command(tests, state, own, clips, row, command, error, step)
    if row.speaks:
        jump = one.test_residual(tests, state, row, error, time)
    elif state.latch.broken or tests.stroke:  # at rest on its stop, or on its way
        state.recent.run, jump, state.values[JUMP], state.score = 0, 0.0, 0.0, 0.0
    else:
        state.recent.run = 0
        return
    score, _ = one.worst_of(tests, state)
    if score >= latch.RELEASE or state.latch.broken or state.latch.debt:
        one.update_latch(tests, state, row, score, jump, step)
    else:
        state.latch.calm = time
    if row.speaks or score > 1:
        verdict.score = score
    if row.speaks and min(row.below, row.above) > tests.blind * row.scale:
        verdict.status = OUT_OF_RANGE
    elif state.settling:
        verdict.status = WARMING_UP


@inlined
def _refute(
    tests: Tests, state: RelationState, other: Tests, beside: RelationState, time: int
) -> None:
    """A valve that has not shut again for a day is sound, if it would show that flow when open."""
    sound = beside.time >= time - 2 * tests.period and not beside.latch.broken
    if sound and time > state.time + DAY:
        if other.finest < state.recent.residuals[0]:
            latch.advance(state.latch, 0.0, 1.0, 0, tests.long_wait, time, tests.period)
        if not state.latch.broken:
            one.start_afresh(state)


@inlined
def _band(tests: Tests, state: RelationState, row: Prediction, verdict: Verdict) -> None:
    reach = row.transient + tests.bounds[JUMP] * row.scale
    verdict.expected = row.expected + state.reference if row.speaks else np.nan
    verdict.low = verdict.expected - row.below - tests.tolerated[0] - reach
    verdict.high = verdict.expected + row.above + tests.tolerated[1] + reach


@inlined
def _is_news(state: RelationState, upset: bool, time: int) -> bool:
    day, days = time // DAY, 0
    state.upset_days <<= min(max(day - state.upset_day, 0), HABIT_SPAN)
    state.upset_days, state.upset_day = state.upset_days & (1 << HABIT_SPAN) - 1 | upset, day
    for age in range(HABIT_SPAN):
        days += state.upset_days >> age & 1
    return days < HABIT_DAYS


@inlined
def _follow_work(valve: ValveState, found: Screened, period: int, time: int) -> bool:
    """Say whether the loop has just left off, or is at work again."""
    stops = not (found.working or found.announced or valve.stopped) and valve.worked >= AT_WORK
    valve.worked = valve.worked + period if found.working else 0
    valve.rested = 0 if found.working else valve.rested + period
    valve.restored = 0 if stops or valve.rested >= TOUCH else valve.restored + period
    # A unit that stops day after day has a schedule, and none of a trip's slow start.
    slowly = valve.tripped and valve.stopped > valve.restarted + ROUTINE
    ramp = min(max((time - valve.restored - valve.stopped) * slowly, AT_WORK), START_UP)
    restarts = valve.stopped != 0 and (
        valve.restored >= ramp or time > valve.stopped + LONGEST_TRIP
    )
    valve.restarted = time if restarts and valve.tripped else valve.restarted
    valve.stopped = time if stops else 0 if restarts else valve.stopped
    return stops or restarts
