import json
import math
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import valvewatch
from valvewatch.cli import main

START = datetime(2024, 3, 4, 9, tzinfo=UTC)


def run(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def rows(path):
    return sorted(
        (row["tag"], (row["time"] - START).seconds, "bad" if math.isnan(v := row["value"]) else v)
        for row in pq.read_table(path).to_pylist()
    )


def test_by_valve_columns_become_tags_and_bad_readings_stay(tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.parquet"
    source.write_text(f"time,valve,command,flow\n{START},A,1.5,Bad Input\n{START},B,2.5,\n")

    result = run(source, "--out", out, "--format", "jsonl")

    assert json.loads(result.stdout)["bad_readings"] == {"'Bad Input'": 1}
    assert pq.read_schema(out) == pa.schema(
        {"time": pa.timestamp("us", "UTC"), "tag": pa.string(), "value": pa.float64()}
    )
    assert rows(out) == [("A.command", 0, 1.5), ("A.flow", 0, "bad"), ("B.command", 0, 2.5)]
    valvewatch.convert(out, tmp_path / "again.parquet")
    assert rows(tmp_path / "again.parquet") == rows(out)


def test_a_long_table_may_name_its_valves(tmp_path):
    (tmp_path / "in.csv").write_text(f"time,valve,tag,value\n{START},A,flow,1\n{START},B,pv,2\n")
    valvewatch.convert(tmp_path / "in.csv", tmp_path / "out")
    assert rows(tmp_path / "out") == [("A.flow", 0, 1), ("B.pv", 0, 2)]


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_files_in_any_order_give_each_reading_once(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("connectors.files.long_parquet.SORTED_ROWS", 997)
    monkeypatch.setattr("connectors.files.long_parquet.GROUP_ROWS", 700)
    rng, wanted = random.Random(seed), set()
    (tmp_path / "in").mkdir()
    for number in range(rng.randint(1, 4)):
        first = 400 * rng.randrange(4)
        seconds = [*range(first, first + 401)][:: rng.choice([1, -1])] * rng.choice([1, 1, 2])
        wanted |= {(tag, second, second / 4) for second in seconds for tag in "XY"}
        stamped = [(START + timedelta(seconds=second), second / 4) for second in seconds]
        wide = ["time,X,Y", *(f"{time},{value},{value}" for time, value in stamped)]
        long = ["time,tag,value", *(f"{t},{tag},{v}" for t, v in stamped for tag in "XY")]
        (tmp_path / "in" / f"{number}.csv").write_text("\n".join(rng.choice([wide, long])))

    valvewatch.convert(tmp_path / "in", tmp_path / "out")

    assert rows(tmp_path / "out") == sorted(wanted)


def test_a_good_reading_replaces_a_bad_one_and_different_ones_are_kept(tmp_path):
    (tmp_path / "in.csv").write_text(f"time,A,B\n{START},Bad,1\n{START},1.5,2\n")
    account = valvewatch.convert(tmp_path / "in.csv", tmp_path / "out")
    assert rows(tmp_path / "out") == [("A", 0, 1.5), ("B", 0, 1), ("B", 0, 2)]
    assert "all kept (1)" in account.lines()[-1]


def test_a_refusal_exits_2_and_leaves_the_old_output(tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.parquet"
    source.write_text("time,A\n03/04/2024 09:00,1\n")
    out.write_text("earlier")

    result = run(source, "--out", out)

    assert (result.exit_code, out.read_text()) == (2, "earlier")
    assert "--date-order" in result.stderr
    assert sorted(tmp_path.iterdir()) == [source, out]
    assert run(source, "--out", out, "--date-order", "mdy").exit_code == 0
    assert rows(out) == [("A", 0, 1)]


def test_an_input_is_never_overwritten(tmp_path):
    source, text = tmp_path / "in.csv", f"time,A\n{START},1\n"
    source.write_text(text)
    for given in source, tmp_path:
        assert run(given, "--out", source).exit_code == 2
    assert source.read_text() == text


def test_parquet_is_not_written_under_the_name_of_another_format(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(f"time,A\n{START},1.5\n")
    result = run(source, "--out", tmp_path / "out.csv")
    assert result.exit_code == 2
    assert "out.parquet" in result.output
