"""What the user says about files that cannot speak for themselves."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Settings for ambiguous files, as typed on the command line."""

    timezone: str | None = None  # of times that name none, such as Europe/Berlin
    date_order: str | None = None  # dmy, mdy or ymd
    good_quality: str | None = None  # quality codes that mean good, such as 192,216
    encoding: str | None = None  # such as cp1251


NO_OPTIONS = ReadOptions()
