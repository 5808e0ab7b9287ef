import json
import random
import signal
import subprocess
import sys

import pytest

from connectors.errors import ReadError
from connectors.streams import open_source, pipe
from tests.connectors.streams.polling import at, gather, readings, row, values


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(data, size=1 << 20):
        (tmp_path / "input").write_bytes(data)
        monkeypatch.setattr(pipe, "READ_SIZE", size)
        monkeypatch.setattr("connectors.streams.backlog.CAPACITY", size)
        with (tmp_path / "input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            with open_source("-", []) as source:
                return gather(source)

    return read


def line(fields):
    return json.dumps(fields).encode() + b"\n"


def test_the_three_shapes_mix(read):
    time = at(0).isoformat()
    data = line(row(0, 1)) + line({"time": time, "PT2": 2, "MODE": "Auto"})
    data += line({"time": time, "valve": "FV-1", "command": 3}).strip()
    assert sorted(readings(read(data))) == [
        (at(0), tag, value)
        for tag, value in [("FT1", 1), ("FV-1.command", 3), ("MODE", 1), ("PT2", 2)]
    ]


BROKEN = [
    b"garbage",
    b'{"time": "2025-03-04T00:00:00Z", "tag": "FT1", "val',
    b'{"time": "yesterday", "tag": "FT1", "value": 1}',
    b'{"tag": "FT1", "value": 1}',
    b"[1, 2]",
    b"null",
    b"\xff\xfe\x00",
    b'{"time": ' + b"[" * 5000,
]


@pytest.mark.parametrize("seed", range(4))
def test_a_malformed_line_costs_only_itself_however_the_input_is_cut(read, seed):
    chance = random.Random(seed)
    lines = [line(row(second)) for second in range(40)]
    for broken in BROKEN:
        lines.insert(chance.randrange(len(lines)), broken + b"\n")
    whole, cut = (read(b"".join(lines), size) for size in (1 << 20, chance.randrange(30, 300)))
    assert readings(whole) == readings(cut) == [(at(n), "FT1", n) for n in range(40)]
    assert whole.rejects == cut.rejects
    assert whole.rejects.total() == len(BROKEN)


@pytest.mark.parametrize("size", [7, 1 << 20])
def test_csv_as_a_spreadsheet_saves_it(read, size):
    batch = read(
        b"\xef\xbb\xbftime,valve,command,mode\r\n"
        b'2025-03-04T00:00:00Z,"FV,1",5.5,MAN\r\n'
        b'2025-03-04T00:00:01Z,"FV-2,6,\r\n\r\n'
        b"2025-03-04T00:00:02Z,FV-2\r\n"
        b"2025-03-04T00:00:03Z,007,7,\r\n"
        b"time,tag,value\n2025-03-04T00:00:04Z,FT1,Bad Input",
        size,
    )
    assert readings(batch) == [
        (at(0), "FV,1.command", 5.5),
        (at(0), "FV,1.mode", 0),
        (at(3), "007.command", 7),
        (at(4), "FT1", None),
    ]
    assert batch.rejects.total() == 2


def test_input_of_another_format_is_refused(read):
    with pytest.raises(ReadError, match="neither JSON Lines nor"):
        read(b"1;2;3\n" * 200)


@pytest.mark.parametrize("size", [100_000, 1 << 20])
def test_an_overlong_line_is_counted(read, size):
    long = b"x" * (pipe.MAX_LINE + 1)
    batch = read(line(row(1)) + long + b"\n" + line(row(2)) + long, size)
    assert values(batch) == [1, 2]
    assert batch.rejects == {"line too long": 2}


WATCH = """
from connectors.streams import open_source
try:
    with open_source("-", []) as source:
        source.poll(0.1)
        print("waiting", flush=True)
        source.poll({timeout})
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("timeout", [0] if sys.platform == "win32" else [0, 1000])
def test_exit_and_ctrl_c_are_clean_while_the_reader_is_blocked(timeout):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WATCH.format(timeout=timeout)], **pipes) as child:
        assert child.stdout.readline().strip() == b"waiting"
        if timeout:
            child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0
        assert child.stderr.read() == b""
