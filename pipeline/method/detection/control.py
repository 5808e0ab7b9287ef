"""Statistics of the command: its stays at a stop, its sweeps, its cycles and its strokes."""

from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.compiled import Array, Record, fields, inlined
from pipeline.method.detection import cycle
from pipeline.method.relations.policy import CYCLE, JUMP, STALL, STICK_SLIP, STROKE, SWEEP

PLAIN = 1.5  # bounds: what a statistic reads that is simply true or false
TO_ANSWER = 20 * MINUTE  # at the second stop; longer than the dead time of any usual loop
IN_CONTROL = HOUR  # at rest, after which the valve has proved itself
LONGEST_SWEEP = 8 * HOUR  # off the stops, which proves the valve of a loop that never rests
PROOF_OF_REPAIR = 3  # times as long, once it has been found stuck
# In percent of travel.
SHAKE = 3.0  # by which noise moves a command that is at its stop
AT_REST = 5.0
SWEPT_BACK = 50.0

STATE = fields(
    stop=int,  # at which the command is: -1, 1, or 0 for neither
    stalled=int,  # for so long
    lost_at=int,  # the stop at which it last lost control, until it has regained it
    away=float,  # how far it has come back from there
    resting_at=float,
    **dict.fromkeys(("rested", "longest_rest", "free"), int),  # free: the time since any stop
    stuck=bool,
    **dict.fromkeys(("pv", "lowest", "highest", "rose", "fell"), float),  # since it left that stop
    cycle=cycle.STATE,
    way=int,  # that an on/off valve was last sent
    strokes=(float, (2, 2)),  # the seconds that the last two took, each way
    travelling=int,
    arrived=bool,
)


@inlined
def restart(state: Record) -> None:
    """After a stop or a spell in manual, the command's past says nothing."""
    state["stop"] = state["stalled"] = state["way"] = state["cycle"]["way"] = 0
    state["lost_at"] = state["lost_at"] if state["stuck"] else 0


@inlined
def follow_stops(
    setting: Record, state: Record, command: float, measured: float, error: float, step: int
) -> None:
    """`error` is the pv less its setpoint."""
    low, high = setting["stops"][0], setting["stops"][1]
    margin = SHAKE / setting["percent"]
    stop = -1 if command <= low + margin * (state["stop"] < 0) else 0
    stop = 1 if command >= high - margin * (state["stop"] > 0) else stop
    state["stalled"] = state["stalled"] + step if stop == state["stop"] != 0 else 0
    state["stop"] = stop

    # Only a valve that answers lets its command come to rest between the stops.
    if stop or abs(command - state["resting_at"]) * setting["percent"] > AT_REST:
        state["resting_at"], state["rested"] = command, 0
    state["rested"] += step
    state["free"] = 0 if stop else state["free"] + step
    state["longest_rest"] = max(state["longest_rest"], state["rested"])
    proof = PROOF_OF_REPAIR if state["stuck"] else 1
    if state["rested"] > IN_CONTROL * proof or state["free"] > LONGEST_SWEEP * proof:
        state["lost_at"], state["stuck"] = 0, False

    state["pv"] += (measured - state["pv"]) / 4
    away = (high - command if state["lost_at"] > 0 else command - low) * setting["percent"]
    lost = state["stalled"] > setting["bounds"][STALL] * SECOND
    swept = stop == -state["lost_at"] or (
        state["away"] > SWEPT_BACK and state["longest_rest"] < IN_CONTROL / 2
    )
    waiting = lost and state["lost_at"] and swept
    if waiting and state["stalled"] > TO_ANSWER:
        # However the load has moved, so much travel must have turned the pv towards its setpoint.
        state["stuck"] |= (state["rose"] if error < 0 else state["fell"]) < setting["answer"]
        waiting = False
    if lost and not waiting:
        state["lost_at"], state["away"], state["longest_rest"] = stop, 0.0, 0
        state["lowest"] = state["highest"] = state["pv"]
        state["rose"] = state["fell"] = 0.0
    elif state["lost_at"] and not stop and away > state["away"]:
        state["away"] = away
    state["lowest"] = min(state["lowest"], state["pv"])
    state["highest"] = max(state["highest"], state["pv"])
    state["rose"] = max(state["rose"], state["pv"] - state["lowest"])
    state["fell"] = max(state["fell"], state["highest"] - state["pv"])


@inlined
def follow_strokes(setting: Record, state: Record, command: float, error: float, step: int) -> None:
    """Time an on/off valve from each change of its command until it arrives."""
    way = 1 if command > (setting["stops"][0] + setting["stops"][1]) / 2 else -1
    if way != state["way"]:
        if state["way"] and not state["arrived"] and _is_slow(setting, state):
            state["strokes"][(state["way"] + 1) // 2, :] = state["travelling"] / SECOND
        # A stroke whose start was not seen cannot be timed.
        state["arrived"], state["way"], state["travelling"] = state["way"] == 0, way, 0
    if state["arrived"]:
        return
    if abs(error) > setting["bounds"][JUMP]:
        state["travelling"] += step
        return
    strokes = state["strokes"][(way + 1) // 2]
    strokes[0], strokes[1], state["arrived"] = state["travelling"] / SECOND, strokes[0], True


@inlined
def _is_slow(setting: Record, state: Record) -> bool:
    return bool(state["travelling"] > setting["bounds"][STROKE] * SECOND)


@inlined
def measure(setting: Record, state: Record, values: Array) -> None:
    values[STALL] = min(state["stalled"] / SECOND, PLAIN * setting["bounds"][STALL])
    values[SWEEP] = PLAIN * state["stuck"]
    values[CYCLE] = state["cycle"]["turns"]
    values[STICK_SLIP] = values[CYCLE] * cycle.is_stick_slip(state["cycle"])
    strokes = state["strokes"]  # one slow stroke may be a late reading
    values[STROKE] = max(min(strokes[0, 0], strokes[0, 1]), min(strokes[1, 0], strokes[1, 1]))


@inlined
def extent(state: Record, values: Array, statistic: int) -> float:
    """Give a statistic in the terms of its message: seconds, or percent of travel."""
    if statistic == STALL:
        return float(state["stalled"] / SECOND)
    return float(values[STROKE] if statistic == STROKE else state["cycle"]["swing"])
