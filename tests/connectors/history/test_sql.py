import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sql
from click.testing import CliRunner

import valvewatch
from connectors.errors import FeedError, LoginError, ReadError
from connectors.files import Files, ReadOptions
from connectors.files.window import as_microseconds
from connectors.history import open_historian
from connectors.history.sql import _address
from connectors.streams import Batch, open_source
from tests.connectors.streams.polling import at, look, readings, values
from valvewatch.cli import main

BETWEEN = "WHERE time >= :start AND time < :end"
DOCS = (Path(__file__).parents[3] / "docs" / "sources.md").read_text("utf-8")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def pulled(database, tmp_path):
    def pull(query, tag="A", start=None, end=None, chunk="1d", **options):
        given = {"start": start or at(0), "end": end or at(60), "chunk": chunk, "busy": 1}
        out = tmp_path / "out"
        valvewatch.pull(
            database.url, out, tag=tag, query=query, reading=ReadOptions(**options), **given
        )
        return Batch(list(Files(out)))

    return pull


def test_local_times_are_read_through_the_hour_that_comes_twice(database, pulled):
    database.run("CREATE TABLE log (n int, time timestamp, a float)")
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [{"n": n, "t": f"2024-10-27 {clock}:00"} for n, clock in enumerate(clocks)]
    database.run("INSERT INTO log VALUES (:n, :t, :n + 0.5)", rows)
    start = datetime(2024, 10, 26, 23, 30, tzinfo=UTC)
    query, end = f"SELECT time, a FROM log {BETWEEN} ORDER BY n", start + timedelta(hours=3)
    batch = pulled(query, start=start, end=end, chunk="1h", timezone="Europe/Berlin")
    assert sorted(readings(batch)) == [
        (start + timedelta(minutes=30 * n), "a", n + 0.5) for n in range(6)
    ]


@pytest.mark.parametrize("zone", ["UTC+05:30", "America/Chicago"])
def test_a_column_with_a_zone_is_compared_rightly(postgresql, tmp_path, zone):
    postgresql.run(
        "CREATE TABLE log AS SELECT timestamptz '2025-03-04 00:00:30Z' AS time, 1.5 AS a"
    )
    given = {"start": at(0), "end": at(60), "query": f"SELECT * FROM log {BETWEEN}"}
    [tag] = valvewatch.pull(postgresql.url, tmp_path, tag="a", reading=ReadOptions(zone), **given)
    assert tag.readings == 1


def test_a_tags_name_is_only_ever_a_parameter(database, pulled):
    database.run("CREATE TABLE log (time bigint, name text, value float)")
    hostile = "A'); DROP TABLE log; --"
    database.run("INSERT INTO log VALUES (1741046401, :name, 1.5)", {"name": hostile})
    query = "SELECT time, value FROM log WHERE name = :tag AND time BETWEEN :start_s AND :end_s"
    assert readings(pulled(query, hostile)) == [(at(1), hostile, 1.5)]


def test_it_only_reads(database, pulled, monkeypatch):
    monkeypatch.setattr("connectors.history.pull.RETRIES", ())
    database.run("CREATE TABLE log AS SELECT 1741046401 AS time, 1.5 AS a")
    deletion = "DELETE FROM log WHERE time BETWEEN :start_s AND :end_s RETURNING time, a"
    for query in (deletion, f"WITH x AS (SELECT 1) {deletion}", f"SELECT 1; {deletion}"):
        with pytest.raises((ReadError, FeedError)):
            pulled(query)
    assert len(database.run("SELECT * FROM log")) == 1


def test_a_mistake_in_the_query_is_not_tried_again(database, pulled, caplog):
    database.run("CREATE TABLE log (time timestamp, a float)")
    with pytest.raises(ReadError, match="lgo"):
        pulled(f"SELECT * FROM lgo {BETWEEN}")
    assert "trying again" not in caplog.text


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_parameter_may_be_cast(database, pulled, caplog):
    database.run("CREATE TABLE log AS SELECT timestamptz '2025-03-04 00:00:01Z' AS time, 1.5 AS a")
    query = "SELECT * FROM log WHERE time >= :start::timestamp AND time < :end::timestamp"
    assert values(pulled(query, "a")) == [1.5]
    assert "timezone" not in caplog.text


def test_codes_of_unknown_meaning_stop_a_pull_until_they_are_explained(database, pulled):
    database.run("CREATE TABLE log (time timestamp, tag text, value float, quality int)")
    rows = [{"t": f"2025-03-04 00:00:0{n}", "q": n} for n in range(2)]
    database.run("INSERT INTO log VALUES (:t, 'A', 1.5, :q)", rows)
    with pytest.raises(ReadError, match="needs --good-quality"):
        pulled(f"SELECT * FROM log {BETWEEN}")
    assert values(pulled(f"SELECT * FROM log {BETWEEN}", good_quality="0")) == [1.5, None]


def test_the_recipe_for_ignition(database, pulled):
    database.run("CREATE TABLE sqlth_te AS SELECT 7 AS id, 'unit2/ft101' AS tagpath")
    database.run(
        "CREATE TABLE sqlth_1_data (tagid int, intvalue bigint, floatvalue float,"
        " stringvalue text, dataintegrity int, t_stamp bigint)"
    )
    database.run("INSERT INTO sqlth_te VALUES (8, 'unit2/mode')")
    rows = ["7, NULL, 1.5, NULL, 192", "7, 2, NULL, NULL, 192", "7, NULL, 9, NULL, 500"]
    for second, row in enumerate([*rows, "8, NULL, NULL, 'CAS', 192"]):
        database.run(f"INSERT INTO sqlth_1_data VALUES ({row}, 174104640{second}000)")
    [query] = re.findall(r"(?s)```sql\n(-- Ignition.*?)```", DOCS)
    found = sorted(readings(pulled(query, ["Unit2/FT101", "Unit2/Mode"])))
    assert [value for _, _, value in found] == [1.5, 2, None, 2]


@pytest.mark.parametrize("recipe", re.findall(r"(?s)```sql\n(.*?)```", DOCS))
def test_each_recipe_is_a_query_that_is_taken(sqlite, recipe):
    sqlite.run("CREATE TABLE log (time)")
    open_historian(sqlite.url, recipe).close()


@pytest.mark.parametrize(
    ("source", "query", "message"),
    [
        ("postgresql://me:s3cret@127.0.0.1/plant", "", "VALVEWATCH_SQL_PASSWORD"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Ds3cret", "", "VALVEWATCH_SQL_PASSWORD"),
        ("sqlite:///absent.db", "", "no SQLite database"),
        ("ftp://127.0.0.1", f"SELECT * FROM log {BETWEEN}", "no source"),
        ("postgresql://127.0.0.1/plant", None, "needs --query"),
        ("postgresql://127.0.0.1/plant", "SELECT * FROM log", "must limit the time"),
        ("postgresql://127.0.0.1/plant", "SELECT :begin", "has :begin"),
    ],
)
def test_what_cannot_work_is_refused_before_any_connection(source, query, message):
    with pytest.raises(ReadError, match=message) as error:
        open_historian(source, query)
    assert "s3cret" not in str(error.value)


def test_the_command_takes_a_tags_file_and_a_file_of_the_query(sqlite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sqlite.run("CREATE TABLE log AS SELECT datetime('now', '-1 hour') time, 'FV1' valve, 1.5 flow")
    Path("tags.csv").write_text("valve,role,tag\nFV1,flow,flow\nFV1,position,ZT1\n")
    Path("log.sql").write_text(f"-- Note: it's wide\nSELECT * FROM log {BETWEEN};\n", "utf-16")
    words = f"pull {sqlite.url} --from 2d --out out --query log.sql --format jsonl".split()
    assert "--tags" in CliRunner().invoke(main, words).stderr
    result = CliRunner().invoke(main, [*words, "--tags", "tags.csv"])
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"tag": "FV1.flow", "readings": 1, "note": None},
        {"tag": "ZT1", "readings": 0, "note": "no readings"},
    ]
    assert [tag for _, tag, _ in readings(Batch(list(Files("out"))))] == ["FV1.flow"]


@pytest.mark.parametrize("test", ["log.tag IN :tags", '"tag" = :tag'])
def test_tags_match_in_any_letter_case(database, pulled, test):
    database.run("CREATE TABLE log (time timestamp, tag text, value float)")
    rows = [{"n": name} for name in ("Unit2.Ft101", "ZT101")]
    database.run("INSERT INTO log VALUES ('2025-03-04 00:00:01', :n, 1.5)", rows)
    batch = pulled(f"SELECT * FROM log {BETWEEN} AND {test}", ["UNIT2.ft101", "ZT101"])
    assert sorted(tag for _, tag, _ in readings(batch)) == ["Unit2.Ft101", "ZT101"]


@pytest.mark.parametrize(("step", "indexed"), [(60, False), (70, False), (60, True), (70, True)])
def test_local_times_ordered_by_time_are_never_misdated(database, pulled, caplog, step, indexed):
    """Where an index sorts them and no time comes twice, nothing tells the two passes apart."""
    start, berlin = datetime(2024, 10, 26, 23, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    times = [start + timedelta(seconds=second) for second in range(0, 4 * 3600, step)]
    sent = [(time, tag, n + 0.5) for n, time in enumerate(times) for tag in "AB"]
    rows = [{"t": f"{t.astimezone(berlin):%F %T}", "n": tag, "v": value} for t, tag, value in sent]
    database.run("CREATE TABLE log (n serial, time timestamp, tag text, value float)")
    database.run("INSERT INTO log (time, tag, value) VALUES (:t, :n, :v)", rows)
    database.run("CREATE VIEW sorted AS SELECT * FROM log ORDER BY time, n LIMIT 9999")
    query = f"SELECT time, tag, value FROM {'sorted' if indexed else 'log'} {BETWEEN} ORDER BY time"
    batch = pulled(query, ["A", "B"], start, start + timedelta(hours=4), timezone="Europe/Berlin")
    kept = [one for one in sent if (step, indexed) != (70, True) or one[0].hour not in (0, 1)]
    assert sorted(readings(batch)) == kept
    assert (f"comes twice ({len(sent) - len(kept)})" in caplog.text) == (kept != sent)


def test_a_previous_value_that_is_dated_at_the_querys_start_is_no_reading(sqlite):
    """The query answers as AVEVA's Delta retrieval does to `DateTime >= :start`."""
    query = (
        f"SELECT * FROM log {BETWEEN} UNION ALL SELECT * FROM"
        " (SELECT :start, tag, value FROM log WHERE time < :start ORDER BY time DESC LIMIT 1)"
    )
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=4)
    sent = [(start + timedelta(seconds=10 * n), "A", n + 0.5) for n in range(1100)]
    rows = [{"t": f"{time:%F %T}", "v": value} for time, _, value in sent]
    sqlite.run("CREATE TABLE log (time, tag, value)")
    sqlite.run("INSERT INTO log VALUES (:t, 'A', :v)", rows[:60])
    with open_source(sqlite.url, ["A"], query=query, since=as_microseconds(start) - 1) as source:
        assert readings(look(source)) == sent[:60]
        sqlite.run("INSERT INTO log VALUES (:t, 'A', :v)", rows[60:])
        assert readings(look(source)) == sent[60:]


def test_the_password_reaches_a_driver_that_is_given_only_odbc_connect(monkeypatch):
    monkeypatch.setenv("VALVEWATCH_SQL_PASSWORD", "s3;c}ret")
    address = _address("mssql+pyodbc:///?odbc_connect=DSN%3Dplant%3BUID%3Dreader%3B")
    [given], _ = address.get_dialect()().create_connect_args(address)
    assert given == "DSN=plant;UID=reader;PWD={s3;c}}ret}"


def test_a_refused_password_is_not_tried_again(sqlite, tmp_path, monkeypatch):
    def refuse(*_):
        tries.append(1)
        raise sql.exc.OperationalError(None, None, OSError("password authentication failed"))

    sqlite.run("CREATE TABLE log (time)")
    tries, query = [], f"SELECT * FROM log {BETWEEN}"
    monkeypatch.setattr(sql.Engine, "connect", refuse)
    with pytest.raises(LoginError, match="VALVEWATCH_SQL_PASSWORD"):
        valvewatch.pull(sqlite.url, tmp_path, tag="A", start="1h", query=query)
    assert tries == [1]
