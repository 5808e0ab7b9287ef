"""Valves, their models and their hourly summaries."""

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "settings",
        sql.Column("name", sql.Text, primary_key=True),
        sql.Column("value", sql.JSON, nullable=False),
    )
    op.create_table(
        "valves",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("tags", sql.JSON, nullable=False),
        sql.Column("false_alarms", sql.Text, nullable=False),
        sql.Column("version", sql.Integer),
        sql.Column("baseline", sql.Integer),
        sql.Column("note", sql.Text),
        sql.Column("finding", sql.Text),
        sql.Column("summaries_from", sql.BigInteger, nullable=False),
    )
    op.create_table(
        "models",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("version", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("created", sql.BigInteger, nullable=False),
        sql.Column("reason", sql.Text, nullable=False),
        sql.Column("model", sql.LargeBinary, nullable=False),
        sql.Column("is_baseline", sql.Boolean, nullable=False),
        sql.Column("replaced", sql.Integer),
        sql.Column("learned_until", sql.BigInteger),
        sql.Column("settings", sql.JSON, nullable=False),
        sql.Column("trials", sql.JSON, nullable=False),
    )
    counts = ("healthy", "out_of_range", "warming_up", "bad_data", "off", "alarm", "compared")
    numbers = ("measured", "expected", "low", "high", "opening", "spread", "least", "most", "score")
    op.create_table(
        "summaries",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("signal", sql.Text, primary_key=True),
        sql.Column("start", sql.BigInteger, primary_key=True, autoincrement=False),
        sql.Column("end", sql.BigInteger, nullable=False),
        *(sql.Column(name, sql.Integer, nullable=False) for name in counts),
        *(sql.Column(name, sql.Double) for name in numbers),
    )
