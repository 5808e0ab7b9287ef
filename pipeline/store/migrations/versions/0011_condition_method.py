"""Brings models and checkpoints to format 2, which tests on blocks and keeps a daily record."""

from typing import Any

import sqlalchemy as sql
from alembic import op

from pipeline.store.migrations.plain import model_in_use, rewrite_checkpoints, rewrite_models
from pipeline.store.migrations.second_format import checkpoints, measures, models

revision = "0011"
down_revision = "0010"

OF_THE_STEM = ("stuck", "stiction", "deadband")  # which a flow shows within hours


def upgrade() -> None:
    # These first, so that `model_in_use` gives format 1.
    rewrite_checkpoints(lambda saved: checkpoints.converted(saved, _in_use))
    _follow_by_record()
    rewrite_models(lambda stored: [2, models.converted(stored[1])])


def _in_use(valve: str) -> tuple[Any, int]:
    query = sql.text("SELECT baseline FROM valves WHERE valve = :valve")
    _, model = model_in_use(valve) or (None, None)
    return model, op.get_bind().scalar(query, {"valve": valve})


def _follow_by_record() -> None:
    """The hours of a flow with no pressures no longer show whether its capacity was restored."""
    plan = sql.column("follow_up", sql.JSON)
    verdicts, connection = sql.table("verdicts", *map(sql.column, ("alarm", "valve")), plan), op.get_bind()
    for alarm, valve, old in connection.execute(verdicts.select().where(plan.is_not(None))).all():
        model, _ = _in_use(valve)
        relations = [watch["relation"] for watch in model["watches"]] if model else []
        flows = [one["signal"] for one in relations if measures.is_indirect(one)]
        slow = old["signal"] in flows and old["cause"] not in OF_THE_STEM
        own = verdicts.update().filter_by(alarm=alarm)
        connection.execute(own.values(follow_up=old | {"by_record": slow}))
