"""Names a failure's causes by physical rules, likeliest first. Nothing is trained on faults."""

import math
from dataclasses import dataclass, replace

from pipeline.clock import SECOND
from pipeline.method.causes import wording
from pipeline.method.causes.symptoms import Seen, Symptoms
from pipeline.method.condition.quantities import LOW_FLOW, QUANTITIES
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM, SUPPLY
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.base import SWINGS

CAUSES = (
    *("stuck", "stiction", "deadband", "actuator", "position-sensor"),
    *("leak", "erosion", "clogging", "supply", "flow-sensor", "pressure-sensor"),
)
# What the tags cannot separate. A flow sensor is with erosion if it reads high, else clogging.
GROUPS = ({"stiction", "stuck"}, {"erosion", "leak", "flow-sensor"}, {"clogging", "flow-sensor"})
LOW, MEDIUM, HIGH = 1, 2, 3
SEIZED = 8.0  # percent of travel; a stem that ignores this much is past sticking
SLIPS = 0.35  # of the lost travel: a stem that jumps more than this sticks, and has no mere play
FINE = 20 * SECOND  # the longest period that can trace a flow loop's stick-slip
SENSOR_LIMIT = 10.0  # percent of the reading


@dataclass(frozen=True)
class Fault:
    shown: Seen | None  # the relation whose values bear it out
    causes: tuple[str, ...] = ()
    confidence: int = 0
    quantity: str = ""  # of the record, that sizes it
    size: float = math.nan  # in that quantity's unit
    words: str = ""  # if the size cannot be put in those of its cause
    limit: float = math.nan  # if it is not the quantity's
    check: str = ""

    @property
    def share(self) -> float:
        """Of its limit."""
        return abs(self.size) / (QUANTITIES[self.quantity].limit if self.quantity else self.limit)


def find_fault(symptoms: Symptoms) -> Fault:
    stem, flow, supply = (symptoms.showing(part) for part in (STEM, CAPACITY, SUPPLY))
    if stem and symptoms.accuses(stem):
        return _of_the_stem(symptoms, stem, flow)
    held = _held(symptoms, flow) if flow and flow.setting.policy.shows_stem else None
    if held and symptoms.accuses(flow):
        return held
    for seen in symptoms.relations:
        kind = kind_of(seen.setting.relation)
        if symptoms.accuses(seen) and kind.evident_causes(seen.setting.layout):
            return held or _evident(symptoms, seen)
    if flow and symptoms.accuses(flow):
        return _of_the_trim(symptoms, flow, supply)
    if symptoms.is_worn("capacity") and (track := symptoms.track("capacity")):
        return _by_witnesses(symptoms, float(track.level))
    return Fault(next((seen for seen in symptoms.relations if symptoms.accuses(seen)), None))


def _evident(symptoms: Symptoms, seen: Seen) -> Fault:
    """Take the cause from a relation whose breach says it."""
    layout, relation = seen.setting.layout, seen.setting.relation
    breach = seen.breach()._replace(blamed=True)
    if not (cause := kind_of(relation).cause(layout, relation, breach)):
        return Fault(seen)
    seated = cause.name == "leak" and layout.slot("position") != ABSENT
    fault = Fault(seen, (cause.name, *cause.rivals), HIGH if seated else MEDIUM, words=cause.size)
    if quantity := {"leak": "leak", "stiction": "friction"}.get(cause.name):
        return replace(fault, quantity=quantity, size=cause.share * QUANTITIES[quantity].limit)
    return replace(fault, size=cause.share, limit=1.0)


def _of_the_stem(symptoms: Symptoms, stem: Seen, flow: Seen | None) -> Fault:
    offset = stem.travel * stem.residual
    # What the flow would show, against the position, if the stem were really at its command.
    unreal = -offset * _flow_sense(stem, flow) / flow.travel if flow else 0.0
    telling = (flow and not flow.setting.policy.indirect) or (
        flow and abs(unreal) > 0.2 * flow.expected
    )
    misread = bool(flow and abs(flow.residual - unreal) < abs(flow.residual))
    if flow and telling and misread and abs(offset) > QUANTITIES["offset"].worth_acting_on:
        return Fault(stem, ("position-sensor", "actuator"), HIGH, "offset", offset)
    if held := _held(symptoms, stem):
        return held
    if flow and symptoms.accuses(flow) and abs(unreal) < 0.2 * abs(flow.residual):
        return _of_the_trim(symptoms, flow, symptoms.showing(SUPPLY))
    # A spring usually takes a stem that has lost its thrust towards 0%.
    thrust = not misread if flow and telling else offset < 0
    causes = ("actuator", "position-sensor")[:: 1 if thrust else -1]
    return Fault(stem, causes, HIGH if telling and _is_traced(stem) else MEDIUM, "offset", offset)


def _held(symptoms: Symptoms, seen: Seen) -> Fault | None:
    """Friction and play only ever make a stem late. Say so, if that explains its error."""
    direct, layout = kind_of(seen.setting.relation).shows == STEM, seen.setting.layout
    behind = not direct and layout.slot("position") != ABSENT  # the stem is seen, and is sound
    error, led = abs(seen.travel * seen.residual), seen.travel * float(seen.state.stem.led)
    (lost, jumped), sweep = seen.friction, seen.sweep
    if sweep > max(SEIZED, 3 * lost if lost > 0 else 0, 2 * led) and not behind:
        # A controller that holds its flow against a changing trim keeps it as still.
        if direct or (not seen.setting.relation.control and _ignores(symptoms, seen)):
            causes, words = ("stuck", "stiction", "actuator"), wording.seized_text(sweep)
            return Fault(seen, causes, HIGH if direct else MEDIUM, "friction", sweep, words)
    swings = seen.breach().statistic in SWINGS and seen.state.latch.blamed
    if lost > 1.2 * error and (direct or swings or symptoms.is_worn("friction") or lost > 1):
        causes = (
            ("stiction", "stuck", "deadband") if jumped > SLIPS * lost else ("deadband", "stiction")
        )
        sure = _is_traced(seen) and min(seen.sums.rises, seen.sums.falls) > 2
        sure &= direct or not seen.setting.policy.indirect
        causes = ("deadband",) if behind else causes
        return Fault(seen, causes, HIGH if sure else MEDIUM, "friction", lost)
    # Until it is tried both ways, an error that the command's own move explains is friction's.
    untried = math.isnan(lost) and direct and led < error / 2 and error < 1.5 * sweep + 1
    if untried or (swings and not behind and not lost < error):
        stray = max(error, seen.travel * max(seen.state.values[SWINGS.start : SWINGS.start + 3]))
        words = f"strays {wording.percent(stray)} of travel from its command"
        return Fault(seen, ("stiction", "deadband", "stuck"), LOW, "friction", stray, words)
    return None


def _ignores(symptoms: Symptoms, flow: Seen) -> bool:
    loops = (one for one in symptoms.relations if one.setting.relation.control)
    return flow.jumps and all(one.state.latch.broken for one in loops)


def _of_the_trim(symptoms: Symptoms, flow: Seen, supply: Seen | None) -> Fault:
    layout, relation = flow.setting.layout, flow.setting.relation
    typical, track = abs(relation.typical) or 1.0, symptoms.track("capacity")
    excess = max(100 * flow.residual / max(flow.expected, LOW_FLOW * typical), -100.0)
    if flow.setting.policy.indirect and track is not None and track.worn and not flow.jumps:
        excess = float(track.level)
    if not flow.setting.policy.indirect and (gauge := _of_a_gauge(flow, supply, excess)):
        return gauge
    if supply and supply.state.latch.broken and excess < 0:
        return Fault(flow, check=wording.STARVED_CHECK)
    sudden = flow.state.latch.gross and not symptoms.is_worn("capacity")  # which wear cannot be
    causes = ["clogging"] if excess < 0 else ["leak", "erosion"][:: 1 if sudden else -1]
    if layout.slot("position") == ABSENT and not layout.action.on_off:
        causes += ["actuator"]  # nothing checks the opening
    elif excess < 0 and flow.setting.policy.indirect:
        causes += ["supply"]
    sure = not flow.setting.policy.indirect and "actuator" not in causes
    confidence = HIGH if sure else LOW if "supply" in causes else MEDIUM
    words = wording.flow_text(excess)
    if flow.expected < LOW_FLOW * typical and excess > 0 and flow.jumps:
        extra = wording.percent(100 * flow.residual / typical)
        words = f"passes an extra {extra} of its usual flow where it should pass little"
    return Fault(flow, (*causes, "flow-sensor")[:3], confidence, "capacity", excess, words)


def _of_a_gauge(flow: Seen, supply: Seen | None, excess: float) -> Fault | None:
    """The flow is what the usual pressures would give, and the pressures are not the usual ones."""
    low, high = flow.setting.relation.trend.head_range
    head, true = float(flow.row.head), float(flow.row.head) * (1 + excess / 100)
    if (
        not supply
        or min(abs(head - low), abs(head - high)) * (not low < head < high) < abs(true - head) / 4
    ):
        return None
    level = supply.setting.relation.trend.level or 1.0
    error = 100 * float(supply.row.measured / level - 1)
    if not (low <= true <= high and error * excess < 0):
        return None
    words = f"inlet pressure reads {wording.percent(error)} {'high' if error > 0 else 'low'}"
    causes = ("pressure-sensor", "erosion" if excess > 0 else "clogging", "flow-sensor")
    return Fault(flow, causes, MEDIUM, size=error, words=words, limit=SENSOR_LIMIT)


def _by_witnesses(symptoms: Symptoms, excess: float) -> Fault:
    """Only the opening is seen, so a stem that is not where it is taken to be looks the same."""
    layout = symptoms.relations[0].setting.layout
    causes = ("erosion", "leak") if excess > 0 else ("clogging", "supply")
    causes = (causes[0], "actuator", causes[1]) if layout.slot("position") == ABSENT else causes
    return Fault(None, causes, LOW, "capacity", excess, wording.flow_text(excess))


def _flow_sense(stem: Seen, flow: Seen) -> float:
    return math.copysign(1.0, flow.setting.relation.trend.slope)


def _is_traced(seen: Seen) -> bool:
    """At a longer period, a stem can stick and slip, and its controller answer, between samples."""
    layout = seen.setting.layout
    return layout.period <= FINE and not layout.tags[seen.setting.relation.target].compressed
