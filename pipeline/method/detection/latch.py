"""Raises and clears: says when a relation is broken, and whether the valve is to blame.

    SOUND ──past a bound──▶ STRAYING ◀──eases── GROSS
      ▲                      │    └──far past a bound──▶ │
      └────debt is paid──────┴─────◀── drops back ───────┘

One measure decides the clearing. Every moment near or past a bound adds to a debt of quiet time,
and the relation is sound again once that is paid. So wear that crept up for a day must be quiet
for a day, while a gross fault, whose end is as plain as its start, owes little.
"""

from pipeline.compiled import Record, fields, inlined

SOUND, STRAYING, GROSS = range(3)

RELEASE = 0.6  # the share of its bound under which a statistic counts as quiet
LOUD = 2.0  # the multiple of its bound that makes a fault gross
GROSS_DEBT = 1 / 24  # an hour for each day of it
RELAPSE = 2  # a fault that keeps coming back must next stay away for this many times as long

STATE = fields(
    phase=int,
    debt=float,
    calm=int,  # the last time at which every statistic was quiet
    mended=int,  # when it last became sound
    returns=int,  # in a row, after being sound only briefly; one may be another fault
    relapse=int,  # the debt of each bout, once there have been more
    accused=int,  # for how long a statistic that can blame the valve has been past its bound
    blamed=bool,
    statistic=int,  # that blamed it
    stuck_at=float,  # the measurement when the residual last jumped
    moved=bool,  # since
)


@inlined
def advance(
    setting: Record,
    state: Record,
    score: float,
    quick: float,
    dropped: bool,
    trust: float,
    time: int,
    step: int,
) -> bool:
    """Take one sample, and say whether a gross fault has just dropped back.

    `score` is the worst statistic as a share of its bound, and `quick` the worst of those that
    answer within a few samples. `trust`, from 0 to 1, is how much a quiet sample proves here.
    """
    if state["phase"] == GROSS and dropped:
        state["phase"] = STRAYING
        return True
    if score >= RELEASE:
        owed = step * GROSS_DEBT if state["phase"] == GROSS else step
        state["debt"] = min(state["debt"] + owed, setting["long_wait"])
    else:
        state["debt"] = max(state["debt"] - step * trust, 0.0)

    if state["phase"] == SOUND:
        if score < RELEASE:
            state["calm"] = time
        if score <= 1:
            return False
        away = time - state["mended"]
        state["returns"] = state["returns"] + 1 if away < setting["long_wait"] else 0
        state["relapse"] = RELAPSE * away if state["returns"] > 1 else 0
        state["debt"], state["phase"] = max(state["debt"], setting["short_wait"]), STRAYING
    if score > 1:
        state["debt"] = min(max(state["debt"], state["relapse"]), setting["long_wait"])
    if quick > LOUD:
        state["phase"] = GROSS
    elif quick < RELEASE:
        state["phase"] = STRAYING
    if state["debt"] == 0 and score < RELEASE and state["moved"]:
        state["phase"], state["calm"], state["mended"] = SOUND, time, time
        state["blamed"], state["accused"] = False, 0
    return False


@inlined
def withdraw(state: Record) -> None:
    """Forget a breach that has proved to be the feed's."""
    state["phase"], state["debt"], state["blamed"], state["accused"] = SOUND, 0.0, False, 0


@inlined
def follow_target(
    setting: Record, state: Record, measured: float, jump: float, bound: float
) -> None:
    """A command that sweeps past a stuck stem agrees with it for a while, and proves nothing."""
    if jump > bound and setting["must_move"]:
        state["stuck_at"], state["moved"] = measured, False
    elif state["phase"] == SOUND or abs(measured - state["stuck_at"]) > 0.25 * bound:
        state["moved"] = True


@inlined
def accuse(state: Record, statistic: int, patience: int, step: int) -> None:
    """`statistic` is past its bound and blames the valve after `patience`; -1 if none does."""
    state["accused"] = max(state["accused"] + (step if statistic >= 0 else -step), 0)
    if statistic >= 0 and state["accused"] >= patience and not state["blamed"]:
        state["blamed"], state["statistic"] = True, statistic
