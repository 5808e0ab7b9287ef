import contextlib
import csv
import io
import json
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from connectors.errors import ReadError
from connectors.files import Files, JsonLines, ReadOptions

EXPORTS = sorted((Path(__file__).parent / "exports").glob("*.[ct][sx][vt]"))
SPELLINGS = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %H:%M:%S"]


def resaved(rng, times, values):
    """Write readings in a random dialect."""
    spelling, separator = rng.choice(SPELLINGS), rng.choice(",;\t|")
    marks = str.maketrans(",.", rng.choice([",.", ".,", " ,"]))
    grouping = rng.choice([",", ""])
    case = rng.choice([str.upper, str.lower, str.title])

    def cell(value):
        return "I/O Timeout" if value == "bad" else f"{value:{grouping}.2f}".translate(marks)

    stamps = [time.strftime(spelling) for time in times]
    layout = rng.choice(["wide", "long", "pairs"])
    if layout == "long":
        header = [case("tag name"), case("timestamp"), case("value")]
        rows = [[tag, t, cell(values[tag][i])] for i, t in enumerate(stamps) for tag in values]
    elif layout == "wide":
        header = [case("timestamp"), *values]
        rows = [[t, *(cell(v[i]) for v in values.values())] for i, t in enumerate(stamps)]
    else:
        header = [name for tag in values for name in (case("time"), tag)]
        rows = [[c for v in values.values() for c in (t, cell(v[i]))] for i, t in enumerate(stamps)]
    rows = rows[:: rng.choice([1, -1])]
    for extra in rng.sample([header, [], []], 2):
        rows.insert(rng.randrange(1, len(rows)), extra)
    rows = [*rng.choice([[], [["Trend; unit 4, März"], []]]), header, *rows, ["End of report"]]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    ending = rng.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    trailing = rng.choice([[], [""]])
    writer.writerows(row + trailing for row in rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), len(rows)


@pytest.mark.parametrize("seed", range(80))
def test_any_dialect_gives_the_same_readings(seed, save, readings, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr("connectors.files.text.FIRST_BYTES", rng.choice([700, 1 << 16]))
    monkeypatch.setattr("connectors.files.limits.BLOCK_BYTES", rng.randrange(300, 3000))
    start = datetime(2024, rng.randint(4, 9), 12, rng.randrange(24))
    times = [start + timedelta(seconds=2407 * step) for step in range(rng.randint(40, 90))]
    values = {
        tag: ["bad" if rng.random() < 0.05 else round(rng.uniform(-50, 3000), 2) for _ in times]
        for tag in ["47FIC210.OP", "Größe", "U4/ZT-1"][: rng.randint(1, 3)]
    }
    content, lines = resaved(rng, times, values)

    files = Files(save(content))
    found = {tag: sorted(pairs) for tag, pairs in readings(files).items()}

    stamps = [time.isoformat() for time in times]
    assert found == {tag: list(zip(stamps, values[tag], strict=True)) for tag in values}
    assert files.account.used + sum(files.account.set_aside.values()) == lines


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 12)):
        at = rng.randrange(len(content) if rng.random() < 0.5 else min(150, len(content)))
        content[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(
            [b"", b'"', b"\n", b"\r", b",", b";", b":", b"\0", b"\xff", b"9" * 20, b"{", b"-", b" "]
        )
    return bytes(content)


@pytest.mark.parametrize("seed", range(10))
def test_damage_is_read_or_refused_but_never_a_crash(seed, save):
    rng, tables = random.Random(seed), []
    for path in EXPORTS:
        with contextlib.suppress(ReadError):
            content = damaged(rng, path.read_bytes())
            tables += Files(save(content), ReadOptions("Europe/Berlin", "dmy"))
    assert tables
    for table in tables:
        table.validate(full=True)
        assert not any(table[name].null_count for name in {"time", "tag"} & set(table.column_names))


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_stream_gives_the_same_in_any_chunks(seed, readings):
    rng = random.Random(seed)
    rows = [
        {"time": f"2024-03-04T09:00:{i:02}Z", "valve": f"V{i % 3}", "flow": i / 8, "mode": "AUTO"}
        for i in range(60)
    ]
    lines = io.BytesIO(damaged(rng, "\n".join(map(json.dumps, rows)).encode())).readlines()
    whole, pieces, size = JsonLines(), JsonLines(), rng.choice([1, 7, 20])

    at_once = whole.read(b"".join(lines))
    chunks = [b"".join(lines[i : i + size]) for i in range(0, len(lines), size)]

    assert readings(at_once) == readings(t for chunk in chunks for t in pieces.read(chunk))
    assert whole.account.used + sum(whole.account.set_aside.values()) == len(lines)
    assert whole.account.used >= 36


@pytest.mark.parametrize("seed", range(10))
def test_whole_blocks_of_json_read_as_single_lines_do(seed, readings):
    rng = random.Random(seed)
    values = [None, "NaN", float("nan"), 7e80, *(i / 8 for i in range(40))]
    rows = [
        {"time": 1_709_542_800 + i, "valve": rng.choice(["V1", "V: NaN, 2"])}
        | {key: rng.choice(values) for key in ("flow", "pv", f"x{i // 150}") if rng.random() < 0.8}
        for i in range(300)
    ]
    spacing = rng.choice([(",", ":"), (", ", ": ")])
    lines = [json.dumps(row, separators=spacing).encode() + b"\n" for row in rows]
    singly, blocks = JsonLines(), JsonLines()

    wanted = readings(table for line in lines for table in singly.read(line))
    chunks = [b"".join(lines[i : i + 50]) for i in range(0, len(lines), 50)]

    assert readings(table for chunk in chunks for table in blocks.read(chunk)) == wanted
    assert blocks.account == singly.account
