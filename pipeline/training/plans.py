"""Which relations a valve's tags allow."""

from dataclasses import dataclass

from pipeline.align.layout import ABSENT, STEPPED, Layout


@dataclass(frozen=True)
class Plan:
    kind: str
    target: int
    driver: int = ABSENT
    context: tuple[int, ...] = ()  # inputs that must earn their place


def plans_for(layout: Layout) -> list[Plan]:
    command, position = layout.slot("command"), layout.slot("position")
    flow, pv = layout.slot("flow"), layout.slot("pv")
    opening = layout.slot("position", "command")
    pressures = layout.slots("inlet_pressure", "outlet_pressure")
    context = tuple(layout.slots("context", "temperature") + pressures)
    measured = [slot for slot, tag in enumerate(layout.tags) if tag.role not in STEPPED]

    plans = []
    if ABSENT not in (command, position):
        plans.append(Plan("position", position, command))
    if ABSENT not in (opening, flow):
        plans.append(Plan("flow", flow, opening, context))
        plans += [Plan("supply", inlet) for inlet in layout.slots("inlet_pressure")]
    elif ABSENT not in (opening, pv):
        plans.append(Plan("pv", pv, opening, context))
    for slot in measured:
        role = layout.tags[slot].role
        if role == "signal" or (opening == ABSENT and role != "context"):
            others = tuple(other for other in measured if other != slot)
            plans.append(Plan("signal", slot, context=others))
    return plans
