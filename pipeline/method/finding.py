"""What a survey can find."""

from dataclasses import dataclass

from pipeline.clock import as_datetime

# Worst first: a loop with no control at all, then one that has poor control.
NEXT_STEPS = {
    "stuck": "Stroke the valve in the field. Check its air supply, positioner and handwheel.",
    "saturated": "Unless it rests there by design, check that the valve did move, then the "
    "supply, block valves and bypass, and the valve's size for this load.",
    "stiction": "Confirm it with small steps in manual, then service the packing, actuator and "
    "positioner. Retuning will not cure it.",
    "leak": "Check the flow meter's zero and the bypass, then test the seat.",
    "changed": "Ask what was done then to the valve, meter or line. If nothing was, inspect the "
    "trim. Fit on the readings since.",
    "oscillation": "Put the loop in manual for a few cycles. If the cycle stops, retune the loop; "
    "if it goes on, look upstream.",
    "manual": "Ask the operators why: it often hides a bad valve, transmitter or tuning.",
    "oversized": "Check the sizing against today's flows, and consider a smaller trim.",
}
WEARING = "Compare the flow with a second meter or a balance. If it is right, inspect the trim."
NAMES = tuple(NEXT_STEPS)
SIZED_IN = {  # a size is a percentage of this
    "saturated": "the time",
    "stiction": "travel",
    "leak": "its high flow",
    "changed": "the flow",
    "manual": "the time",
}


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    next_step: str
    size: float | None
    start: int  # where to see it
    end: int
    onset: int | None = None  # of a slow change; a sudden one lies half-way

    @property
    def size_in_words(self) -> str:
        return f"{round(self.size, 1):g}% of {SIZED_IN[self.name]}" if self.size else ""


def finding(name: str, evidence: str, span: tuple[int, int], size: float | None = None) -> Finding:
    return Finding(name, evidence, NEXT_STEPS[name], size, int(span[0]), int(span[1]))


def written(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M} UTC"
