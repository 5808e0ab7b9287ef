"""Alarms, what people did about them, and the state of the monitors."""

import sqlalchemy as sql
from alembic import op

revision = "0002"
down_revision = "0001"
SERIAL = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "alarms",
        sql.Column("alarm", sql.Text, primary_key=True),
        sql.Column("valve", sql.Text, nullable=False, index=True),
        sql.Column("kind", sql.Text, nullable=False),
        sql.Column("raised", sql.BigInteger, nullable=False),
        sql.Column("cleared", sql.BigInteger, index=True),
        sql.Column("acknowledged", sql.Boolean, nullable=False),
        sql.Column("silent", sql.JSON(none_as_null=True)),
    )
    op.create_table(
        "alarm_events",
        sql.Column("alarm", sql.Text, primary_key=True),
        sql.Column("seq", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("body", sql.Text, nullable=False),
    )
    op.create_table(
        "actions",
        sql.Column("id", SERIAL, primary_key=True),
        sql.Column("time", sql.BigInteger, nullable=False),
        sql.Column("action", sql.Text, nullable=False),
        sql.Column("valve", sql.Text, nullable=False),
        sql.Column("alarm", sql.Text, index=True),
        sql.Column("by", sql.Text, nullable=False),
        sql.Column("note", sql.Text, nullable=False),
        sql.Column("until", sql.BigInteger),
    )
    op.create_table(
        "suppressions",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("kind", sql.Text, primary_key=True),
        sql.Column("until", sql.BigInteger, nullable=False),
    )
    op.create_table(
        "outbox",
        sql.Column("id", SERIAL, primary_key=True),
        sql.Column("destination", sql.Text, nullable=False),
        sql.Column("alarm", sql.Text, nullable=False, index=True),
        sql.Column("seq", sql.Integer, nullable=False),
    )
    op.create_table(
        "monitors",
        sql.Column("monitor", sql.BigInteger, primary_key=True, autoincrement=False),
        sql.Column("source", sql.Text, nullable=False),
        sql.Column("host", sql.Text, nullable=False),
        sql.Column("process", sql.BigInteger, nullable=False),
        sql.Column("started", sql.BigInteger, nullable=False),
        sql.Column("heartbeat", sql.BigInteger, nullable=False),
    )
    op.create_table(
        "shares",
        sql.Column("share", sql.Text, primary_key=True),
        sql.Column("monitor", sql.BigInteger, nullable=False),
        sql.Column("position", sql.BigInteger),
        sql.Column("statuses", sql.LargeBinary),
    )
    op.create_table(
        "checkpoints",
        sql.Column("share", sql.Text, primary_key=True),
        sql.Column("part", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("state", sql.LargeBinary, nullable=False),
    )
    op.create_table(
        "watched",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("share", sql.Text, nullable=False),
    )
    op.create_table(
        "inbox",
        sql.Column("id", SERIAL, primary_key=True),
        sql.Column("share", sql.Text, nullable=False),
        sql.Column("messages", sql.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
