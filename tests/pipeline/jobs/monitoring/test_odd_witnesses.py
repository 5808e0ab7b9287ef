from pipeline.jobs.monitoring import odd_witnesses
from pipeline.store.condition import save_condition
from pipeline.store.database import Store
from tests.pipeline.store.test_condition import row

ROWS = [
    row("A", "capacity", day, odd_witness=tag.strip() or None)
    for day, tag in enumerate("xx xxxxx xxxyyy")
]


def test_a_tag_is_named_once_it_has_been_odd_for_three_days_running():
    assert list(odd_witnesses.lasting(ROWS)) == [ROWS[5], ROWS[14]]


def test_a_monitor_names_the_same_though_each_day_is_saved_apart(tmp_path):
    told = []
    with Store(tmp_path, create=True) as store, store.writing() as connection:
        for one in ROWS:
            save_condition(connection, [one])
            told += odd_witnesses.lasting_now(connection, [one])
    assert told == [ROWS[5], ROWS[14]]
