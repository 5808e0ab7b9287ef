"""Times are whole microseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
FOREVER = 2**62
YEAR = 365 * DAY + 6 * HOUR
MONTH = YEAR // 12
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def as_time(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def spoken(duration: float) -> str:
    """Write a duration in the unit that a person would use."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if duration >= 2 * unit:
            return f"{duration / unit:.3g} {name}"
    return f"{duration / SECOND:.3g} s"
