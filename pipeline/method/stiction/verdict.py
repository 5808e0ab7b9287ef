"""Judges from the readings alone, with no model, whether a valve sticks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.clock import DAY, HOUR
from pipeline.compiled import Array
from pipeline.method.loop import LoopHistory, lasting
from pipeline.method.stem import FRICTION
from pipeline.method.stiction.model import fit_stem
from pipeline.method.stiction.position import stands_still
from pipeline.method.stiction.stall import FEWEST_SAMPLES, STILL, implied_error, stalled
from pipeline.method.stiction.votes import ENOUGH, FEWEST_A_CYCLE, FEWEST_STROKES, WIDE, vote
from pipeline.method.strokes import Strokes, main_strokes, noise_of, step_of, strokes_of

NEAR_END = 0.02  # of the way to the end of travel, where a smaller move changes the flow as much
PIECE = 4000  # samples, or a day if that is more: a record is judged piece by piece
SOME_PIECES = 0.3  # of those that can be judged, since a valve may stick only now and then
LONG = 3 * HOUR  # a stroke that takes this long may be following the time of day
OFTEN_STALLED = 1 / 3  # of the command's travel; this needs no other sign
PLAIN = 5  # points, with which a piece counts twice
DIRECT = 10  # points for seeing the valve stand still, which nothing upstream can imitate


@dataclass(frozen=True)
class StictionVerdict:
    stiction: str  # yes, no or unknown
    evidence: str
    size: float | None = None  # how far the command turns back before the valve answers
    rows: tuple[int, int] = (0, 0)  # where to see it
    points: float = 0  # the weight of the evidence
    cycle: float | None = None  # in samples, if the sticking makes the loop cycle


def examine(loop: LoopHistory) -> StictionVerdict:
    """Return the verdict, with what it rests on. The size is in % of travel, if that is known."""
    if "command" not in loop or not any(role in loop for role in ("position", "flow", "pv")):
        return StictionVerdict("unknown", "it takes a command, and a position, flow or pv")
    count = max(round(len(loop.time) / max(PIECE, loop.samples_in(DAY))), 1)
    edges = np.linspace(0, len(loop.time), count + 1).astype(int).tolist()
    verdicts = [_Piece(loop, start, stop).verdict() for start, stop in pairwise(edges)]
    yes, no = ([one for one in verdicts if one.stiction == word] for word in ("yes", "no"))
    weight = sum(1 + (one.points >= PLAIN) for one in yes)
    often = weight > SOME_PIECES * (len(yes) + len(no) + (count > 1))
    if often or verdicts[-1].points >= PLAIN:  # or it has plainly just begun
        return sorted(yes, key=lambda verdict: verdict.size or 0)[len(yes) // 2]
    return (no or [one for one in verdicts if one.stiction != "yes"])[-1]


class _Piece:
    def __init__(self, loop: LoopHistory, start: int, stop: int) -> None:
        self._loop, self._rows = loop, slice(start, stop)

    def __getitem__(self, role: str) -> Array:
        return np.where(self._loop.regulating[self._rows], self._loop[role][self._rows], np.nan)

    def verdict(self) -> StictionVerdict:
        command, loop = self["command"], self._loop
        if np.isfinite(command).sum() < 10 * FEWEST_SAMPLES or not step_of(command):
            return StictionVerdict("unknown", "the command hardly moves in automatic")
        usual = float(np.nanmedian(command))
        friction = min(FRICTION, NEAR_END * max(min(usual, 100 - usual), 1)) * loop.scaled
        position = self["position"]
        if (
            still := stands_still(
                command, position, loop.period, friction, loop.steps.get("position", 0.0)
            )
        ) is not None:
            if not still:
                return StictionVerdict("no", "the position follows the command")
            strokes = main_strokes(command, friction / 2)
            band = fit_stem(command, position, strokes).band if len(strokes) else 0
            return self._yes("the position stands still while the command moves", strokes, band)
        roles = [role for role in ("flow", "pv") if role in loop]
        if len(roles) == 2 and np.array_equal(self["pv"], self["flow"], equal_nan=True):
            roles = ["pv"]
        verdicts = [self._by_process(role, friction) for role in roles]
        verdicts.append(
            StictionVerdict("unknown", "the position is dead, or only repeats the command")
        )
        return min(verdicts, key=lambda one: ("yes", "no", "unknown").index(one.stiction))

    def _by_process(self, role: str, friction: float) -> StictionVerdict:
        pv = self[role]
        if not step_of(pv):
            return StictionVerdict("unknown", f"the {role} is frozen")
        # A live reading has noise, unless a meter has cut it off at no flow.
        frozen = lasting((np.diff(pv, prepend=np.nan) == 0) & (pv != 0), len(pv) // 4)
        command = np.where(np.isfinite(pv) & ~frozen, self["command"], np.nan)
        if not step_of(command):
            return StictionVerdict("unknown", f"the {role} is frozen")
        ramps = strokes_of(command, max(friction / 2, 6 * noise_of(command)))
        main = main_strokes(command, friction / 2)
        slow = ramps.length >= FEWEST_A_CYCLE / 2
        if ramps.length[slow].sum() <= ramps.length[~slow].sum() or not len(main):
            return StictionVerdict(
                "unknown", "the command moves too little, or too fast for the sampling"
            )

        aimed = role == self._loop.controlled and "setpoint" in self._loop
        error = pv - self["setpoint"] if aimed else implied_error(command, pv, ramps)
        # A slow loop lags a great swing or a daily one by an offset too, but not by a fixed one.
        great = (abs(ramps.travel) > WIDE) & self._loop.scaled
        great |= ramps.length > self._loop.samples_in(LONG)
        stalls = stalled(pv, error, ramps, np.where(great, STILL / 8, STILL))
        stalls &= abs(ramps.travel) > friction
        share = _share_of_travel(ramps, stalls)
        # No error can be implied from a flow that is not held, or between an instrument's steps.
        if not aimed and (role != self._loop.controlled or step_of(pv) > np.nanstd(pv)):
            share = 0.0
        cycles, stroke = len(main) >= FEWEST_STROKES, np.median(abs(main.travel))
        if share >= OFTEN_STALLED:
            band = float(np.median(abs(ramps.travel[stalls])))
            if friction:
                tried = max(len(main), int(np.sum(abs(ramps.travel) > friction)))
            else:  # with no scale to tell friction by, strokes far under the band are ripple
                tried = len(main) if band <= 4 * stroke else 0
            recurs = stalls.sum() >= max(FEWEST_STROKES, tried / 2)
            # A load that ramps stalls a sound loop now and then, and an implied error is only an
            # estimate. So either decides only where there are too few strokes for other tests.
            if (aimed and recurs) or tried < FEWEST_STROKES:
                evidence = f"the {role} stands still while the command ramps"
                shown = main if cycles and tried else ramps
                return self._yes(evidence, shown, band, DIRECT if recurs else ENOUGH)
        if cycles and stroke > friction:
            missed, moved = (np.median(np.ptp(main.shape(one), axis=1)) for one in (error, pv))
            if aimed and missed < STILL * moved:  # as the inner loop of a cascade does
                return StictionVerdict("no", f"the {role} follows its setpoint closely")
            votes = vote(self._loop, role, command, pv, main, share if aimed else share / 2)
            signs = sorted(votes.points, key=lambda sign: -round(votes.points[sign]))
            if votes.total >= ENOUGH and not 0 < votes.band < 0.75 * friction:
                return self._yes("{}, {} and {}".format(*signs), main, votes.band, votes.total)
            if signs and votes.points[signs[-1]] < -1:
                return StictionVerdict("no", signs[-1])
        return StictionVerdict(
            "no", f"the {role} shows no sticking and jumping as the command moves"
        )

    def _yes(
        self, evidence: str, strokes: Strokes, band: float, points: float = DIRECT
    ) -> StictionVerdict:
        start, stop = self._rows.start, self._rows.stop
        if len(strokes):
            band = band or float(np.median(abs(strokes.travel)))
            shown = strokes.edges[max(len(strokes) // 2 - 6, 0) :][:12]
            start, stop = start + int(shown[0, 0]), start + int(shown[-1, -1]) + 1
        size = band if self._loop.scaled and band else None
        cycle = strokes.period if len(strokes) >= FEWEST_STROKES else None
        return StictionVerdict("yes", evidence, size, (start, stop), points, cycle)


def _share_of_travel(strokes: Strokes, chosen: Array) -> float:
    travel = abs(strokes.travel)
    if len(travel) > 10:  # one great upset must not outweigh the rest
        travel = np.minimum(travel, np.quantile(travel, 0.9))
    return float(travel[chosen].sum() / travel.sum())
