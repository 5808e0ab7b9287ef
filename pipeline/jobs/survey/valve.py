"""Surveys one valve."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.clock import DAY, spoken
from pipeline.jobs.survey import service
from pipeline.jobs.survey.cycles import REGULAR, Cycle, find_cycle
from pipeline.jobs.survey.stuck import find_stuck
from pipeline.method.finding import NAMES, Finding, finding
from pipeline.method.loop import LoopHistory
from pipeline.method.ranks import median, quantiles
from pipeline.method.stem import FRICTION
from pipeline.method.stiction.verdict import StictionVerdict, examine
from pipeline.method.strokes import strokes_of

NOT_IN_USE = StictionVerdict("unknown", "it was never in use")
WIDE = 25.0  # % of travel: a cycle this wide runs into the stops


@dataclass(frozen=True)
class Figures:
    """Shares are of the time in use. What needs the command's scale is None without it."""

    in_use: float  # days
    automatic: float | None = None
    at_low: float | None = None
    at_high: float | None = None
    error: float | None = None  # the mean distance of the pv from its setpoint, in automatic
    travel: float | None = None  # % of travel a day
    reversals: float | None = None  # a day
    works_from: float | None = None  # the command is lower for 5% of the time
    works_at: float | None = None
    works_to: float | None = None


@dataclass(frozen=True)
class Surveyed:
    valve: str
    findings: list[Finding] = field(default_factory=list)  # worst first
    figures: Figures = Figures(0.0)
    cycle: Cycle | None = None
    stiction: StictionVerdict = NOT_IN_USE
    note: str = ""  # what could not be judged, and why
    read: tuple[int, int] | None = None  # the first and last sample

    def has(self, name: str) -> bool:
        return any(one.name == name for one in self.findings)


def survey_loop(loop: LoopHistory) -> Surveyed:
    read = int(loop.time[0]), int(loop.time[-1])
    if not loop.in_use.any():
        return Surveyed(loop.valve, note=_frozen(loop) or "It was never in use.", read=read)
    verdict = examine(loop)
    oversized = service.find_oversized(loop)
    sticks = verdict.stiction == "yes"
    cycle = find_cycle(loop, verdict.cycle)
    stuck = find_stuck(loop, cycles=cycle is not None and cycle.swing > WIDE)
    found = [service.find_saturated(loop, cycle.period if cycle else 0), service.find_manual(loop)]
    if stuck:  # which explains the flow while shut, the odd curve and the swings
        found, cycle, verdict = [*found, stuck], None, StictionVerdict("unknown", "it is stuck")
    else:
        found += [oversized, service.find_leak(loop), service.find_changed(loop)]
        if sticks and not _excused(loop, verdict):
            found.append(_stiction(loop, verdict, cycle))
        elif cycle and not sticks:
            found.append(oscillation(cycle))
    findings = sorted(filter(None, found), key=lambda one: NAMES.index(one.name))
    note = _frozen(loop) or (_note(loop, verdict) if not stuck else "")
    return Surveyed(loop.valve, findings, _figures(loop), cycle, verdict, note, read)


def oscillation(cycle: Cycle, cause: str = "") -> Finding:
    every = spoken(cycle.period) + ("" if cycle.traced else ", or faster than the samples show,")
    evidence = f"It cycles every {every} for {cycle.share:.0%} of the time"
    evidence += f", by {cycle.size:.3g} from trough to crest" if cycle.size else ""
    usual = "Its setpoint leads the cycle." if cycle.led else "Nothing shows the valve to stick."
    return finding("oscillation", f"{evidence}. {cause or usual}", cycle.span)


def _excused(loop: LoopHistory, verdict: StictionVerdict) -> bool:
    """Every valve has friction, which tells most near the seat. Wide open, a move does little."""
    if verdict.size is None:
        return False
    near_end = abs(median(loop.drive[loop.in_use]) - 50) > 50 - service.NEAR_SEAT
    return bool(verdict.size < FRICTION * (1 + near_end) or (near_end and not verdict.cycle))


def _stiction(loop: LoopHistory, verdict: StictionVerdict, cycle: Cycle | None) -> Finding:
    size = f"It sticks by about {verdict.size:.2g}% of travel" if verdict.size else "It sticks"
    unevenly = " unevenly, about" if cycle and cycle.regularity <= REGULAR else ""
    cycles = f", and cycles{unevenly} every {spoken(cycle.period)}" if cycle else ""
    evidence = f"{size}{cycles}: {verdict.evidence}."
    return finding("stiction", evidence, _span(loop, verdict.rows), verdict.size)


def _frozen(loop: LoopHistory) -> str:
    if loop.frozen.mean() < service.OFTEN and not loop.frozen[-1]:
        return ""
    return (
        f"Its tags were all frozen for {loop.frozen.mean():.0%} of the time, which is not judged."
    )


def _note(loop: LoopHistory, verdict: StictionVerdict) -> str:
    measured = (role for role in ("position", "flow", "pv") if role in loop)
    if frozen := [role for role in measured if np.nanmin(loop[role]) == np.nanmax(loop[role])]:
        return f"The {' and the '.join(frozen)} never changed."
    if not loop.reverse and service.works_near(loop, 100):
        return "It works near 100%: short of capacity or, if it is shut there, oversized."
    if verdict.stiction == "yes" and _excused(loop, verdict):
        return "It shows signs of sticking, but no more than a sound valve may at that opening."
    return f"Stiction is unknown: {verdict.evidence}." if verdict.stiction == "unknown" else ""


def _figures(loop: LoopHistory) -> Figures:
    used = loop.in_use
    days = float(used.sum() * loop.period / DAY)
    errors = abs(loop.error[used & loop.automatic & np.isfinite(loop.error)])
    automatic = float(loop.automatic[used].mean()) if "command" in loop or "mode" in loop else None
    error = float(errors.mean()) if len(errors) else None
    if not loop.scaled:
        return Figures(days, automatic, error=error)
    strokes = strokes_of(np.where(used, loop.drive, np.nan), FRICTION)
    reversals = np.count_nonzero(strokes.edges[1:, 0] == strokes.edges[:-1, -1])
    low, high = (float(stop[used].mean()) for stop in loop.stops)
    travel = float(abs(strokes.travel).sum())
    works = quantiles(loop.drive[used], [0.05, 0.5, 0.95]).tolist()
    return Figures(days, automatic, low, high, error, travel / days, int(reversals) / days, *works)


def _span(loop: LoopHistory, rows: tuple[int, int]) -> tuple[int, int]:
    return loop.time[rows[0]], loop.time[rows[1] - 1]
