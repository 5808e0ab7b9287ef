from dataclasses import replace

from pipeline.clock import DAY, HOUR, as_datetime
from pipeline.method.condition.record import ConditionRow
from pipeline.store import valve_records
from pipeline.store.condition import latest_condition, load_condition, save_condition

FIRST = 20_000 * DAY


def row(valve, quantity, day, **more):
    return ConditionRow(as_datetime(FIRST + day * DAY), valve, quantity, day, -0.5, 9.25, **more)


DATES = {
    name: as_datetime(FIRST + days * DAY)
    for name, days in (("limit_earliest", 20), ("limit_at", 30), ("limit_latest", 50))
}
ROWS = [
    row("A", "capacity", 0),
    row("A", "capacity", 900, limit=15.0, odd_witness="FT-1", **DATES),
    row("A", "leak", 1),
    row("B", "capacity", 0),
    row("B", "capacity", 2, opening=51.5, predicted_opening=48.0),
]


def test_rows_come_back_as_they_were_saved_however_old(store):
    with store.writing() as connection:
        save_condition(connection, [replace(ROWS[0], value=7.0)])
        save_condition(connection, reversed(ROWS))
        assert load_condition(connection) == ROWS
        assert load_condition(connection, ["B"], FIRST + 2 * DAY + HOUR) == ROWS[4:]
        assert load_condition(connection, []) == []
        assert latest_condition(connection) == [ROWS[1], ROWS[2], ROWS[4]]
        assert latest_condition(connection, ["B"]) == ROWS[4:]


def test_the_record_follows_a_rename_and_ends_with_its_valve(store):
    with store.writing() as connection:
        save_condition(connection, ROWS)
        valve_records.move(connection, "A", "C")
        valve_records.delete(connection, "B")
        assert load_condition(connection) == [replace(one, valve="C") for one in ROWS[:3]]
