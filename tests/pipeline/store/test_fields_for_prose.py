"""Old stores gain as fields what they held only in words."""

import importlib

import sqlalchemy as sql

from pipeline.store.database import Store
from pipeline.store.models import models
from pipeline.store.verdicts import verdicts
from tests import released


def test_a_tolerant_version_is_linked_to_its_alarm(tmp_path):
    with Store(released.SECOND.unpack(tmp_path)) as store, store.reading() as connection:
        linked = connection.execute(sql.select(models.c.valve, models.c.alarm)).all()
        harmless = verdicts.c.verdict.in_(["false-alarm", "no-fault-found"])
        judged = connection.execute(sql.select(verdicts.c.valve, verdicts.c.alarm).where(harmless))
        assert [row for row in linked if row.alarm] == judged.all() != []


def test_periods_that_were_left_out_gain_their_step_and_suspicion():
    revision = importlib.import_module("pipeline.store.migrations.versions.0010_fields_for_prose")
    step = "before its flow at the same opening stepped down by 27% on 2025-01-05 00:00; it learned"
    model = {"left_out": [{"reason": why} for why in (step, "suspected fault", "off")]}
    periods = revision._with_fields(model)["left_out"]
    assert [(one["step"], one["suspect"]) for one in periods] == [(-0.27, 0), (0, 1), (0, 0)]
