"""The record of who did what to alarms and valves."""

import getpass
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from pipeline.clock import SECOND, as_datetime, as_time
from pipeline.errors import InputError
from pipeline.store.database import SERIAL, metadata

NO_VALVE = ""  # in the column for the valve of a feed's alarm, or of a shared one
LONGEST_TEXT = 2000

actions = sql.Table(
    "actions",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("time", sql.BigInteger, nullable=False),
    sql.Column("action", sql.Text, nullable=False),
    sql.Column("valve", sql.Text, nullable=False),
    sql.Column("alarm", sql.Text, index=True),  # null for an action on the valve itself
    sql.Column("by", sql.Text, nullable=False),
    sql.Column("note", sql.Text, nullable=False),
    sql.Column("until", sql.BigInteger),
)


@dataclass(frozen=True)
class Action:
    time: datetime
    # To an alarm: acknowledged, shelved, unshelved, noted, closed, checked or reopened.
    # To a valve: out-of-service, restored, changed, renamed, retagged or removed.
    action: str
    valve: str | None
    alarm: str | None
    by: str
    note: str = ""
    until: datetime | None = None


class Signature(NamedTuple):
    """Who does something, when and why."""

    now: int
    by: str = "valvewatch"
    note: str = ""

    @classmethod
    def of(cls, now: int, by: str | None, note: str = "") -> Self:
        """Check what a person gave. Only no name at all stands for the login name."""
        try:
            by = getpass.getuser() if by is None else by.strip()
        except (KeyError, OSError):
            raise InputError("cannot tell who you are: give --by") from None
        if not any(letter.isprintable() and not letter.isspace() for letter in by):
            raise InputError("the name is empty: say who does this")
        return cls(now, checked_text(by), checked_text(note))


class OvertakenError(InputError):
    """Someone has acted on the same alarm or valve since the sender last looked."""

    def __init__(self, news: list[Action], seen: int) -> None:
        super().__init__(f"{news[-1].by} has acted on this meanwhile")
        self.news, self.seen = news, seen  # with which the sender may insist


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"a name or note may have {LONGEST_TEXT:,} characters")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError("a name or note must be text in UTF-8")
    return text


def record(
    connection: sql.Connection,
    signed: Signature,
    action: str,
    valve: str | None,
    alarm: str | None = None,
    *,
    detail: str = "",
    until: datetime | None = None,
) -> Action:
    """Add to the record. `detail` goes before the signer's note."""
    time = signed.now - signed.now % SECOND
    note = ". ".join(filter(None, [detail, signed.note]))
    taken = Action(as_datetime(time), action, valve or None, alarm, signed.by, note, until)
    row = {"time": time, "valve": valve or NO_VALVE, "until": as_time(until) if until else None}
    connection.execute(actions.insert(), vars(taken) | row)
    return taken


def refuse_if_overtaken(
    connection: sql.Connection,
    seen: int | None,
    alarms: Collection[str],
    valves: Collection[str | None],
) -> None:
    """Refuse to act on these if any action after the one numbered `seen` was on one of them."""
    if seen is None:
        return
    later = connection.execute(actions.select().where(actions.c.id > seen).order_by(actions.c.id))
    if rows := [row for row in later if row.alarm in alarms or row.valve in valves]:
        raise OvertakenError(list(map(as_action, rows)), rows[-1].id)


def load_actions(connection: sql.Connection, *conditions: Any) -> list[Action]:
    rows = connection.execute(sql.select(actions).where(*conditions).order_by(actions.c.id))
    return list(map(as_action, rows))


def as_action(row: sql.Row[Any]) -> Action:
    until = None if row.until is None else as_datetime(row.until)
    return Action(
        as_datetime(row.time), row.action, row.valve or None, row.alarm, row.by, row.note, until
    )
