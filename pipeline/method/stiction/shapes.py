"""Measures of the shape of a cycle."""

import numpy as np

from pipeline.compiled import Array
from pipeline.method.strokes import PARTS, Strokes, means_between

_TIME = (np.arange(16) + 0.5) / 16  # through half a cycle
_APEXES = np.linspace(0.25, 0.75, 7)


def _misfits(crests: Array) -> Array:
    """Return, for each crest, the matrix that leaves what it and a straight line cannot fit."""
    terms = np.stack(np.broadcast_arrays(1.0, _TIME, crests), axis=-1)
    return np.asarray(np.eye(len(_TIME)) - terms @ np.linalg.pinv(terms))


_TRIANGLES = _misfits(abs(_TIME - _APEXES[:, None]))
_SINES = _misfits(np.cos(np.pi * (_TIME - _APEXES[:, None])))


def sharpness(values: Array, strokes: Strokes) -> float:
    """Fit a triangle and a sine to each half cycle: 1 is a triangle and -1 a sine.

    A jumping stem makes a square wave, and the first integrator after it, in the controller or in
    a level, makes a triangle of that. After He and others (2007). Noise adds to both misfits, so
    their difference is taken where that paper takes their ratio.
    """
    joined = strokes.edges[1:, 0] == strokes.edges[:-1, -1]
    crests = strokes.travel[:-1][joined] > 0
    if crests.all() or not crests.any():
        return 0.0
    middles = strokes.edges[:, PARTS // 2]
    edges = np.linspace(middles[:-1], middles[1:], len(_TIME) + 1, axis=1)[joined]
    leads = _lead(means_between(values, edges)) / _lead(abs(_TIME[None] - 0.5))
    # A curved valve or process sharpens one end of a sine and blunts the other.
    return float(min(np.median(leads[crests]), np.median(leads[~crests])))


def _lead(halves: Array) -> Array:
    triangle, sine = (
        ((halves @ fits) ** 2).sum(axis=2).min(axis=0) for fits in (_TRIANGLES, _SINES)
    )
    size = np.var(halves - np.outer(halves[:, -1] - halves[:, 0], _TIME), axis=1)
    return np.asarray((sine - triangle) / np.where(size > 0, size, np.inf))


def oddness(command: Array, pv: Array, strokes: Strokes) -> float:
    """Say how odd the cross-correlation is: 1 if the pv is a quarter cycle off the command.

    A loop that rings by its tuning has the two in step, or half a cycle apart. After Horch (1999).
    """
    timed = strokes.evenly_timed()
    wave = np.exp(1j * np.pi * (np.arange(PARTS) + 0.5) / PARTS)
    phasors = []
    for shape in timed.shape(command), timed.shape(pv):
        phasors.append((shape[1:] - shape[:-1]) @ wave)  # a whole cycle, so that offsets cancel
    return float(abs(np.sin(np.angle(np.sum(np.sign(phasors[1] * phasors[0].conj()))))))


def unevenness(strokes: Strokes) -> float:
    """Say by what share the strokes differ in size.

    The plot of pv against command of a sticking valve is as wide as its band on every lap, where
    a disturbed or ringing loop swings now more and now less. After Choudhury and others (2006).
    """
    sizes = np.log(abs(strokes.travel))
    return float(np.median(abs(sizes - np.median(sizes))))


def irregularity(strokes: Strokes) -> float:
    """Say by what share each cycle's length differs from that of the one before."""
    middles = strokes.edges[:, PARTS // 2]
    cycles = np.log(middles[2:] - middles[:-2])
    return float(np.median(abs(cycles[2:] - cycles[:-2])))
