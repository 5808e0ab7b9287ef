"""What the fleet page's dialogs send, and how it is carried out."""

from typing import Annotated, Literal

import msgspec
import sqlalchemy as sql

from pipeline.clock import as_time
from pipeline.errors import InputError
from pipeline.jobs.maintenance import closing
from pipeline.pages.episodes import Episode, episode_of
from pipeline.store import lifecycle, models, register, suppressions
from pipeline.store.actions import Signature, refuse_if_overtaken
from pipeline.store.database import Store
from pipeline.store.lifecycle import Alarm
from valvewatch.api.records import moment, signing
from valvewatch.times import instant

ON_ALARMS = ("acknowledge", "shelve", "unshelve", "note", "close")
ON_VALVES = ("take_out", "restore", "describe")


class Order(msgspec.Struct):
    """Each action takes the fields that it needs."""

    by: str = ""
    note: str = ""
    seen: Annotated[int, msgspec.Meta(ge=0, le=2**31)] | None = None  # the last action it knew of
    alarms: list[str] = []
    valve: str = ""
    duration: str = "1d"
    verdict: str = ""
    cause: str = ""
    at: str | None = None
    new_trim: bool = False
    details: dict[Literal["description", "area", "criticality"], str] = {}


def act_on_alarms(store: Store, action: str, order: Order) -> list[Episode]:
    with signing(store, order.by, order.note) as (connection, signed):
        ways = {"shelved": action == "unshelve", "to_judge": action == "close"}
        found = lifecycle.find_alarms(connection, signed.now, order.alarms, **ways)
        ids = {one.alarm for one in found}
        refuse_if_overtaken(connection, order.seen, ids, {one.valve for one in found})
        for alarm in found:
            _step(connection, signed, action, alarm, order)
        return list(map(episode_of, lifecycle.load_by_id(connection, signed.now, ids)))


def act_on_valve(store: Store, action: str, order: Order) -> None:
    with signing(store, order.by, order.note) as (connection, signed):
        valve = models.named_valve(connection, order.valve).valve
        refuse_if_overtaken(connection, order.seen, (), {valve})
        if action == "take_out":
            suppressions.take_out(connection, signed, valve)
        elif action == "restore":
            suppressions.restore(connection, signed, valve)
        elif details := {str(name): text for name, text in order.details.items()}:
            register.set_details(connection, signed, valve, **details)
        else:
            raise InputError("no detail was changed")


def _step(
    connection: sql.Connection, signed: Signature, action: str, alarm: Alarm, order: Order
) -> None:
    if action == "acknowledge":
        lifecycle.acknowledge(connection, signed, alarm)
    elif action == "shelve":
        lifecycle.shelve(connection, signed, alarm, moment(order.duration))
    elif action == "unshelve":
        lifecycle.unshelve(connection, signed, alarm)
    elif action == "close":
        at = as_time(instant(order.at)) if order.at else None
        # Only someone who has seen the earlier verdict may overturn it.
        said = order.verdict, order.cause, order.new_trim, order.seen is not None
        closing.close(connection, signed, alarm, *said, at)
    elif order.note.strip():
        lifecycle.add_note(connection, signed, alarm)
    else:
        raise InputError("the note is empty")
