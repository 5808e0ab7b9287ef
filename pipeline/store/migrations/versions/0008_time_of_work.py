"""When the work behind a verdict was done, and whether its check waits for those readings."""

import sqlalchemy as sql
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("verdicts", sql.Column("at", sql.BigInteger, nullable=False, server_default="0"))
    for name in ("new_trim", "waiting"):
        column = sql.Column(name, sql.Boolean, nullable=False, server_default=sql.false())
        op.add_column("verdicts", column)
    columns = (*map(sql.column, ("alarm", "at", "ended")), sql.column("new_trim", sql.Boolean))
    verdicts = sql.table("verdicts", *columns, sql.column("follow_up", sql.JSON))
    op.execute(verdicts.update().values(at=verdicts.c.ended))
    plans = sql.select(verdicts.c.alarm, verdicts.c.follow_up)
    for alarm, plan in op.get_bind().execute(plans).all():
        if plan and plan["announced"]:
            op.execute(verdicts.update().filter_by(alarm=alarm).values(new_trim=True))
