"""Each test's statistic, written slowly and plainly from its equation, on whole arrays."""

from itertools import pairwise

import numpy as np
import pandas as pd
import scipy

from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.method.loop import LoopHistory
from pipeline.method.stiction.verdict import PLAIN, examine


def runs(values):
    """Give the slice of each run of equal values."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return [slice(*edge) for edge in pairwise(edges)]


def in_a_row(mask):
    return np.concatenate([np.cumsum(mask[run]) for run in runs(mask)])


def first(mask):
    """Give the place of the first true value, or the length if there is none."""
    return int(np.argmax(np.append(mask, True)))


def jump(r, below, above):
    beyond = np.where(r > above, r - above, np.where(r < -below, r + below, 0.0))
    fours = np.lib.stride_tricks.sliding_window_view(np.r_[0, 0, 0, beyond], 4)
    side = (fours > 0).all(axis=1) * 1 - (fours < 0).all(axis=1)
    return side * np.abs(fours).min(axis=1)


def offset(r, below, above, transient, tolerated, **_):
    doubt = above + tolerated[1] if r.mean() > 0 else below + tolerated[0]
    return max(abs(r.mean()) - np.mean(doubt + transient), 0.0)


def swing(r, x, below, above, transient, **_):
    least = min(np.std(r - b * x) for b in np.linspace(-0.35, 0.35, 1401))
    moving = min(transient.mean(), np.abs(np.diff(x, prepend=x[0])).mean())
    return max(least - 0.3 * (moving + min(below.mean(), above.mean())), 0.0)


def roughness(r, x, below, above, **_):
    rough, pace = (np.abs(np.diff(one, prepend=one[0])).mean() for one in (r, x))
    return max(rough - 0.35 * pace - 0.3 * min(below.mean(), above.mean()), 0.0)


def stops(command):
    """A command is at a stop from within 1% of it, until it is 3% further away than that."""

    def at(distance):
        known = pd.Series(np.select([distance <= 1, distance > 4], [1, 0], np.nan))
        return known.ffill().fillna(0).to_numpy(int)

    return at(100 - command) - at(command)


def stall(command, astray, step):
    """Time on the setpoint is taken off the time away from it."""
    stop, seconds = stops(command), np.zeros(len(command))
    for stay in (run for run in runs(stop) if stop[run.start]):
        balance = np.r_[0, np.cumsum(np.where(astray[stay][1:], step, -step))]
        seconds[stay] = (balance - np.minimum.accumulate(balance)) / SECOND
    return seconds


def rests(command, stop):
    """Count the samples for which the command has been within 5% of one place, off its stops."""
    counts, start = np.zeros(len(command), int), 0
    while start < len(command):
        left = (np.abs(command - command[start]) > 5) | (stop != 0)
        length = 1 + first(left[start + 1 :])
        counts[start : start + length] = 1 + np.arange(length)
        start += length
    return counts


def no_answer(command, pv, error, answer, longest_stall, step):
    """Set each stall beside the one before. The error is taken to keep its sign within a stall."""
    stop, stalled = stops(command), stall(command, error != 0, step) * SECOND
    rested, free = rests(command, stop) * step, in_a_row(stop == 0) * step
    proof = np.maximum(rested / HOUR, free / (8 * HOUR))
    gain = min(step / MINUTE, 1.0)
    pv = scipy.signal.lfilter([gain], [1, gain - 1], pv)

    stuck, before, side = np.zeros(len(command), bool), None, 0
    for stay in (run for run in runs(stop) if stalled[run].max() > longest_stall):
        between, at = slice(before, stay.start), stay.start
        afresh = before is None or (proof > np.where(stuck, 3, 1))[between].any()
        if afresh:
            swept = False
        elif stop[at] == stop[before]:
            away = np.abs(command[between] - 100 * (stop[at] > 0))[stop[between] == 0]
            swept = away.max(initial=0) > 50 and rested[between].max() < HOUR / 2
        else:
            swept = error[at] * side < 0
        if swept:
            now = at + first(stalled[stay] > max(longest_stall, 20 * MINUTE))
            if now == stay.stop:
                continue  # too short a stay for the pv to have answered
            towards = -np.sign(error[now]) * pv[before : now + 1]
            if (towards - np.minimum.accumulate(towards)).max() < answer:
                stuck[now : now + first(proof[now:] > 3)] = True
        if afresh or stop[at] != stop[before]:
            side = error[at]  # on which it first lost control at this stop
        before = stay.stop - 1
    return stuck


def legs(values, reversal):
    """List each leg's first sample, its furthest, and the one that shows it to have ended."""
    found, start, seen = [], 0, first(np.abs(values - values[0]) > reversal)
    while seen < len(values):
        along = np.sign(values[seen] - values[start]) * values[seen:]
        length = first(np.maximum.accumulate(along) - along > reversal)
        furthest = seen + int(np.argmax(along[:length]))
        found.append((start, furthest, seen + length))
        start, seen = furthest, seen + length
    return found


def cycling(command, error, usual_error, least_swing, tolerated, step):
    """Give at each sample the count of turns, the usual swing, and whether it has just turned."""
    counts, sizes = np.zeros((2, len(command)))
    turned, swings = np.zeros(len(command), bool), [0.0, 0.0]
    count = size = usual = done = counted = 0
    for start, furthest, seen in legs(command, least_swing):
        leg = slice(done, seen + 1)
        times = step * (1 + np.arange(len(command[leg])))
        overdue = (
            np.cumsum(times + step * (done - counted) > 4 * usual) * 2 * step / (usual or np.inf)
        )
        counts[leg], sizes[leg] = np.maximum(count - overdue, 0), size
        if seen == len(command):
            break
        count, swing = counts[seen], abs(command[furthest] - command[start])
        repeats = any(one / 1.5 < swing < one * 1.5 for one in swings[-2:])
        errs = np.abs(error[leg]).mean() > usual_error
        if swing <= tolerated or not (repeats or errs):
            count = max(count - 2, 0)
        elif repeats and errs and times[-1] <= 3 * HOUR:
            count, counted = min(count + 1, 40), seen + 1
            size = np.average([size, swing], weights=[count - 1, 1])
            usual = (usual or times[-1]) ** (1 - 1 / count) * times[-1] ** (1 / count)
        counts[seen], sizes[seen], turned[seen], done = count, size, True, seen + 1
        swings.append(swing)
    return counts, sizes, turned


def cycle(**given):
    return cycling(**given)[0]


def stick_slip(command, pv, setpoint, step, **settings):
    """For samples under a minute apart, which are taken to trace the cycle.

    A clip is 256 means of a power of two samples, with at least 9 turns; or else 36 turns.
    """
    counts, sizes, turned = cycling(command, pv - setpoint, step=step, **settings)
    sticks, tags = np.zeros(len(command)), {"command": command, "pv": pv, "setpoint": setpoint}
    for spell in (run for run in runs(counts > 0) if counts[run.start]):
        start, verdicts = spell.start, 0
        for last in range(spell.start, spell.stop):
            length, turns = last + 1 - start, turned[start : last + 1].sum()
            width = 1 << ((length - 1) // 256).bit_length()
            if turns >= 36 or (turns >= 9 and length == 256 * width):
                points = length // width
                clip = {
                    name: values[start:][: points * width].reshape(-1, width).mean(axis=1)
                    for name, values in (tags | {"mode": np.ones(len(pv))}).items()
                }
                period = step * width
                found = examine(LoopHistory("", period, np.arange(points) * period, clip))
                says_so = found.stiction == "yes" and 2.25 < sizes[last] < 20
                verdicts += (
                    (3 if found.points >= PLAIN else 1) if says_so else -(start > spell.start)
                )
                start, verdicts = last + 1, np.clip(verdicts, -3, 6)
            sticks[last] = verdicts
    return sticks


def arrival(way, short, step, **_):
    seconds = np.zeros(len(way))
    for stroke in runs(way):
        arrived = np.logical_or.accumulate(~short[stroke]) | (stroke.start == 0)
        seconds[stroke] = in_a_row(short[stroke]) * step / SECOND - 600 * arrived
    return np.maximum(seconds, 0)


def stroke_time(way, short, slow, step):
    """To be still short of its end when it is sent back is no late reading, and counts twice."""
    taken, seconds = {1: [0, 0], -1: [0, 0]}, np.zeros(len(way))
    for stroke in runs(way):
        own, arrives = taken[way[stroke.start]], stroke.start + first(~short[stroke])
        if stroke.start and arrives < stroke.stop:
            own.append((arrives - stroke.start) * step / SECOND)
            seconds[arrives:] = max(min(one[-2:]) for one in taken.values())
        away = in_a_row(short[stroke])[-1] * step / SECOND
        if away > slow + 600 * (arrives < stroke.stop or not stroke.start):
            own += [away, away]
            seconds[stroke.stop :] = max(min(one[-2:]) for one in taken.values())
    return seconds


def wear(bounds, weights):
    """A sum that is kept between 0 and 1 is the best, over the days on which it could have left 0,
    of the least that it can have come to since."""
    sums = np.r_[0, np.cumsum(weights * np.clip(2 * (bounds - 0.75), -1, 1))]
    return np.array(
        [
            max(
                min(sums[day] - sums[left], *(1 + sums[day] - sums[left : day + 1]))
                for left in range(day + 1)
            )
            for day in range(1, len(sums))
        ]
    )
