"""Decides whether a sample can be judged at all: is the loop in use, and are the tags alive?"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from pipeline.clock import DAY, FOREVER, MINUTE
from pipeline.compiled import Array, Rows, Small, Struct, inlined, kernel, offsets, unsigned
from pipeline.method.signals import in_use, liveness, troubles, units
from pipeline.method.signals.grid import SILENT, Samples, step_to
from pipeline.method.signals.in_use import DOWN, IN_USE, MANUAL, reading
from pipeline.method.signals.layout import ABSENT, AT_STOP, NEAR_STOP, STEPPED, Layout
from pipeline.status import HEALTHY, OFF, WARMING_UP

WARM_UP = 10 * MINUTE  # the longest that a flow needs to settle after a stop
LONGEST_REST = 7 * DAY  # for which a valve that never shut in its history may be shut and all flat
_ZERO_WHEN_SHUT = ("command", "position", "flow")


class Valve(Struct):
    first_tag: int
    tags: int
    period: int
    warm_up: int
    longest_rest: int
    never_zero: bool  # it has a tag, such as a pressure, that a shut valve does not bring to 0
    only_pv: bool  # that is its pv alone, which does fall to 0 once an operator has shut the loop


class State(Struct):
    time: int
    step: int
    warming: int
    still: int  # since when every tag is
    opened: float


class Screened(Struct):
    status: Small  # OFF, WARMING_UP, or HEALTHY where nothing stands in the way
    use: Small
    trouble: Small  # of the first tag that has one
    working: bool  # in use, with its valve between the stops
    announced: bool  # a `running` tag says that it is down
    detail: Annotated[int, np.int32]  # the tag's conversion, or by what seconds it is late
    slot: Annotated[int, np.int32]
    since: int  # from when a clock that is off explains any breach
    shifted: int  # a bit for each relation that rests on a tag with such a clock


class _Arrays(NamedTuple):
    valves: Rows[Valve]
    uses: Rows[in_use.Valve]
    lives: Rows[liveness.Habits]
    unit_tags: Rows[units.Habits]
    valve_state: Rows[State]
    use_state: Rows[in_use.State]
    life_state: Rows[liveness.State]
    unit_state: Rows[units.State]


class Screen:
    def __init__(self, layouts: Sequence[Layout]) -> None:
        first_tag = offsets(len(layout.tags) for layout in layouts)
        self.arrays = _Arrays(
            Valve.rows(map(_valve, layouts, first_tag)),
            in_use.settings(layouts),
            liveness.settings(layouts),
            units.settings(layouts),
            State.zeros(len(layouts)),
            in_use.State.zeros(len(layouts)),
            liveness.State.zeros(first_tag[-1]),
            units.State.zeros(first_tag[-1]),
        )

    def screen(self, samples: Samples) -> tuple[Samples, Rows[Screened]]:
        """Give the samples with NaN for what is no measurement, and a record for each."""
        kept = samples._replace(values=samples.values.copy())
        out = Screened.zeros(len(samples.time))
        _screen(*self.arrays, kept, out)
        return kept, out


def _valve(layout: Layout, first_tag: int) -> dict[str, Any]:
    analog = [tag for tag in layout.tags if tag.role not in STEPPED]
    rests = layout.action.rests_shut or layout.action.on_off
    lasting = {tag.role for tag in analog if tag.least * tag.most > 0} - {*_ZERO_WHEN_SHUT}
    return {
        "first_tag": first_tag,
        "tags": len(layout.tags),
        "period": layout.period,
        "warm_up": max(WARM_UP, 2 * layout.period),
        "longest_rest": FOREVER if rests else LONGEST_REST,
        "never_zero": len(analog) > 1 and bool(lasting),
        "only_pv": lasting == {"pv"},
    }


@kernel
def _screen(
    valves: Rows[Valve],
    uses: Rows[in_use.Valve],
    lives: Rows[liveness.Habits],
    unit_tags: Rows[units.Habits],
    valve_states: Rows[State],
    use_states: Rows[in_use.State],
    life_states: Rows[liveness.State],
    unit_states: Rows[units.State],
    samples: Samples,
    out: Rows[Screened],
) -> None:
    values = samples.values
    for index in range(len(samples.time)):
        number, cell, time = samples.valve[index], samples.cell[index], samples.time[index]
        valve, state, found = valves[number], valve_states[number], out[index]
        first, last = valve.first_tag, valve.first_tag + valve.tags
        state.opened = state.opened if state.time else np.nan
        step = step_to(state, time, valve.period) or valve.period
        manual = in_use.is_manual(uses[number], values, cell)
        if manual:  # anything may step, and nothing answers
            for tag in range(first, last):
                unit_states[tag].last = unit_states[tag].prior = 0.0
        _check_values(
            lives, unit_tags, unit_states, first, last, values, cell, time, state.opened, found
        )
        state.opened = in_use.openness(uses[number], values, cell)
        if valve.never_zero and _all_zero(lives, first, last, values, cell):
            stopped = (valve.only_pv and manual) or reading(values, cell, uses[number].running) == 0
            for tag in range(first, last):
                if not (stopped or lives[tag].stepped):
                    _spoil(values, cell, tag - first, troubles.ZEROED, found)
        usual = uses[number].opening == ABSENT and _are_usual(
            lives, uses[number].flow, first, last, values, cell
        )
        use = in_use.use_of(uses[number], use_states[number], values, cell, time, usual)
        if use == DOWN:
            for tag in range(first, last):
                life_states[tag].flat = life_states[tag].line = 0
        else:
            opened = in_use.openness(uses[number], values, cell)
            sparse = samples.sparse[index]
            if use == MANUAL and uses[number].opening != ABSENT:  # it is meant to stand still
                still = life_states[first + uses[number].opening]
                still.flat = still.line = still.age = 0
            _check_lives(valve, state, lives, life_states, opened, sparse, values, cell, found)

        # The plant needs as long to settle as it was stopped, up to a limit.
        found.use, found.announced = use, reading(values, cell, uses[number].running) == 0
        found.working = use == IN_USE and in_use.is_throttling(uses[number], values, cell)
        found.status = OFF if use != IN_USE else WARMING_UP if state.warming else HEALTHY
        warming = state.warming + (step if use != IN_USE else -step)
        state.warming = min(max(warming, 0), valve.warm_up)


@inlined
def _check_values(
    lives: Rows[liveness.Habits],
    unit_tags: Rows[units.Habits],
    unit_states: Rows[units.State],
    first: int,
    last: int,
    values: Array,
    cell: int,
    time: int,
    opened: float,
    found: Screened,
) -> None:
    """Take out what is missing, impossible or in another unit."""
    for slot in range(last - first):
        tag, value = unsigned(first + slot), values[unsigned(cell + slot)]
        life, unit = lives[tag], unit_tags[tag]
        if life.stepped:
            continue
        witness = unit_states[first + (slot if unit.witness == ABSENT else unit.witness)]
        if not np.isfinite(value):
            _spoil(values, cell, slot, troubles.SILENT if value == SILENT else troubles.BAD, found)
        elif units.is_rescaled(unit, unit_states[tag], witness, value, time, opened):
            if found.trouble == troubles.NONE:
                found.detail = unit_states[tag].conversion
            _spoil(values, cell, slot, troubles.RESCALED, found)
        elif not life.floor <= value <= life.ceiling:
            _spoil(values, cell, slot, troubles.BAD, found)


@inlined
def _all_zero(
    lives: Rows[liveness.Habits], first: int, last: int, values: Array, cell: int
) -> bool:
    slot = 0
    while first + slot < last and (values[cell + slot] == 0 or lives[first + slot].stepped):
        slot += 1
    return first + slot == last


@inlined
def _are_usual(
    lives: Rows[liveness.Habits], flow: int, first: int, last: int, values: Array, cell: int
) -> bool:
    """Say whether there are tags besides the flow, which all read as usual."""
    others, usual = False, True
    for slot in range(last - first):
        life = lives[first + slot]
        if not (life.stepped or slot == flow):
            others, usual = True, usual and life.least <= values[cell + slot] <= life.most
    return others and usual


@inlined
def _check_lives(
    valve: Valve,
    state: State,
    lives: Rows[liveness.Habits],
    life_states: Rows[liveness.State],
    opened: float,
    sparse: bool,
    values: Array,
    cell: int,
    found: Screened,
) -> None:
    """Take out what is frozen or filled in."""
    first, analog, still, outrun = valve.first_tag, 0, 0, False
    for slot in range(valve.tags):
        tag, value = unsigned(first + slot), values[unsigned(cell + slot)]
        life = lives[tag]
        if not life.stepped and np.isfinite(value):
            witness = reading(values, cell, life.witness)
            second = reading(values, cell, life.second)
            liveness.follow(life, life_states[tag], value, witness, second)
            analog += life.longest_flat > 0
            still += liveness.is_still(life, life_states[tag])
            outrun |= life_states[tag].outrun

    # At either stop, the command, the position and the flow may all be flat in good faith.
    state.still = (state.still or state.time) if still == analog > 1 else 0
    if not (still or outrun):
        return
    resting = opened < NEAR_STOP or opened > 1 - AT_STOP
    rested = opened < NEAR_STOP and state.time - state.still > valve.longest_rest
    all_still = state.still != 0 and (rested or not resting)
    for tag in range(first, first + valve.tags):
        if not lives[tag].stepped and np.isfinite(values[cell + tag - first]):
            trouble = liveness.trouble_of(lives[tag], life_states[tag], all_still, sparse)
            if trouble != troubles.NONE:
                _spoil(values, cell, tag - first, trouble, found)


@inlined
def _spoil(values: Array, cell: int, slot: int, trouble: int, found: Screened) -> None:
    values[cell + slot] = np.nan
    if found.trouble == troubles.NONE:
        found.trouble, found.slot = trouble, slot
