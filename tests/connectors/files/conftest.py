import math

import pytest

from connectors.files import Files, ReadOptions


def flatten(tables):
    """Return {tag: [(ISO time, value)]} in the order read, with "bad" for NaN."""
    found = {}
    for row in (row for table in tables for row in table.to_pylist()):
        time = row.pop("time").isoformat().removesuffix("+00:00")
        prefix = f"{row.pop('valve')}." if "valve" in row else ""
        for tag, value in ({row["tag"]: row["value"]} if "tag" in row else row).items():
            if value is not None:
                reading = time, "bad" if math.isnan(value) else value
                found.setdefault(prefix + tag, []).append(reading)
    return found


@pytest.fixture(scope="session")
def readings():
    return flatten


@pytest.fixture
def save(tmp_path):
    def save(content, name="export.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: flatten(Files(save(content), ReadOptions(**options)))


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few lines span many blocks, as a large file's do."""
    monkeypatch.setattr("connectors.files.text.FIRST_BYTES", 256)
    monkeypatch.setattr("connectors.files.limits.BLOCK_BYTES", 256)
