"""Finds a cycle by its autocorrelation (Thornhill and others, 2003), window by window.

Windows of about a dozen cycles let it come and go, and let its period drift.
"""

from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.compiled import Array
from pipeline.method.loop import LoopHistory
from pipeline.method.rhythm import SLOWEST
from pipeline.method.strokes import PARTS, noise_of, smoothed, strokes_of

WINDOW = 128  # samples, or means of 2, 4, 8... of them for slower cycles
SHORTEST, LONGEST = 7, 18  # periods that one size of window looks for, in its own samples
FEWEST_CYCLES = 4
REGULAR = 0.5  # the correlation with the cycle before
OFTEN = 0.25  # of the time in automatic
LEAST_SWING = 1.0  # % of travel: the friction of a sound valve makes a loop hunt by less
LEAST_PV_SWING = 0.04  # of the pv, for a cycle that is too fast for the controller to answer


@dataclass(frozen=True)
class Cycle:
    period: float  # µs
    size: float  # of the pv or flow, from trough to crest
    swing: float  # of the command
    regularity: float  # 1 if each cycle repeats the last
    share: float  # of the time in automatic
    span: tuple[int, int]  # where to see it
    traced: bool  # False if it is so fast that the samples may misstate its period
    led: bool  # the setpoint cycles too, so another controller hands the cycle down
    beats: Array = field(repr=False, compare=False)  # the times at which it passes upwards


def find_cycle(loop: LoopHistory, expected: float | None = None) -> Cycle | None:
    """Return the loop's cycle, if it has one that matters.

    Where a period (in samples) is `expected` for other reasons, it need not be regular.
    """
    used = loop.in_use & loop.automatic
    cascaded = np.mean(abs(np.diff(loop["setpoint"])) > 0) > 0.05
    signal = loop[loop.controlled] if cascaded or "setpoint" not in loop else loop.error
    signal = np.where(used, signal if loop.controlled in loop else loop.drive, np.nan)
    windows = _windows(signal, SLOWEST / loop.period)
    regular = windows[windows["regularity"] > REGULAR]
    if expected:
        regular = regular[abs(np.log(regular["period"] / expected)) < np.log(2)]
    regular = _commonest(regular)
    cycling = np.zeros(len(signal), bool)
    for start, stop in regular[["start", "stop"]].tolist():
        cycling[start:stop] = True
    share = float(np.sum(cycling & used) / (used.sum() or 1))
    if share >= OFTEN:
        period, regularity = (float(np.median(regular[name])) for name in ("period", "regularity"))
        first = int(regular["start"][len(regular) // 2])
    elif expected:
        near = windows["regularity"][abs(np.log(windows["period"] / expected)) < np.log(2)]
        period, regularity = expected, float(np.median(near)) if len(near) else 0.0
        cycling, share, first = used, 1.0, int(np.argmax(used))
    else:
        return None

    def size_of(values: Array) -> float:
        wave = _wave(np.where(cycling & used, values, np.nan), period)
        return float(np.ptp(np.nanquantile(wave, [0.05, 0.95]))) if np.isfinite(wave).any() else 0.0

    pv = loop[loop.controlled]
    size, swing = size_of(pv), size_of(loop.drive)
    felt = size > 0 and size > max(LEAST_PV_SWING * np.nanmedian(abs(pv)), 4 * noise_of(pv))
    if loop.scaled and swing < LEAST_SWING and not felt and not expected:
        return None
    wave = _wave(np.where(cycling, signal, np.nan), period)
    strokes = strokes_of(wave, size_of(signal) / 3)
    beats = np.interp(
        strokes.edges[strokes.travel > 0, PARTS // 2], np.arange(len(wave)), loop.time
    )
    span = int(loop.time[first]), int(loop.time[min(first + round(6 * period), len(signal) - 1)])
    led = bool(cascaded) and size_of(loop["setpoint"]) > 0.7 * size
    return Cycle(period * loop.period, size, swing, regularity, share, span, period > 4, led, beats)


def _wave(values: Array, period: float) -> Array:
    """Keep what swings at about this period."""
    return smoothed(values, int(period / 8) | 1) - smoothed(values, int(2 * period) | 1)


_WINDOW = np.dtype([("start", int), ("stop", int), ("period", float), ("regularity", float)])


def _windows(signal: Array, slowest: float) -> Array:
    """Return the likeliest period of each window of each size, and how regular it is."""
    found, width = [np.empty(0, _WINDOW)], 1
    while len(signal) >= FEWEST_CYCLES * SHORTEST and width * SHORTEST < slowest:
        length = min(WINDOW, len(signal))
        starts = np.linspace(0, len(signal) - length, -(-len(signal) // length)).astype(int)
        cut = sliding_window_view(signal, length)[starts]
        whole = np.isfinite(cut).mean(axis=1) > 0.9
        if whole.any():
            period, regularity = _first_echo(cut[whole], 2 if width == 1 else SHORTEST)
            spans = starts[whole] * width, (starts[whole] + length) * width
            found.append(np.rec.fromarrays([*spans, period * width, regularity], dtype=_WINDOW))
        signal, width = (signal[:-1:2] + signal[1::2]) / 2, 2 * width
    windows = np.concatenate(found)
    return np.asarray(windows[windows["period"] <= slowest])


def _first_echo(windows: Array, shortest: int) -> tuple[Array, Array]:
    """Return the lag at which each window first resembles itself again, and how closely."""
    length, each = windows.shape[1], np.arange(len(windows))
    windows = np.nan_to_num(windows - np.nanmean(windows, axis=1, keepdims=True))
    drift = np.linalg.qr(np.vander(np.linspace(-1, 1, length), 2 + length // 32))[0]
    windows = windows - windows @ drift @ drift.T
    reach = 4 * np.quantile(abs(windows), 0.75, axis=1, keepdims=True)  # of anything but a spike
    power = abs(scipy.fft.rfft(np.clip(windows, -reach, reach), length + LONGEST + 14)) ** 2
    lags = np.arange(min(LONGEST, length // FEWEST_CYCLES) + 2)
    echoes = scipy.fft.irfft(power, length + LONGEST + 14)[:, lags] / (length - lags)
    echoes /= np.where(echoes[:, :1] > 0, echoes[:, :1], np.inf)
    troughs = np.minimum.accumulate(echoes, axis=1)
    before, at, after = echoes[:, :-2], echoes[:, 1:-1], echoes[:, 2:]
    crests = (at > before) & (at >= after) & (at > 0) & (troughs[:, 1:-1] < 0)
    first = np.argmax(crests, axis=1)
    before, at, after = before[each, first], at[each, first], after[each, first]
    shift = (after - before) / np.maximum(2 * (2 * at - before - after), 1e-12)
    seen = crests.any(axis=1) & (first + 1 >= shortest)
    # Slow drift also echoes, but has no trough.
    regularity = np.minimum(at, (at - troughs[each, first + 1]) / 2).clip(0, 1)
    return first + 1 + shift.clip(-0.5, 0.5), regularity * seen


def _commonest(windows: Array) -> Array:
    """Keep the windows within an octave of the period that covers the most time."""
    if not len(windows):
        return windows
    weights = (windows["stop"] - windows["start"]) * windows["regularity"]
    octaves = np.log2(windows["period"])
    tried = np.arange(octaves.min(), octaves.max() + 0.25, 0.25)
    near = abs(octaves - tried[:, None])
    best = np.argmax(np.clip(1 - near, 0, 1) @ weights)
    return np.asarray(np.sort(windows[near[best] < 1], order="start"))
