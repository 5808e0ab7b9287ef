"""Names a failure's causes by physical rules, likeliest first. Nothing is trained on faults."""

import math
from dataclasses import dataclass, replace

from pipeline.clock import SECOND
from pipeline.method.causes import wording
from pipeline.method.causes.symptoms import Seen, Symptoms
from pipeline.method.condition.quantities import LEAST_LEFT, LOW_FLOW, QUANTITIES
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM, SUPPLY
from pipeline.method.signals.layout import ABSENT
from pipeline.method.stem import FRICTION, SEIZED, is_seized

CAUSES = (
    *("stuck", "stiction", "deadband", "actuator", "position-sensor"),
    *("leak", "erosion", "clogging", "supply", "flow-sensor", "pressure-sensor"),
)
# What the tags cannot separate. A flow sensor is with erosion if it reads high, else clogging.
GROUPS = ({"stiction", "stuck"}, {"erosion", "leak", "flow-sensor"}, {"clogging", "flow-sensor"})
LOW, MEDIUM, HIGH = 1, 2, 3
FADED = 0.02  # of the typical flow
SLIPS = 0.35  # of the lost travel: a stem that jumps more than this sticks, and has no mere play
FINE = 20 * SECOND  # the longest period that can trace a flow loop's stick-slip
PLAINLY = 2.0  # times the usual error of the pressure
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
        astray = seen.state.strokes.away > 0 and seen.state.strokes.arrived  # off its end
        if (symptoms.accuses(seen) or astray) and kind.evident_causes(seen.setting.layout):
            return held or _evident(symptoms, seen)
    if flow and symptoms.accuses(flow):
        # A steep curve shows a position that is misread before the position's own bound does.
        offset = stem.travel * stem.residual if stem else 0.0
        if offset and abs(flow.residual - _unreal(offset, flow)) < abs(flow.residual) / 2:
            return Fault(stem, ("position-sensor", "actuator"), MEDIUM, "offset", offset)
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
    offset, track = stem.travel * stem.residual, symptoms.track("offset")
    if track is not None and track.worn and not stem.jumps:
        offset = float(track.level)
    unreal = _unreal(offset, flow) if flow else 0.0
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
    if abs(stem.residual) < stem.setting.least_offset / 2 and not symptoms.is_worn("offset"):
        return Fault(stem)  # it has faded
    # A spring usually takes a stem that has lost its thrust towards 0%.
    thrust = not misread if flow and telling else offset < 0
    causes = ("actuator", "position-sensor")[:: 1 if thrust else -1]
    if _may_be_play(stem):
        return Fault(stem, (causes[0], "deadband", causes[1]), LOW, "offset", offset)
    return Fault(stem, causes, HIGH if telling and _is_traced(stem) else MEDIUM, "offset", offset)


def _held(symptoms: Symptoms, seen: Seen) -> Fault | None:
    """Friction and play only ever make a stem late. Say so, if that explains its error."""
    direct, behind = kind_of(seen.setting.relation).shows == STEM, is_behind_the_stem(seen)
    error, led = abs(seen.travel * seen.residual), seen.travel * float(seen.state.stem.led)
    (lost, jumped), sweep = seen.friction, seen.sweep
    causes: tuple[str, ...]
    # A controller that holds its flow against a changing trim keeps it as still.
    still = direct or (not seen.setting.relation.control and _ignores(symptoms, seen))
    if is_seized(seen.state.stem, seen.travel) and still and not behind:
        causes, words = ("stuck", "stiction", "actuator"), wording.seized_text(sweep)
        return Fault(seen, causes, HIGH if direct else MEDIUM, "friction", sweep, words)

    swings = seen.swings and error < 1.2 * max(sweep, lost, SEIZED / 2)
    if not (direct or swings or symptoms.is_worn("friction")):
        return None
    tried = seen.state.stem.reversals > 1 or symptoms.is_worn("friction")
    if tried and lost > max(0.7 * error, FRICTION, sweep / 3):
        slips = jumped > SLIPS * lost and not behind
        sure = _is_traced(seen) and (direct or not seen.setting.policy.indirect)
        words = wording.play_text(lost) if behind else ""
        causes = ("stiction", "stuck", "deadband") if slips else ("deadband", "stiction")
        return Fault(seen, causes, HIGH if sure else MEDIUM, "friction", lost, words)
    # Until it has reversed, an error that the command's own move explains is friction's.
    explained = led < error / 2 and error < 1.2 * sweep
    if (explained and direct) or (swings and (direct or max(sweep, lost) > FRICTION)):
        stray = max(error, lost, min(sweep, SEIZED))
        words = wording.play_text(stray) if behind else wording.stray_text(stray)
        causes = ("deadband",) if behind else ("stiction", "deadband", "stuck")
        return Fault(seen, causes, LOW, "friction", stray, words)
    return None


def _may_be_play(seen: Seen) -> bool:
    """It trails its last move, and has yet to turn back, which would tell."""
    stem, error = seen.state.stem, seen.travel * seen.residual
    trails = stem.way * error < 0 or abs(error) < 1.2 * seen.sweep
    return bool(stem.reversals < 2 and trails and abs(error) < SEIZED / 2)


def is_behind_the_stem(seen: Seen) -> bool:
    """Say whether it is a flow whose stem is seen, so that only the plug is left to be loose."""
    shows = kind_of(seen.setting.relation).shows
    return shows == CAPACITY and seen.setting.layout.slot("position") != ABSENT


def _ignores(symptoms: Symptoms, flow: Seen) -> bool:
    loops = (one for one in symptoms.relations if one.setting.relation.control)
    return flow.jumps and all(one.state.latch.broken for one in loops)


def _of_the_trim(symptoms: Symptoms, flow: Seen, supply: Seen | None) -> Fault:
    layout, relation = flow.setting.layout, flow.setting.relation
    typical, track = abs(relation.typical) or 1.0, symptoms.track("capacity")
    excess = max(100 * flow.residual / max(flow.expected, LOW_FLOW * typical), -100.0)
    if track is not None and track.worn and not flow.is_plain:
        excess = float(track.level)
    elif abs(flow.residual) < min(flow.setting.least_offset, FADED * typical):
        return Fault(flow)  # it has faded, or it swings and not by friction
    if not flow.setting.policy.indirect and (gauge := _of_a_gauge(flow, supply, excess)):
        return gauge
    if supply and supply.state.latch.broken and excess < 0:
        return Fault(flow, check=wording.STARVED_CHECK)
    if _is_misread(flow, excess):
        return misread_flow(flow, excess)
    sudden = flow.state.latch.gross and not symptoms.is_worn("capacity")  # which wear cannot be
    causes = ["clogging"] if excess < 0 else ["leak", "erosion"][:: 1 if sudden else -1]
    if layout.slot("position") == ABSENT and not layout.action.on_off:
        causes += ["actuator"]  # nothing checks the opening
    elif excess < 0 and flow.setting.policy.indirect:
        causes += ["supply"]
    if _may_be_play(flow) and not symptoms.is_worn("capacity"):
        causes.insert(2, "deadband")
    sure = not (flow.setting.policy.indirect or {"actuator", "deadband"} & set(causes))
    sure &= abs(excess) > SENSOR_LIMIT  # an instrument that errs by less shows in no other way
    confidence = HIGH if sure else LOW if "supply" in causes else MEDIUM
    words = wording.flow_text(excess)
    if flow.expected < LOW_FLOW * typical and excess > 0 and flow.jumps:
        extra = wording.percent(100 * flow.residual / typical)
        words = f"passes an extra {extra} of its usual flow where it should pass little"
    return Fault(flow, (*causes, "flow-sensor")[:3], confidence, "capacity", excess, words)


def misread_flow(flow: Seen | None, excess: float) -> Fault:
    rivals = ("clogging",) if excess < 0 else ("erosion", "leak")
    return Fault(flow, ("flow-sensor", *rivals), MEDIUM, size=excess, limit=SENSOR_LIMIT)


def _is_misread(flow: Seen, excess: float) -> bool:
    """The pipes take the pressure of the flow that should pass, and not of the one that is read."""
    if not (pipework := flow.setting.relation.pipework):
        return False
    flows = flow.row.measured, flow.row.measured / max(1 + excess / 100, LEAST_LEFT)
    read, due = (flow.row.head**2 - pipework.at_rest + pipework.loss * one**2 for one in flows)
    return bool(read**2 - due**2 > (PLAINLY * pipework.spread) ** 2 and abs(due) < abs(read) / 2)


def _of_a_gauge(flow: Seen, supply: Seen | None, excess: float) -> Fault | None:
    """The flow is what the usual pressures would give, and the pressures are not the usual ones."""
    low, high = flow.setting.relation.trend.head_range
    head, true = float(flow.row.head), float(flow.row.head) * (1 + excess / 100)
    if not supply:
        return None
    error = 100 * float(supply.row.measured / (supply.setting.relation.trend.level or 1.0) - 1)
    outside, left = (max(low - one, one - high, 0.0) for one in (head, true))
    unseen = outside > abs(true - head) / 4 or abs(error) > SENSOR_LIMIT
    if not (unseen and left <= outside / 3 and error * excess < 0):
        return None
    words = f"inlet pressure reads {wording.percent(error)} {'high' if error > 0 else 'low'}"
    causes = ("pressure-sensor", "erosion" if excess > 0 else "clogging", "flow-sensor")
    return Fault(flow, causes, MEDIUM, size=error, words=words, limit=SENSOR_LIMIT)


def _by_witnesses(symptoms: Symptoms, excess: float) -> Fault:
    """Only the opening is seen, so a stem that is not where it is taken to be looks the same."""
    layout = symptoms.relations[0].setting.layout
    causes: tuple[str, ...] = ("erosion", "leak") if excess > 0 else ("clogging", "supply")
    if not layout.action.opens:  # it is only taken to open as its command rises
        causes = causes[0], "clogging" if excess > 0 else "erosion"
    causes = (causes[0], "actuator", causes[1]) if layout.slot("position") == ABSENT else causes
    return Fault(None, causes, LOW, "capacity", excess, wording.flow_text(excess))


def _unreal(offset: float, flow: Seen) -> float:
    """What the flow would show, against the position, if the stem were really at its command."""
    sense = math.copysign(1.0, flow.setting.relation.trend.slope)
    return -offset * sense / flow.travel if flow.travel else 0.0


def _is_traced(seen: Seen) -> bool:
    """At a longer period, a stem can stick and slip, and its controller answer, between samples."""
    layout = seen.setting.layout
    return layout.period <= FINE and not layout.tags[seen.setting.relation.target].compressed
