"""A diagnosis in the words of a work order."""

import math
from collections.abc import Sequence

from pipeline.clock import as_datetime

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
    return f"has not moved while the command moved {percent(sweep)} of travel"


def stray_text(size: float) -> str:
    return f"strays {percent(size)} of travel from its command"


def play_text(size: float) -> str:
    return f"loses {percent(size)} of travel between the stem and the plug"


def flow_text(size: float) -> str:
    more = "more" if size > 0 else "less"
    return f"passes {percent(size)} {more} than at baseline at the same opening"


def size_text(cause: str, size: float) -> str:
    amount, high = percent(size), "high" if size > 0 else "low"
    side = "above" if size > 0 else "below"
    return {
        **dict.fromkeys(("stuck", "stiction"), f"sticks for {amount} of travel"),
        "deadband": f"loses {amount} of travel at each reversal",
        "actuator": f"sits {amount} of travel {side} its commanded position",
        "position-sensor": f"position reads {amount} of travel {high}",
        "flow-sensor": f"flow reads {amount} {high}",
    }[cause]


def outlook_text(cause: str, share: float, limit: str, dates: Sequence[int]) -> str:
    """`share` is the fault's size as a share of the `limit`."""
    if cause == "stuck":
        return "The valve no longer controls"
    if math.isnan(share):
        return ""
    if share >= 1:
        return f"Already past the limit of {limit}"
    if not dates:
        return f"No trend so far towards the limit of {limit}"
    earliest, likeliest, latest = (f"{as_datetime(date):%Y-%m-%d}" for date in dates)
    when = f"about {likeliest} (90%: {earliest} to {latest})"
    return f"At this rate it reaches the limit of {limit} {when}"


def percent(value: float) -> str:
    return f"{abs(value):.{0 if abs(value) >= 7 else 1}f}%"
