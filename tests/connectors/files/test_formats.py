import dataclasses
import gzip
import json
import subprocess
import sys
from datetime import UTC, date, datetime, time

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from connectors.errors import ReadError
from connectors.files import Files, JsonLines, ReadOptions, limits

T0, T1 = "2024-03-04T09:00:00", "2024-03-04T09:00:10"
MOMENTS = [datetime.fromisoformat(text) for text in (T0, T1)]
GERMAN = f"Zeit;Durchfluß [m³/h]\r\n{T0};1,5\r\n"


def lines(*rows):
    return b"".join(
        r + b"\n" if isinstance(r, bytes) else f"{json.dumps(r)}\n".encode() for r in rows
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, pack, read):
    assert read(pack(GERMAN.encode(encoding))) == {"Durchfluß": [(T0, 1.5)]}


def test_the_encoding_option_overrules(read):
    text = f"Время;Расход\n{T0};1,5\n".encode("cp1251")
    assert list(read(text, encoding="cp1251")) == ["Расход"]
    with pytest.raises(ReadError, match="--encoding"):
        read(text, encoding="utf-8")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", range(8))
def test_an_accent_may_come_late_and_at_a_block_edge(encoding, padding, read):
    text = "time,tag,value\n" + f"{T0},A,1\n" * 20 + f"{T1},{'x' * padding}{'äö' * 9},2\n" * 9
    assert list(read(text.encode(encoding))) == ["A", "x" * padding + "äö" * 9]


def test_a_workbook_with_notes_and_two_sheets(tmp_path, readings):
    book = openpyxl.Workbook()
    book.active.append(["Exported for maintenance"])
    first, second = book.create_sheet(), book.create_sheet()
    for row in ["Unit 47"], [], ["Time", "A", "B"], [MOMENTS[0], 1.234, "0,5"], [MOMENTS[1], 987]:
        first.append(row)
    for row in ["Date", "Time", "C", "D"], [date(2024, 3, 4), time(9), True, 0.415]:
        second.append(row)
    second["D2"].number_format = "0.0%"
    book.save(tmp_path / "book.xlsx")

    files = Files(tmp_path / "book.xlsx")

    assert readings(files) == {
        "A": [(T0, 1.234), (T1, 987)],
        "B": [(T0, 0.5)],
        "C": [(T0, 1)],
        "D": [(T0, 41.5)],
    }
    assert files.account.used + sum(files.account.set_aside.values()) == 8


def test_clean_parquet_keeps_its_nulls_and_dictionaries(tmp_path):
    times = pa.array(MOMENTS, pa.timestamp("us", "UTC"))
    pq.write_table(
        pa.table({"time": times, "valve": ["a", "b"], "flow": [1.5, None]}), tmp_path / "f"
    )
    [table] = Files(tmp_path / "f")
    assert pa.types.is_dictionary(table["valve"].type)
    assert table["time"].type == times.type
    assert table["flow"].to_pylist() == [1.5, None]


def test_parquet_of_other_types(tmp_path, readings):
    columns = {
        "A": pa.array([1, 2], pa.int16()),
        "on": [True, False],
        "mode": pa.array(["AUTO", "MAN"]).dictionary_encode(),
        "big": pa.array([3.4e38, 1.5], pa.float32()),
        "list": [[1], [2]],
        "__index_level_0__": pa.array(MOMENTS, pa.timestamp("ns")),
    }
    pq.write_table(pa.table(columns), tmp_path / "f.parquet")
    found = readings(Files(tmp_path / "f.parquet", ReadOptions(timezone="UTC+01:00")))
    assert found["A"] == [("2024-03-04T08:00:00", 1), ("2024-03-04T08:00:10", 2)]
    assert [found[tag][0][1] for tag in list(found)[1:]] == [1, 1, "bad"]


def test_partitions_name_the_valve(tmp_path, readings):
    table = pa.table({"time": MOMENTS, "valve": ["FV/1", "FV-2"], "day": [4, 4], "flow": [1, 2]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["day", "valve"])
    assert readings(Files(tmp_path)) == {"FV/1.flow": [(T0, 1)], "FV-2.flow": [(T1, 2)]}


def test_a_folder_of_one_file_a_tag_among_other_files(save, tmp_path, readings):
    save(f"Timestamp,Value\n{T0},1\n", "march/FT101.PV.csv")
    save(gzip.compress(f"Timestamp,Value\n{T1},2\n".encode()), "ZT101.csv.gz")
    save("valve,role,tag\nFV,flow,FT101.PV\n", "tags.csv")
    save(f"valve,start,end,size\nFV,{T0},{T1},5\n", "faults.csv")
    save("lock", "~$book.xlsx")
    files = Files(tmp_path)

    assert readings(files) == readings(files) == {"FT101.PV": [(T0, 1)], "ZT101": [(T1, 2)]}
    assert files.account.used == 2
    assert "tags.csv" in " ".join(files.account.lines())
    assert len(json.loads(json.dumps(dataclasses.asdict(files.account)))["files"]) == 4


@pytest.mark.parametrize("count", [1, 40])
def test_json_lines_in_all_shapes(count, readings):
    chunk = lines(
        *[{"time": f"{T0}Z", "valve": "V", "flow": 1.5, "mode": "AUTO", "running": True}] * count,
        {"time": 1709542810000, "tag": "A", "value": float("nan")},
        {"timestamp": T1, "B": 2, "C": None, "loop1": {"op": 3}},
    )
    assert readings(JsonLines().read(chunk)) == {
        "V.flow": [(T0, 1.5)] * count,
        "V.mode": [(T0, 1)] * count,
        "V.running": [(T0, 1)] * count,
        "A": [(T1, "bad")],
        "B": [(T1, 2)],
        "loop1.op": [(T1, 3)],
    }


@pytest.mark.parametrize(
    "line",
    [
        b'{"time": "2024-',
        b"[1, 2]",
        b'{"time": "2024-03-04T09:00:00Z", "valve": "\xff", "flow": 1}',
        b'{"a":' * 100_000,
        {"flow": 1},
        {"time": "yesterday", "valve": "V", "flow": 1},
        {"time": "03/04/2024 09:00", "valve": "V", "flow": 1},
        {"time": 1e300, "valve": "V", "flow": 1},
        {"time": [1], "valve": "V", "flow": 1},
        {"time": T0, "valve": None, "flow": 1},
    ],
    ids=range(10),
)
def test_a_bad_json_line_costs_only_itself(line, readings):
    good = [{"time": T0, "valve": "V", "flow": 1.5}] * 20
    stream = JsonLines()
    found = readings(stream.read(lines(line, *good)) + stream.read(lines(*good, line, *good)))
    assert found == {"V.flow": [(T0, 1.5)] * 60}
    assert (stream.account.used, sum(stream.account.set_aside.values())) == (60, 2)


def test_a_json_file_is_refused_where_it_is_ambiguous(read):
    with pytest.raises(ReadError, match="--date-order"):
        read(lines({"time": "03/04/2024 09:00", "A": 1}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"x" * (limits.LINE_BYTES + 2)), "line is longer"),
        (b"time" + b",a" * limits.COLUMNS + b"\n", "more columns"),
        (b'{"a":' * 17 + b"1" + b"}" * 17, "nested deeper"),
        (gzip.compress(GERMAN.encode())[:-9], "cut short"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04 and no more", "xlsx"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        (b'[{"a":' * 5000, "nested too deeply"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    ],
    ids=range(9),
)
def test_limits_and_damage_are_named(content, message, read):
    with pytest.raises(ReadError, match=rf"export\.csv: .*{message}"):
        read(content)


def test_tables_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 100)
    times = [datetime.fromtimestamp(1.7e9 + second, UTC) for second in range(250)]
    pq.write_table(pa.table({"time": times, "A": range(250)}), tmp_path / "f")
    assert [len(table) for table in Files(tmp_path / "f")] == [100, 100, 50]


def test_importing_loads_no_heavy_library():
    code = "import sys, connectors.files; print({'pandas', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_workbook_whose_days_and_months_were_swapped_is_refused(tmp_path, readings):
    def read(first):
        book = openpyxl.Workbook()
        for row in ["Time", "FT1"], [first, 1.5], ["14/04/2024 09:00", 2.5]:
            book.active.append(row)
        book.save(tmp_path / "export.xlsx")
        return readings(Files(tmp_path))["FT1"]

    with pytest.raises(ReadError, match="swapped day and month"):
        read(datetime(2024, 12, 4, 9))
    assert [time[:10] for time, _ in read(datetime(2024, 4, 13, 9))] == ["2024-04-13", "2024-04-14"]


@pytest.mark.parametrize("tag", ["FT1", "FV-101.position", "Feed flow", "la vanne de sortie"])
def test_text_that_begins_as_ascii_is_utf_8(save, readings, monkeypatch, tag):
    monkeypatch.setattr("connectors.files.limits.SHOWN_BYTES", 500)
    lines = [f"2024-03-04T09:{minute:02}:00Z,{tag},{minute}.5\n" for minute in range(50)]
    files = Files(save("".join(["time,tag,value\n", *lines, "2024-03-04T10:00:00Z,Kühler,1\n"])))
    assert list(readings(files)) == [tag, "Kühler"]
    assert "text is" not in " ".join(files.account.lines())
