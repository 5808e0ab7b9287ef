"""A diagnosis in the words of a work order."""

import math

from pipeline.clock import as_datetime
from pipeline.method.diagnosis.case import Suspect
from pipeline.method.diagnosis.outlook import Outlook
from pipeline.method.diagnosis.symptoms import EXCESS, INLET, PLAY

CHECKS = {
    "stuck": "Stroke the valve in the field. If the stem stays put, check the air supply and the "
    "positioner, then look for a seized plug or packing",
    "stiction": "Step the command by 0.5% at a time in manual, and watch the stem. If it jumps, "
    "check the packing's tightness and the stem for scoring",
    "deadband": "Reverse the command in small steps in manual, and look for play in the linkage, "
    "the stem connector and the positioner's feedback arm",
    "actuator": "Read the air supply and the actuator's pressure, and test the tubing and the "
    "diaphragm for leaks",
    "leak": "See that the bypass is shut, then shut the valve and listen for flow through the seat",
    "erosion": "Compare the flow with a second meter or a balance. If it is right, plan to "
    "inspect the plug and the seat",
    "clogging": "Check the strainer and the block valves, then stroke the valve fully to flush it",
    "position-sensor": "Compare the position reading with the scale on the stem, and check the "
    "transmitter's linkage and calibration",
    "flow-sensor": "Compare the flow with a second meter or a balance, and check the "
    "transmitter's zero and impulse lines",
    "pressure-sensor": "Compare the pressure with a local gauge, and check the transmitter's zero "
    "and impulse line",
}
STARVED_CHECK = (
    "The inlet pressure has fallen, which may explain this. Restore the supply, and see whether "
    "the valve recovers"
)
NO_CAUSE_CHECK = "Look at the trend around the onset, and ask operations what changed then"


def seized_text(sweep: float) -> str:
    return f"has not moved while the command moved {_percent(sweep)} of travel"


def stray_text(stray: float) -> str:
    """Describe friction that no move of the stem has measured."""
    return f"strays {_percent(stray)} of travel from its command"


def trickle_text(size: float) -> str:
    return f"passes an extra {_percent(size)} of its usual flow where it should pass little"


def size_text(suspect: Suspect, size: float) -> str:
    amount, up = _percent(size), size > 0
    high = "high" if up else "low"
    if suspect.symptom == EXCESS and suspect.cause != "flow-sensor":
        return f"passes {amount} {'more' if up else 'less'} than at baseline at the same opening"
    if suspect.symptom == PLAY:
        return f"loses {amount} of travel between the stem and the plug at each reversal"
    side = "inlet" if suspect.symptom == INLET else "outlet"
    return {
        **dict.fromkeys(("stuck", "stiction"), f"sticks for {amount} of travel"),
        "deadband": f"loses {amount} of travel at each reversal",
        "actuator": f"sits {amount} of travel {'above' if up else 'below'} its commanded position",
        "position-sensor": f"position reads {amount} of travel {high}",
        "flow-sensor": f"flow reads {amount} {high}",
        "pressure-sensor": f"{side} pressure reads {amount} {high}",
    }[suspect.cause]


def outlook_text(cause: str, outlook: Outlook) -> str:
    limit = f"the limit of {outlook.limit:g}%{' of travel' if outlook.of_travel else ''}"
    if cause == "stuck":
        return "The valve no longer controls"
    if math.isnan(outlook.share):
        return ""
    if outlook.share >= 1:
        return f"Already past {limit}"
    if not outlook.dates:
        return f"No trend so far towards {limit}"
    earliest, likeliest, latest = (f"{as_datetime(date):%Y-%m-%d}" for date in outlook.dates)
    return f"At this rate it reaches {limit} about {likeliest} (90%: {earliest} to {latest})"


def _percent(value: float) -> str:
    return f"{abs(value):.{0 if abs(value) >= 7 else 1}f}%"
