"""OPC UA's values as readings."""

import math
from datetime import datetime

from asyncua import ua

from connectors.files.window import as_microseconds
from connectors.files.zones import EPOCH
from connectors.streams.unchanged import Reading
from connectors.words import to_number


def reading_of(tag: str, data: ua.DataValue, fallback: datetime) -> Reading:
    stamps = (data.SourceTimestamp, data.ServerTimestamp)
    stamp = next((stamp for stamp in stamps if stamp and stamp > EPOCH), fallback)
    good = data.Value and status_of(data) < 1 << 30
    return Reading(tag, as_microseconds(stamp), _number(data.Value) if good else math.nan)


def status_of(data: ua.DataValue) -> int:
    return int(data.StatusCode.value) if data.StatusCode else 0


def _number(variant: ua.Variant | None) -> float:
    value = variant and variant.Value
    if isinstance(value, ua.LocalizedText):
        value = value.Text
    if isinstance(value, str):
        return to_number(value)
    return float(value) if isinstance(value, int | float) else math.nan
