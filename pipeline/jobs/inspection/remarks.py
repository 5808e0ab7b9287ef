"""Says how a loop of this kind would be watched, where a list of causes says too little."""

from collections.abc import Collection

import numpy as np

from pipeline.jobs.inspection.visibility import Visibility
from pipeline.jobs.training.history import History
from pipeline.method.relations import KINDS
from pipeline.method.relations.idle import Idle
from pipeline.method.relations.kind import FEWEST_ROWS
from pipeline.method.relations.response import Response
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.roles import SWITCHES
from pipeline.status import HEALTHY

OUTER_LOOP = (
    "Its command is another loop's setpoint, and moves no valve of its own. Its pv can raise a "
    "process alarm, and the inner loop answers for the valve."
)


def action_of(layout: Layout) -> str | None:
    slot = layout.slot("command", "position")
    if slot == ABSENT:
        return None
    if layout.tags[slot].stroke:
        return "split range, {:.0f} to {:.0f}".format(*layout.tags[slot].stroke or ())
    return "on/off" if layout.action.on_off else "throttling"


def remarks_on(history: History, roles: Collection[str], seen: Visibility) -> list[str]:
    """`roles` are those of the tags that are good enough to use."""
    layout, roles = history.layout, set(roles)
    on_off, command = layout.action.on_off, layout.slot("command")
    travels = not roles.isdisjoint(("position", *SWITCHES))
    by_pv = not on_off and roles.isdisjoint(("position", "flow")) and bool(seen.reveals)
    holds = {
        "It is judged when open and when shut. A failure to open or close is `stuck`, and a "
        "stroke that slows is `actuator`.": on_off and travels,
        "Its limit switches are not used, since its command rests between the two ends.": (
            not on_off and not roles.isdisjoint(SWITCHES)
        ),
        "It is judged only while the command is in its own part of the range.": (
            command != ABSENT and layout.tags[command].stroke and not travels
        ),
        "A seized valve raises a process alarm once the command stalls at a stop, and is `stuck` "
        "once the command has swept back unanswered. Stiction shows as a lasting cycle.": by_pv,
        "With no setpoint tag, the pv is held to its own recent level.": (
            by_pv and "setpoint" not in roles
        ),
        "Its opening and context explain the pv, so a change between them raises a process "
        "alarm.": _is_learnable(history, Response.name),
        "With the valve shut the context alone explains the pv, so a leak raises a process "
        "alarm.": _is_learnable(history, Idle.name),
        "Without both pressures a changed flow may be the header's, so it takes about a day to "
        "become a failure.": "clogging" in seen.reveals and "pressure-sensor" in seen.needs,
    }
    return [remark for remark, true in holds.items() if true]


def _is_learnable(history: History, name: str) -> bool:
    """Some relations apply only where the history bears them out."""
    layout, values, kind = history.layout, history.values, KINDS[name]
    for plan in kind.plans(layout):
        known = np.isfinite(values[:, [plan.target, plan.driver, *plan.context]]).all(axis=1)
        rows = np.flatnonzero(known & (history.status == HEALTHY))
        if len(rows) >= FEWEST_ROWS and kind.design(layout, values, plan, rows):
            return True
    return False
