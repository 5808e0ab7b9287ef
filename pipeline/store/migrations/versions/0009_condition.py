"""Each valve's daily condition."""

import sqlalchemy as sql
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "conditions",
        sql.Column("valve", sql.Text, primary_key=True),
        sql.Column("quantity", sql.Text, primary_key=True),
        sql.Column("time", sql.Integer, primary_key=True, autoincrement=False),
        *(sql.Column(name, sql.Double, nullable=False) for name in ("value", "low", "high")),
        *(sql.Column(f"limit_{name}", sql.Integer) for name in ("at", "earliest", "latest")),
        sql.Column("limit", sql.Double),
        sql.Column("odd_witness", sql.Text),
        *(sql.Column(name, sql.Double) for name in ("opening", "predicted_opening")),
        sqlite_with_rowid=False,
    )
