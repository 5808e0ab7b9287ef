"""Gives a verdict on each relation of each sample, from its statistics and its latch."""

from collections.abc import Sequence

import numpy as np

from pipeline.compiled import Array, Record, fields, inlined, kernel, offsets, records
from pipeline.method.detection import control, cycle, latch, statistics
from pipeline.method.detection.latch import LOUD, RELEASE, SOUND
from pipeline.method.detection.settings import COUNT, SETTING, Setting, row_of
from pipeline.method.detection.statistics import AVERAGES, MEMORY, PERSISTENCE
from pipeline.method.models.predictor import Predictions
from pipeline.method.relations.policy import (
    FAST_MEAN,
    FAST_SPREAD,
    JUMP,
    MEDIUM_MEAN,
    NEVER,
    ROUGHNESS,
    SLOW_SPREAD,
    STALL,
)
from pipeline.method.signals.grid import Samples, step_to
from pipeline.method.signals.in_use import IN_USE, reading
from pipeline.method.signals.layout import ABSENT
from pipeline.status import BAD_DATA, HEALTHY, OUT_OF_RANGE, WARMING_UP

STATE = fields(
    time=int,  # of the last sample that it could be judged on
    step=int,
    settling=int,  # the time left before its loop has recovered from a stop
    averages=statistics.STATE,
    command=control.STATE,
    latch=latch.STATE,
)
VERDICT = fields(
    status=np.int8,
    vital=bool,  # the valve is not judged unless this is
    broken=bool,
    blamed=bool,  # and the valve is at fault
    statistic=np.int8,  # that blamed it, or else the one nearest to its bound or furthest past it
    score=float,  # the highest statistic as a share of its bound; NaN where it was not judged
    extent=float,
    since=int,
    expected=float,
    low=float,  # the band outside which a few samples in a row raise an alarm
    high=float,
)


class Detector:
    def __init__(self, valves: Sequence[Sequence[Setting]]) -> None:
        self.first_relation = offsets(map(len, valves))
        rows = (
            row_of(one, one.policy.vital or not any(other.policy.vital for other in some))
            for some in valves
            for one in some
        )
        self.settings = records(SETTING, rows)
        self.state = np.zeros(len(self.settings), STATE)

    def judge(
        self,
        samples: Samples,
        screened: Array,
        predictions: Predictions,
        trace: Array | None = None,
    ) -> Array:
        """Return a verdict for each prediction; `trace` takes the statistics of those judged."""
        verdicts = np.empty(len(predictions.rows), VERDICT)
        trace = np.empty((0, COUNT)) if trace is None else trace
        arrays = self.first_relation, self.settings, self.state, np.zeros(COUNT)
        _judge(*arrays, samples, screened, predictions, verdicts, trace)
        return verdicts

    def blame(self, relations: Array) -> None:
        """Hold these relations against their valves until each has been quiet for a while."""
        latches = self.state["latch"]
        latches["phase"][relations], latches["blamed"][relations] = latch.STRAYING, True
        latches["debt"][relations] = self.settings["short_wait"][relations]


@kernel
def _judge(
    first_relation: Array,
    settings: Array,
    states: Array,
    values: Array,
    samples: Samples,
    screened: Array,
    predictions: Predictions,
    verdicts: Array,
    trace: Array,
) -> None:
    for index in range(len(samples.time)):
        first, time = first_relation[samples.valve[index]], samples.time[index]
        use, cell = screened[index]["use"], samples.cell[index]
        for number in range(first, first_relation[samples.valve[index] + 1]):
            setting, state = settings[number], states[number]
            place = predictions.first[index] + number - first
            row, verdict = predictions.rows[place], verdicts[place]
            status = (
                HEALTHY if IN_USE < use <= setting["works_through"] else screened[index]["status"]
            )
            if np.isnan(row["expected"]):
                status = max(status, BAD_DATA)
                if 0 < screened[index]["since"] <= state["latch"]["calm"]:
                    latch.withdraw(state["latch"])
                    statistics.forget(state["averages"])
            elif not row["settled"]:
                status = max(status, WARMING_UP)

            verdict["score"], verdict["statistic"], verdict["extent"] = np.nan, JUMP, 0.0
            if status == HEALTHY and (row["speaks"] or setting["command"] != ABSENT):
                command = reading(samples.values, cell, setting["command"])
                status = _take(setting, state, row, command, time, values, verdict)
                for statistic in range(COUNT if len(trace) and row["speaks"] else 0):
                    trace[place, statistic] = values[statistic]

            reach = row["transient"] + setting["bounds"][JUMP] * row["scale"]
            expected = row["expected"] + state["averages"]["reference"] if row["speaks"] else np.nan
            verdict["expected"] = expected
            verdict["low"] = expected - row["below"] - setting["tolerated"][0] - reach
            verdict["high"] = expected + row["above"] + setting["tolerated"][1] + reach
            verdict["status"], verdict["vital"] = status, setting["vital"]
            verdict["broken"] = state["latch"]["phase"] != SOUND
            verdict["blamed"], verdict["since"] = state["latch"]["blamed"], state["latch"]["calm"]


@inlined
def _take(
    setting: Record,
    state: Record,
    row: Record,
    command: float,
    time: int,
    values: Array,
    verdict: Record,
) -> int:
    """Take one sample into the statistics and the latch, and return the relation's status."""
    averages, latched = state["averages"], state["latch"]
    step, broken = _step(setting, state, time), latched["phase"] != SOUND
    offset = row["measured"] - row["expected"]
    if setting["follow"] and not (state["command"]["stop"] and averages["count"]):
        statistics.follow(setting, averages, offset, latched["calm"] >= time - step, broken)
    residual = (offset - averages["reference"]) / row["scale"]
    if residual * setting["sign"] < 0 or (state["settling"] and not broken):
        residual = 0.0
    if np.isfinite(command):
        _follow_command(setting, state, row, command, residual, step)
    if not row["speaks"]:
        averages["run"] = 0
        return HEALTHY

    statistics.update(setting, averages, row, residual)
    statistics.measure(setting, averages, values)
    control.measure(setting, state["command"], values)
    bounds, worst, score = setting["bounds"], JUMP, 0.0
    for statistic in range(AVERAGES if setting["command"] == ABSENT else COUNT):
        if values[statistic] > score * bounds[statistic]:
            worst, score = statistic, values[statistic] / bounds[statistic]

    doubt = min(row["below"], row["above"]) / row["scale"]
    quick = max(values[JUMP] / bounds[JUMP], values[FAST_MEAN] / bounds[FAST_MEAN])
    dropped = (
        broken
        and averages["run"] >= PERSISTENCE
        and (statistics.lately(averages) < RELEASE * min(bounds[JUMP], 2 * bounds[FAST_MEAN]))
    )
    # Where the model could not have seen the fault, not seeing it proves little.
    trust = 1 / (1 + (doubt / setting["finest"]) ** 2) if broken else 1.0
    if latched["blamed"] and not setting["working"][0] <= row["opening"] <= setting["working"][1]:
        trust = 0.0
    latch.follow_target(setting, latched, row["measured"], values[JUMP], bounds[JUMP])
    if latch.advance(setting, latched, score, quick, dropped, trust, time, step):
        statistics.forget(averages)
    elif latched["phase"] != SOUND:
        _accuse(setting, state, values, step)

    verdict["score"], verdict["statistic"] = (
        score,
        latched["statistic"] if latched["blamed"] else worst,
    )
    verdict["extent"] = control.extent(state["command"], values, verdict["statistic"])
    if doubt > setting["blind"]:
        return OUT_OF_RANGE
    return WARMING_UP if state["settling"] or averages["count"] < PERSISTENCE else HEALTHY


@inlined
def _step(setting: Record, state: Record, time: int) -> int:
    """Note any break since the last sample, and return the time that this one stands for."""
    fresh, away = state["time"] == 0, time - state["time"]
    step = step_to(state, time, setting["period"])
    if not step:
        state["averages"]["run"] = 0
        # A loop needs about as long to recover as it was away.
        stopped = setting["settling"] // 4 if fresh else min(away, setting["settling"])
        state["settling"] = max(state["settling"], stopped)
        if away > PERSISTENCE * setting["period"]:
            control.restart(state["command"])
        if away > MEMORY[MEDIUM_MEAN] * setting["period"] and state["latch"]["phase"] == SOUND:
            state["averages"]["count"], state["latch"]["calm"] = 0, time
    step = step or setting["period"]
    state["settling"] = max(state["settling"] - step, 0)
    return step


@inlined
def _follow_command(
    setting: Record, state: Record, row: Record, command: float, residual: float, step: int
) -> None:
    own = state["command"]
    if not setting["swing"]:
        control.follow_strokes(setting, own, command, residual, step)
    elif not state["settling"] or state["latch"]["phase"] != SOUND:
        control.follow_stops(setting, own, command, row["measured"], residual, step)
        if row["speaks"]:
            error = max(abs(residual) - row["transient"], 0.0)
            cycle.follow(setting, own["cycle"], command, error, step)


@inlined
def _accuse(setting: Record, state: Record, values: Array, step: int) -> None:
    """Find the statistic past its bound that would blame the valve soonest."""
    bounds, offset = setting["bounds"], False
    accuser, patience = -1, NEVER
    for statistic in range(COUNT):
        past = values[statistic] > bounds[statistic]
        offset |= past and statistic < ROUGHNESS
        if ROUGHNESS <= statistic < STALL and setting["patience"][statistic]:
            # An upset spreads the residual too, and lingers in the slow average.
            going_on = statistic != SLOW_SPREAD or values[FAST_SPREAD] > RELEASE * bounds[statistic]
            past = values[statistic] > RELEASE * bounds[statistic] and going_on and not offset
        if past and setting["patience"][statistic] < patience:
            accuser, patience = statistic, setting["patience"][statistic]
    rise = values[JUMP] if state["averages"]["beyond"][0] > 0 else 0.0
    if rise > max(setting["gross"], bounds[JUMP] * LOUD / 2):
        accuser, patience = JUMP, 0
    latch.accuse(state["latch"], accuser, patience, step)
