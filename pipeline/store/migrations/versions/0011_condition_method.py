"""Brings what was stored to format 2, whose method tests on blocks and keeps a daily record."""

from typing import Any

import msgspec
import sqlalchemy as sql
from alembic import op

from pipeline.store.migrations.plain import model_in_use, rewrite_checkpoints, rewrite_models
from pipeline.store.migrations.second_format import checkpoints, events, measures, models

revision = "0011"
down_revision = "0010"

FRICTION = ("stuck", "stiction", "deadband")  # which any flow shows within hours


def upgrade() -> None:
    _size_events()
    # These come before the models, so that `model_in_use` gives what they were made with.
    rewrite_checkpoints(
        lambda saved: checkpoints.converted(saved, _in_use) if saved.get("format") == 1 else saved
    )
    _follow_by_record()
    rewrite_models(lambda stored: [2, models.converted(stored[1])] if stored[0] == 1 else stored)


def _in_use(valve: str) -> tuple[Any, int]:
    query = sql.text("SELECT baseline FROM valves WHERE valve = :valve")
    _, model = model_in_use(valve) or (None, None)
    return model, op.get_bind().scalar(query, {"valve": valve})


def _size_events() -> None:
    """An event is sent on as it is stored, so each must have the new fields."""
    connection = op.get_bind()
    update = sql.text("UPDATE alarm_events SET body = :body WHERE alarm = :alarm AND seq = :seq")
    changed = []
    for alarm, seq, body in connection.execute(
        sql.text("SELECT alarm, seq, body FROM alarm_events")
    ):
        event = msgspec.json.decode(body)
        body = msgspec.json.encode(event | events.sized(event["size"])).decode()
        changed.append({"alarm": alarm, "seq": seq, "body": body})
    if changed:
        connection.execute(update, changed)


def _follow_by_record() -> None:
    """The hours of a flow with no pressures no longer show whether its capacity was restored."""
    connection, plan = op.get_bind(), sql.column("follow_up", sql.JSON)
    verdicts = sql.table("verdicts", sql.column("alarm"), sql.column("valve"), plan)
    for alarm, valve, old in connection.execute(verdicts.select().where(plan.is_not(None))).all():
        model, _ = _in_use(valve)
        relations = [watch["relation"] for watch in model["watches"]] if model else []
        flows = [one["signal"] for one in relations if measures.is_indirect(one)]
        slow = old["signal"] in flows and old["cause"] not in FRICTION
        own = verdicts.update().filter_by(alarm=alarm)
        connection.execute(own.values(follow_up=old | {"by_record": slow}))
