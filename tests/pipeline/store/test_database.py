from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pipeline.clock import DAY
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.errors import InputError, StoreError
from pipeline.jobs.monitoring.monitor import now  # Its module imports every table.
from pipeline.store import database, models
from pipeline.store.database import Store
from pipeline.store.settings import load_setting, save_setting
from pipeline.store.summaries import load_summaries, save_summaries
from pipeline.store.summaries import summaries as stored
from tests.monitored import PLANT, plant
from tests.servers import wait_until
from valvewatch import replay, simulate


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), database.metadata) == []


def test_an_absent_or_newer_store_is_refused(location):
    with pytest.raises(InputError, match="run `valvewatch fit` first"):
        Store(location)
    with Store(location, create=True) as store, store.writing() as connection:
        connection.execute(sql.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer valvewatch, in format 9999"):
        Store(location)


def test_a_transaction_is_whole_and_a_reader_sees_one_moment(store):
    with pytest.raises(KeyError), store.writing() as connection:
        save_setting(connection, "a", 1)
        raise KeyError
    with store.reading() as reader:
        assert load_setting(reader, "a") is None
        with store.writing() as writer:
            save_setting(writer, "a", 2)
        assert load_setting(reader, "a") is None


def test_writers_take_turns(store):
    def count(_):
        with store.writing() as connection:
            save_setting(connection, "n", [(load_setting(connection, "n") or [0])[0] + 1])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(30)))
    with store.reading() as connection:
        assert load_setting(connection, "n") == [30]


def test_a_locked_store_is_named(store, location, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.05)
    with store.writing(), Store(location) as other:  # noqa: SIM117
        with pytest.raises(StoreError, match=r"cannot use the store .*lock"), other.writing():
            pass


def test_a_lock_is_seen_while_it_is_held(store):
    def is_held():
        with store.reading() as connection:
            return store.is_held(connection, 2**62)

    with store.holding(2**62):
        assert is_held()
    assert wait_until(lambda: not is_held())


def test_those_who_look_at_a_free_lock_do_not_see_each_other(tmp_path):
    with Store(tmp_path, create=True) as store, store.reading() as connection:
        (tmp_path / "7.lock").touch()
        with ThreadPoolExecutor(4) as pool:
            assert not any(pool.map(lambda _: store.is_held(connection, 7), range(400)))
        assert not store.is_held(connection, 8) and not (tmp_path / "8.lock").exists()


def test_stored_models_score_as_before(store, location):
    assert replay(plant().live, location).events == plant().events
    with store.reading() as connection:
        assert list(models.list_valves(connection)) == list(plant().valves)


def test_summaries_are_replaced_as_their_hour_fills(store):
    engine = Engine(plant().models)
    summaries, table = Summaries(engine), simulate(duration="90min", **PLANT).table()
    for half in (table[:600], table[600:]):
        with store.writing() as connection:
            for step in engine.feed(half):
                save_summaries(connection, summaries.add(step))
            save_summaries(connection, summaries.unfinished())
    with store.reading() as connection:
        rows = load_summaries(connection).to_pylist()
    rows = [row for row in rows if (row["valve"], row["signal"]) == ("FV-101", "position")]
    assert [row["healthy"] + row["warming_up"] + row["out_of_range"] for row in rows] == [360, 180]
    positions = table.to_pandas().query("valve == 'FV-101'")["position"][360:]
    assert rows[1]["measured"] == pytest.approx(positions.mean())
    assert (rows[1]["least"], rows[1]["most"]) == (positions.min(), positions.max())


def test_summaries_expire_after_400_days(store):
    def save(valve, days_ago):
        start = (now() // DAY - days_ago) * DAY
        row = dict.fromkeys(stored.c.keys(), 0) | {"valve": valve, "signal": "flow", "start": start}
        with store.writing() as connection:
            save_summaries(connection, pa.Table.from_pylist([row]))
            return load_summaries(connection)["valve"].to_pylist()

    save("A", 700), save("B", 700)
    assert save("A", 300) == ["A", "A", "B"]
    assert save("A", 299) == ["A", "A", "B"]
    assert save("A", -5000) == ["A", "A", "A", "B"]


def test_postgresql_is_not_awaited_for_ever(postgres):
    with Store(postgres.new_database(), create=True) as store, store.reading() as connection:
        settings = connection.connection.driver_connection.info.get_parameters()
    assert {"connect_timeout", "keepalives_idle", "tcp_user_timeout"} <= settings.keys()
