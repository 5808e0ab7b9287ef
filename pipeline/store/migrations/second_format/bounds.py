"""Converts a relation's bounds, from averages over so many samples to blocks of fixed duration."""

import math

from pipeline.store.migrations.plain import Plain

SECOND = 1_000_000
DURATIONS = {"20 s": 20 * SECOND, "5 min": 300 * SECOND, "60 min": 3600 * SECOND}
# The samples of a block that is as steady as each old average: twice its memory. Shortest first.
MEANS = {"fast mean": 32, "medium mean": 256, "slow mean": 2048}
SPREADS = {"fast spread": 64, "slow spread": 1024}
ROUGHNESS = {"roughness": 64}
FEWEST_FOR_A_MEAN, FEWEST_FOR_A_SWING = 4, 10  # samples in a block
POOLED = 50  # samples; a swing of fewer is averaged with those before it
DEVIATION = 1.25  # a standard deviation, in mean absolute ones
BURSTS = 2.0  # a burst adds more to a standard deviation than to a mean absolute one
INTERVAL = 365 * 86_400 * SECOND / 4  # between false alarms, at the default rate


def converted(bounds: Plain, period: int) -> Plain:
    old = bounds["tails"]
    tails = {name: old[name] for name in ("jump", "cycle") if name in old}
    for words, duration in DURATIONS.items():
        samples = duration // period
        if samples >= FEWEST_FOR_A_MEAN:
            tails[f"offset over {words}"] = _tail_for(samples, old, MEANS)
        if samples >= FEWEST_FOR_A_SWING:
            pooled = max(samples, POOLED)
            tails[f"swing over {words}"] = _tail_for(pooled, old, SPREADS, DEVIATION * BURSTS)
            tails[f"roughness over {words}"] = _tail_for(pooled, old, ROUGHNESS)
    kept = ("centre", "width", "usual_roughness", "wander", "cap", "follow", "span")
    return {name: bounds[name] for name in kept} | {
        "usual_swing": DEVIATION * bounds["usual_spread"],
        "tails": {name: tail for name, tail in tails.items() if tail},
    }


def slowest_bound(bounds: Plain) -> float | None:
    """Give what the history allowed the slowest old mean, if it was long enough for any."""
    tails = [bounds["tails"][name] for name in MEANS if name in bounds["tails"]]
    if not tails:
        return None
    tail, power = tails[-1], tails[-1]["power"]
    rarity, unseen = (max(math.log(INTERVAL / tail[one]), 0.0) for one in ("spacing", "span"))
    peak = math.pow(tail["level"] ** power + tail["excess"] * rarity, 1 / power)
    return float(peak + tail["drift"] * unseen)


def _tail_for(
    samples: int, tails: Plain, averages: dict[str, int], factor: float = 1.0
) -> Plain | None:
    """Take that of the longest average which is no steadier than the block, so as to err wide.

    If all are steadier, widen that of the shortest, as white noise would.
    """
    if not (learned := [name for name in averages if name in tails]):
        return None
    name = next((one for one in reversed(learned) if averages[one] <= samples), learned[0])
    tail: Plain = tails[name]
    factor *= math.sqrt(max(averages[name] / samples, 1.0))
    return tail | {
        "level": factor * tail["level"],
        "excess": factor ** tail["power"] * tail["excess"],
    }
