"""Tracks a residual at several speeds: its jump, its means, its roughness and its spreads.

Their memories are counted in samples, since it is the number of samples that beats the noise.
"""

from pipeline.compiled import Array, Record, fields, inlined
from pipeline.method.relations.policy import (
    FAST_MEAN,
    FAST_SPREAD,
    JUMP,
    MEDIUM_MEAN,
    ROUGHNESS,
    SLOW_SPREAD,
)

# The jump is the least of its samples, so that no spike passes it.
MEMORY = (4, 16, 128, 1024, 32, 32, 512)
AVERAGES = len(MEMORY)
PERSISTENCE = MEMORY[JUMP]

FAR_OUT = 0.2  # doubt, as a share of the prediction, past which even its noise is unknown
SPREAD_DOUBT = 0.05  # the share of the doubt about a prediction that may show as spread
ACTIVITY_DOUBT = 0.35  # the share of unusual movement that a healthy valve may fail to follow
MOTION_DOUBT = 0.15  # the share of the worst error in a quick move that it shows on average
SLOWER_IN_ALARM = 10  # a tag that wanders is followed so, as its fault may prove to be a new level

STATE = fields(
    run=int,  # samples judged without a break
    count=int,  # samples since the averages were last emptied
    reference=float,  # how far a wandering tag has wandered
    anchor=float,  # the reference before a fault
    centre=float,  # averages of the residual, the prediction and its doubt
    expected=float,
    doubt=float,
    last_expected=float,
    lean=float,  # the part of the fast spread that is all to one side
    recent=(float, PERSISTENCE),  # residuals, and what they exceed their doubt by
    beyond=(float, PERSISTENCE),
    mean=(float, AVERAGES),
    below=(float, AVERAGES),  # the doubt that excuses each mean
    above=(float, AVERAGES),
)


@inlined
def follow(setting: Record, state: Record, offset: float, calm: bool, broken: bool) -> None:
    """Move the reference of a tag that has no level of its own."""
    left = offset - state["reference"]
    if not broken:
        state["reference"] += left / min(setting["follow"], state["count"] + 1)
        if calm:
            state["anchor"] = state["reference"]
    elif abs(offset - state["anchor"]) < 0.25 * abs(left) and abs(left) > setting["bounds"][JUMP]:
        state["reference"] = offset  # it is back where it was
    else:
        state["reference"] += left / (SLOWER_IN_ALARM * setting["follow"])


@inlined
def update(setting: Record, state: Record, row: Record, residual: float) -> None:
    """Take in one residual, which is already divided by the row's scale."""
    scale, cap = row["scale"], setting["cap"]
    state["run"], state["count"] = state["run"] + 1, state["count"] + 1
    transient = row["transient"] / scale
    below = (row["below"] + setting["tolerated"][0]) / scale + transient
    above = (row["above"] + setting["tolerated"][1]) / scale + transient
    recent, beyond = state["recent"], state["beyond"]
    least = most = residual
    for age in range(PERSISTENCE - 1, 0, -1):
        recent[age] = recent[age - 1] if state["run"] > 1 else 0.0
        beyond[age] = beyond[age - 1] if state["run"] > 1 else 0.0
        least, most = min(least, recent[age]), max(most, recent[age])
    recent[0], beyond[0] = residual, residual - min(max(residual, -below), above)
    if not setting["averages"]:
        return

    # Only what persists may pull an average by more than the cap.
    mean = state["mean"]
    calmed = min(max(residual, min(mean[FAST_MEAN] - cap, most)), max(mean[FAST_MEAN] + cap, least))
    for statistic in range(FAST_MEAN, ROUGHNESS):
        gain = 1 / MEMORY[statistic]
        mean[statistic] += gain * (calmed - mean[statistic])
        state["below"][statistic] += gain * (below - state["below"][statistic])
        state["above"][statistic] += gain * (above - state["above"][statistic])

    gain, doubt = 1 / min(MEMORY[MEDIUM_MEAN], state["count"]), min(row["below"], row["above"])
    state["centre"] += gain * (calmed - state["centre"])
    state["expected"] += gain * (row["expected"] - state["expected"])
    state["doubt"] += gain * (doubt - state["doubt"])
    step = abs(row["expected"] - state["last_expected"]) / scale - setting["usual_step"]
    state["last_expected"] = row["expected"]
    if state["run"] > 1 and doubt <= FAR_OUT * abs(row["expected"]):
        rough = min(abs(residual - recent[1]), cap) - setting["usual_roughness"]
        _average(state, ROUGHNESS, rough, min(ACTIVITY_DOUBT * max(step, 0.0), cap))

    # Coming back to the model is no evidence against it.
    spread = min(abs(residual - state["centre"]), abs(residual))
    if setting["two_sided"]:
        signed = min(spread, cap) * (1.0 if residual > state["centre"] else -1.0)
        state["lean"] += (signed - state["lean"]) / MEMORY[FAST_SPREAD]
    activity = abs(row["expected"] - state["expected"]) / scale - setting["usual_activity"]
    excused = ACTIVITY_DOUBT * max(activity, 0.0) + abs(doubt - state["doubt"]) / scale
    excused += MOTION_DOUBT * transient + SPREAD_DOUBT * max(row["below"], row["above"]) / scale
    # Stick-slip itself keeps the command moving, so the excuse must not outgrow the evidence.
    spread = min(max(spread - excused, -cap), cap) - setting["usual_spread"]
    _average(state, FAST_SPREAD, spread, 0.0)
    _average(state, SLOW_SPREAD, spread, 0.0)


@inlined
def _average(state: Record, statistic: int, value: float, excused: float) -> None:
    gain = 1 / MEMORY[statistic]
    state["mean"][statistic] += gain * (value - state["mean"][statistic])
    state["above"][statistic] += gain * (excused - state["above"][statistic])


@inlined
def measure(setting: Record, state: Record, values: Array) -> None:
    """Put into `values` how far each statistic lies past its doubt."""
    least = most = state["beyond"][0]
    for age in range(1, PERSISTENCE):
        least, most = min(least, state["beyond"][age]), max(most, state["beyond"][age])
    values[JUMP] = max(least, -most, 0.0)
    mean, below, above = state["mean"], state["below"], state["above"]
    for one in range(FAST_MEAN, ROUGHNESS):
        values[one] = max(mean[one] - above[one], -mean[one] - below[one], 0.0)
    for one in range(ROUGHNESS, AVERAGES):
        one_sided = abs(state["lean"]) if one == FAST_SPREAD else 0.0  # stick-slip errs both ways
        values[one] = max(mean[one] - above[one] - one_sided - setting["tolerated"][2], 0.0)


@inlined
def lately(state: Record) -> float:
    """The mean size of the last few residuals."""
    total = 0.0
    for age in range(PERSISTENCE):
        total += abs(state["recent"][age])
    return total / PERSISTENCE


@inlined
def forget(state: Record) -> None:
    """Empty the averages, which hold a fault that has plainly ended."""
    for statistic in range(FAST_MEAN, AVERAGES):
        if statistic != ROUGHNESS:
            state["mean"][statistic] = state["below"][statistic] = state["above"][statistic] = 0.0
    state["centre"], state["lean"] = state["recent"][0], 0.0
