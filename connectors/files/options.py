"""What the user says about files that cannot speak for themselves."""

import difflib
import io
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from connectors.account import Account
from connectors.errors import ReadError

FIELDS = ("time", "valve", "tag", "value", "quality")
DECIMALS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    """Settings for ambiguous files, and the time to read of them, as on the command line."""

    timezone: str | None = None  # of times that name none, such as Europe/Berlin
    date_order: str | None = None  # dmy, mdy or ymd
    good_quality: str | None = None  # quality codes that mean good, such as 192,216
    encoding: str | None = None  # such as cp1251
    decimal: str | None = None  # point or comma
    fields: str | None = None  # which column or key is which, such as time=ts,value=data.v
    start: str | datetime | None = None  # --from: readings before this are left out
    end: str | datetime | None = None  # --until: readings at or after this are left out

    def __post_init__(self) -> None:
        if self.timezone and zone_named(self.timezone) is None:
            near = difflib.get_close_matches(self.timezone, available_timezones(), 1, 0.5)
            example = near[0] if near else "Europe/Berlin"
            raise ReadError(f"--timezone {self.timezone} is not a zone. Give one like {example}.")
        if self.date_order and self.date_order.lower() not in ("dmy", "mdy", "ymd"):
            raise ReadError(f"--date-order is dmy, mdy or ymd, not {self.date_order}.")
        if self.decimal and self.decimal not in DECIMALS:
            raise ReadError(f"--decimal is point or comma, not {self.decimal}.")
        named_fields(self.fields)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ReadError(f"--encoding {self.encoding} is not a text encoding.") from None


def named_fields(text: str | None) -> dict[str, str]:
    """Read `--fields`.

    >>> named_fields("time=ts, value=data.v")
    {'time': 'ts', 'value': 'data.v'}
    """
    pairs = [part.partition("=") for part in text.split(",")] if text else []
    found = {what.strip().lower(): name.strip() for what, _, name in pairs}
    if not (found.keys() <= set(FIELDS) and all(found.values())):
        raise ReadError(
            f"--fields is written like time=ts,value=data.v, and names any of {', '.join(FIELDS)}."
        )
    return found


NO_OPTIONS = ReadOptions()


@dataclass
class Context:
    """What the stages share while they read one file or stream."""

    options: ReadOptions = NO_OPTIONS
    saved: ReadOptions = NO_OPTIONS
    account: Account = field(default_factory=Account)
    units: dict[str, str] = field(default_factory=dict)
    name: str = "value"  # the tag of a lone column called Value
    vague: frozenset[str] = frozenset()  # names that other files give to other series
    separator: str | None = None
    first_units: dict[str, str] = field(default_factory=dict)  # by valve and tag, in all files
    live: bool = False  # a stream, of which no later line can be looked at

    def setting(self, name: str) -> str | None:
        """Return an option for a file that has proved ambiguous, or else the saved one."""
        value: str | None = getattr(self.options, name)
        if not value and (value := getattr(self.saved, name)):
            self.account.assume(f"--{name.replace('_', '-')} {value}, as saved by fit")
        return value


def zone_named(name: str) -> tzinfo | None:
    """Return the zone for Europe/Berlin, UTC or UTC+01:00, in any letter case."""
    name = name.strip().lower()
    if name in ("z", "utc", "gmt"):
        return UTC
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    return next((ZoneInfo(key) for key in available_timezones() if key.lower() == name), None)
