"""What a valve's pressures contribute to its flow, by the sizing equations of IEC 60534-2-1.

Flow is a valve's coefficient times its head. Pressures may be in any one unit, which the fitted
coefficient absorbs along with the fluid's constants.
"""

import math

import numpy as np

from pipeline.compiled import Array, inlined, kernel


@inlined
def head_of(inlet: float, outlet: float, zero: float, choke: float, gas: bool) -> float:
    """Return √ΔP for a liquid, or Y·p1·√x for a gas or steam, with ΔP limited by choking.

    `inlet`, `outlet` and `zero` are in the gauges' unit. For a liquid, `zero` is the reading at
    which it flashes (FF·pv) and `choke` is FL². For a gas, `zero` is the reading of a vacuum and
    `choke` is Fγ·xT.

    The standard's first example is 360 m³/h of water, of relative density 0.966, from 680 to
    220 kPa absolute, with FF·pv = 66.2 kPa and FL = 0.9. It needs a Kv of 165:

    >>> round(360 / 0.1 * 0.966**0.5 / head_of(680, 220, 66.2, 0.9**2, False))
    165
    """
    driving = max(inlet - zero, 0.0)
    drop = max(min(inlet - outlet, choke * driving), 0.0)
    if not gas or drop == 0:
        return math.sqrt(drop)
    return (1 - drop / (3 * choke * driving)) * math.sqrt(drop * driving)


@kernel
def fill_heads(
    inlet: Array, outlet: Array, zero: Array, choke: float, gas: bool, heads: Array
) -> None:
    for row in range(len(heads)):
        known = np.isfinite(inlet[row] + outlet[row])
        heads[row] = head_of(inlet[row], outlet[row], zero[row], choke, gas) if known else np.nan
