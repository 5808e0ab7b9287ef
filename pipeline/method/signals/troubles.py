"""Why a valve that should be working is not being judged."""

from typing import NamedTuple

from pipeline.clock import HOUR, MINUTE


class Trouble(NamedTuple):
    message: str  # of the tag, or of the valve
    check: str
    patience: int = 4 * HOUR  # before its data alarm; gaps of a few hours come and go by themselves
    recovery: int = 0  # of judged time that ends the alarm


_LINK = "Check the transmitter, its wiring and the link that carries its readings"
NONE, SILENT, BAD, FROZEN, BRIDGED, ZEROED, RESCALED, SHIFTED, OUTAGE, UNSETTLED, UNKNOWN = range(
    11
)
# Checkpoints hold these numbers, so a trouble never changes its place.
TROUBLES = (
    Trouble("", ""),
    Trouble("{tag} is silent", _LINK),
    Trouble("{tag} gives bad readings", _LINK),
    Trouble("{tag} is frozen", _LINK),
    Trouble(
        "{tag} runs along a straight line, as when a historian fills in an outage",
        "Check the historian's interface, and export recorded rather than interpolated values",
    ),
    Trouble("All of this valve's measurements read exactly 0", _LINK),
    Trouble(
        "{tag} has stepped as if {change}, and the loop has not answered",
        "Check the tag's unit and range. If the change is meant, fit the valve again",
        patience=10 * MINUTE,  # it will not pass by itself
    ),
    Trouble(
        "{tag} runs about {change} the valve's other tags, as when a clock or a time zone is wrong",
        "Check the clocks and time zones of the systems that stamp these tags. If they agree, "
        "stroke the valve and time its answer",
        patience=HOUR,  # a chance fit does not last so long
        recovery=4 * HOUR,  # and a quiet spell hides a true one
    ),
    Trouble("No readings came from this valve", _LINK),
    Trouble(
        "The readings are too broken up to be judged",
        "Send the tags at a steady rate, or fit the valve on readings as they come now",
    ),
    Trouble(
        "The valve runs outside the range that its model learned, and a fault could hide there",
        "If the valve is sound at this rate, run `valvewatch retrain` to learn the range",
        patience=24 * HOUR,  # a day's peak or trough is no new range
        recovery=6 * HOUR,
    ),
)
OF_A_FEED = (SILENT, BAD, FROZEN, BRIDGED, ZEROED, OUTAGE)
