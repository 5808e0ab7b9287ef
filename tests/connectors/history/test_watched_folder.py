import gzip
import os

import pytest

from connectors.files.window import as_microseconds
from connectors.streams import Batch, open_source
from connectors.streams.folder import PATIENCE
from connectors.streams.source import OLD
from tests.connectors.streams.polling import at, values


def export(*seconds):
    return "time,A\n" + "".join(f"{at(second).isoformat()},{second}\n" for second in seconds)


@pytest.fixture
def look(tmp_path):
    """Looks at the folder so many times, as its thread would."""
    with open_source(str(tmp_path), ["A"]) as source:
        yield lambda times=2: Batch.join([one for _ in range(times) for one in source.news()])


def test_overlapping_files_in_any_order_give_each_reading_once(tmp_path, look):
    (tmp_path / "a.csv").write_text(export(5, 4, 3))
    assert not look(1).tables
    (tmp_path / "b.csv").write_text(export(3, 2, 1))
    (tmp_path / "tags.csv").write_text("valve,role,tag\nFV1,flow,A\n")
    assert values(look()) == [1, 2, 3, 4, 5]
    (tmp_path / "a.csv").write_text(export(7, 6, 5, 4))
    assert values(look()) == [6, 7]
    assert look() == Batch()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_half_written_file_is_waited_for(tmp_path, look, name):
    text = export(1, 118).encode()
    whole = gzip.compress(text) if name.endswith("gz") else text
    (tmp_path / name).write_bytes(whole[:-2])
    assert look(PATIENCE) == Batch()
    (tmp_path / name).write_bytes(whole)
    assert values(look()) == [1, 118]


def test_a_file_that_stays_odd_holds_up_no_other_for_long(tmp_path, look):
    (tmp_path / "unended.csv").write_text(export(1).rstrip())
    (tmp_path / "ambiguous.csv").write_text("time,A\n03/04/2025 09:00,1\n")
    batch = look(2 * PATIENCE)
    assert values(batch) == [1]
    assert len(batch.gaps) == 1 and "--date-order" in batch.gaps[0]


def test_lines_that_are_set_aside_are_counted_and_their_file_is_named(tmp_path, look, caplog):
    (tmp_path / "a.csv").write_text(export(*range(30)) + "\nsoon,5\n" + export(30)[7:])
    batch = look()
    assert values(batch) == list(range(31)) and batch.rejects == {"no readable time": 1}
    assert "a.csv: no readable time (1)" in caplog.text


def test_a_file_that_is_moved_in_with_its_old_date_is_counted(tmp_path):
    scored = [{"A": as_microseconds(at(10 * 86400))}]
    with open_source(str(tmp_path), ["A"], scored=scored) as source:
        list(source.news())
        (old := tmp_path / "old.csv").write_text(export(1, 2))
        os.utime(old, (at(3).timestamp(),) * 2)
        assert Batch.join([*source.news(), *source.news()]).rejects == {OLD: 2}
