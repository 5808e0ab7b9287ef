"""Finds what shows in where and how a valve works: at a stop, in manual, near its seat, shut."""

import numpy as np

from pipeline.clock import DAY, HOUR, MINUTE, as_datetime, spoken
from pipeline.compiled import Array
from pipeline.method.condition.change import find_change
from pipeline.method.finding import WEARING, Finding, finding, written
from pipeline.method.loop import LoopHistory, lasting
from pipeline.method.ranks import median, quantile, quantiles
from pipeline.method.strokes import noise_of, spells

OFTEN = 0.25  # of the time in use: more than upsets and operators' rounds take
NORMALLY_SHUT = 0.9  # of the time in use
NEAR_SEAT = 20.0  # % of travel: valves are sized to work well above this
SETTLING = 5 * MINUTE  # for a line to drain and a meter's filter to follow
LEAK = 0.05  # of a high flow: more than a meter's zero is usually off
SHUT_FOR = 15 * MINUTE


def find_saturated(loop: LoopHistory, cycle: float) -> Finding | None:
    """A rest at a stop that is shorter than the loop's `cycle` is a part of that."""
    between = np.mean(loop.regulating[loop.in_use])
    if "setpoint" not in loop and between < 0.02 and all(stop.any() for stop in loop.stops):
        return None  # an on/off valve
    pv, rows, said = loop[loop.controlled], np.zeros(len(loop.time), bool), []
    for high, stop in enumerate(loop.stops):
        at = lasting(stop, loop.samples_in(cycle)) & loop.in_use & loop.automatic
        if high == loop.reverse and NORMALLY_SHUT < at.sum() / loop.in_use.sum() < 1 and between:
            continue  # as a relief valve is, which lifts now and then
        error = loop.error[at & np.isfinite(loop.error)]
        if len(error):
            # One of a split range rests at its stop while the other holds the setpoint.
            off = median(error)
            if abs(off) <= noise_of(pv) or np.mean(error * off > 0) < 0.8:
                continue
            side = "above" if off > 0 else "below"
            how = f", with the {loop.controlled} {abs(off):.3g} {side} its setpoint"
        elif at.any() and high != loop.reverse:  # with no setpoint, shut may be all that is asked
            how = ""
        else:
            continue
        rows |= at
        said.append((at.sum(), f"{median(loop.drive[at]):.0f}%", how))
    if (share := _share(loop, rows)) is None:
        return None
    _, stop_name, how = max(said)
    where = stop_name if len(said) == 1 or min(said)[0] < rows.sum() / 10 else "a stop"
    what = "command" if "command" in loop else "position"
    evidence = (
        f"The {what} stood at {where} for {share:.0f}% of the time{how * (where != 'a stop')}."
    )
    return finding("saturated", evidence, _longest(loop, rows), share)


def find_manual(loop: LoopHistory) -> Finding | None:
    rows = loop.in_use & ~loop.automatic
    if (share := _share(loop, rows)) is None:
        return None
    if "mode" in loop:
        evidence = f"It was out of automatic for {share:.0f}% of the time."
    elif (np.abs(np.diff(loop[loop.controlled]))[rows[1:]] > 0).any():
        evidence = (
            f"The command stood still, as in manual, for {share:.0f}% of the time, "
            f"while the {loop.controlled} moved."
        )
    else:
        return None  # nothing moved, so the readings may be what stood still
    return finding("manual", evidence, _longest(loop, rows), share)


def works_near(loop: LoopHistory, end: float) -> tuple[float, float] | None:
    """Return how far from this end the valve works, usually and at most, if that is near it."""
    working = loop.regulating
    if not loop.scaled or working.sum() < max(0.5 * loop.in_use.sum(), 1):
        return None
    usual, most = quantiles(abs(end - loop.drive[working]), [0.5, 0.9])
    return (usual, most) if usual < NEAR_SEAT and most < 1.75 * NEAR_SEAT else None


def find_oversized(loop: LoopHistory) -> Finding | None:
    if not (near := works_near(loop, 100 * loop.reverse)):
        return None
    usual, most = near
    evidence = (
        f"It works {usual:.0f}% open, and under {np.ceil(most):.0f}% for nine tenths of the time."
    )
    return finding("oversized", evidence, (loop.time[0], loop.time[-1]))


def find_leak(loop: LoopHistory) -> Finding | None:
    if "flow" not in loop or not loop.scaled:
        return None
    # A position transmitter may be a little off, but one that is not near the seat is believed.
    shut = loop.shut & ~(abs(loop["position"] - 100 * loop.reverse) > 2)
    settle = loop.samples_in(SETTLING)
    settled = lasting(shut, 2 * settle + 1)
    settled &= np.convolve(settled, np.ones(settle + 1))[: len(shut)] > settle
    settled &= np.isfinite(loop["flow"]) & ~(loop["running"] == 0)
    if settled.sum() < max(loop.samples_in(SHUT_FOR), 3):
        return None
    flow = median(loop["flow"][settled])
    if flow <= max(LEAK * loop.high_flow, 3 * noise_of(loop["flow"])):
        return None
    opened = loop["flow"][loop.in_use & ~loop.shut & np.isfinite(loop["flow"])]
    if not len(opened) or flow >= quantile(opened, 0.9):
        return None  # the meter is dead, or this may be the end at which the valve is open
    share = 100 * flow / loop.high_flow
    evidence = (
        f"Shut for {spoken(settled.sum() * loop.period)}, it passed {flow:.3g}, "
        f"which is {share:.0f}% of its high flow."
    )
    return finding("leak", evidence, _longest(loop, settled), share)


def find_changed(loop: LoopHistory) -> Finding | None:
    flow = loop.during(loop.in_use & ~loop.shut, "flow")
    if measured := "inlet_pressure" in loop and "outlet_pressure" in loop:
        drop = loop["inlet_pressure"] - loop["outlet_pressure"]
        flow = flow / np.sqrt(np.where(drop > 0, drop, np.nan))
    if "flow" not in loop or not (change := find_change(loop.time, loop.stem, flow)):
        return None
    size = f"{abs(change.size):.0%} {'more' if change.size > 0 else 'less'} at the same opening"
    size += " and pressure drop." if measured else ", unless the pressure across it changed."
    if change.sudden:
        evidence = f"Since {written(change.time)} it passes {size}"
        span = change.time - 12 * HOUR, change.time + 12 * HOUR
        return finding("changed", evidence, span, 100 * change.size)
    start, end = max(change.time, int(loop.time[0])), int(loop.time[-1])
    evidence = f"It has changed slowly since {as_datetime(start):%Y-%m-%d}, and now passes {size}"
    return Finding("changed", evidence, WEARING, 100 * change.size, start, end, onset=start)


def _share(loop: LoopHistory, rows: Array) -> float | None:
    """Return the percentage of the time in use, if it is much, or includes most of the last day."""
    used = np.flatnonzero(loop.in_use)
    share, day = rows.sum() / max(len(used), 1), loop.samples_in(DAY)
    lately = len(used) > day and rows[used[-day:]].mean() > 0.9
    return float(100 * share) if share >= OFTEN or lately else None


def _longest(loop: LoopHistory, rows: Array) -> tuple[int, int]:
    """Return the longest spell, with a little of what led to it."""
    start, stop = max(spells(rows).tolist(), key=lambda spell: spell[1] - spell[0])
    lead = min((stop - start) // 5, loop.samples_in(2 * HOUR))
    return loop.time[max(start - lead, 0)], loop.time[stop - 1]
