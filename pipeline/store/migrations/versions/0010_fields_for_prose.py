"""Fields for what only words had held: a version's alarm, and what a period left out was."""

import re

import sqlalchemy as sql
from alembic import op

from pipeline.store.migrations.plain import Plain, rewrite_models

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("models", sql.Column("alarm", sql.Text))
    models = sql.table("models", *map(sql.column, ("valve", "version", "reason", "alarm")))
    for valve, version, reason, _ in op.get_bind().execute(models.select()).all():
        if found := re.match(r"\S+ verdict on alarm (\w+)", reason):
            own = models.update().filter_by(valve=valve, version=version)
            op.execute(own.values(alarm=found[1]))
    rewrite_models(lambda stored: [stored[0], _with_fields(stored[1])])


def _with_fields(model: Plain) -> Plain:
    for period in model["left_out"]:
        step = re.match(r"before .* stepped (up|down) by (\d+)%", period["reason"])
        period["step"] = int(step[2]) / (100 if step[1] == "up" else -100) if step else 0.0
        period["suspect"] = period["reason"] == "suspected fault"
    return model
