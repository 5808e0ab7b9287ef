import math
import os
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from connectors.errors import FeedError
from connectors.files import Files
from connectors.outputs import archive
from connectors.outputs.archive import Archive
from connectors.streams import Batch
from tests.connectors.streams.polling import at, readings, values

DAY = 86400


def table(*seconds, **columns):
    return pa.table(
        {"time": [at(s) for s in seconds], **(columns or {"FT1": [*map(float, seconds)]})}
    )


def stored(folder):
    return Batch(list(Files(folder)))


def test_every_shape_is_read_back_from_the_folder_of_its_day(tmp_path):
    tables = [
        table(DAY - 1, DAY, FT1=[1.0, None], PT2=[math.nan, 2.0]),
        table(1, valve=pa.array(["FV-1"]).dictionary_encode(), command=[3.0]),
        table(2, 3, tag=["TT3", "TT3"], value=[4.0, None]),
    ]
    Archive(tmp_path).keep(tables, at(0))
    assert set(readings(stored(tmp_path))) == {
        (at(DAY - 1), "FT1", 1),
        (at(DAY - 1), "PT2", None),
        (at(DAY), "PT2", 2),
        (at(1), "FV-1.command", 3),
        (at(2), "TT3", 4),
    }
    assert values(stored(tmp_path / "date=2025-03-05")) == [2]


def test_many_flushes_make_few_files_and_no_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "FULL_FLUSHES", 20)
    for run in (range(30), range(30, 40)):
        kept = Archive(tmp_path)
        for second in run:
            kept.keep([table(second)], at(0))
    assert values(stored(tmp_path)) == list(range(40))
    assert len(list(tmp_path.glob("*/*"))) == 3


def test_a_full_disk_spoils_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    kept = Archive(tmp_path)
    kept.keep([table(1)], at(0))
    with monkeypatch.context() as patch, pytest.raises(FeedError, match="No space"):
        patch.setattr(os, "fsync", full)
        kept.keep([table(2)], at(0))
    assert values(stored(tmp_path)) == [1]
    kept.keep([table(2)], at(0))
    assert values(stored(tmp_path)) == [1, 2]


def test_a_file_left_by_a_crash_is_not_read(tmp_path):
    Archive(tmp_path).keep([table(1)], at(0))
    (file,) = tmp_path.glob("*/*")
    file.with_name(f".{file.name}.partial").write_bytes(b"PAR1")
    assert values(stored(tmp_path)) == [1]


def test_retention_deletes_only_its_own_expired_files(tmp_path):
    kept = Archive(tmp_path, retention=timedelta(days=2))
    for day in range(5):
        kept.keep([table(day * DAY)], at(day * DAY))
        if day == 0:
            (tmp_path / "date=2025-03-04" / "mine.parquet").touch()
    assert sorted(path.parent.name[-2:] for path in tmp_path.glob("*/valvewatch-*")) == [
        "06",
        "07",
        "08",
    ]
    assert (tmp_path / "date=2025-03-04" / "mine.parquet").exists()
    assert not (tmp_path / "date=2025-03-05").exists()


def test_a_feed_that_runs_in_next_year_expires_nothing_early(tmp_path):
    kept = Archive(tmp_path, retention=timedelta(days=2))
    for days in (-1, 365):
        time = datetime.now(UTC) + timedelta(days)
        kept.keep([pa.table({"time": [time], "FT1": [1.0]})], time)
    assert len(values(stored(tmp_path))) == 2
