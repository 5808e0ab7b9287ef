import tempfile

import numpy as np
import pytest

from pipeline.errors import StoreError
from pipeline.jobs.monitoring.spool import IN_MEMORY, Spool

RECORD = np.dtype([("flag", bool), ("sums", np.float32, (3, 2))], align=True)


def parts(size):
    for number in range(3):
        state = np.zeros(size // RECORD.itemsize // 2, RECORD)
        state["sums"] = number
        yield {"valves": np.array([f"V{number}"]), "state": state}


@pytest.mark.parametrize("size", [1000, IN_MEMORY])
def test_a_spool_gives_back_its_parts_in_order(size):
    for kept, given in zip(Spool(parts(size)), parts(size), strict=True):
        assert kept["valves"] == given["valves"]
        assert np.array_equal(kept["state"], given["state"])


def test_only_a_large_fleet_needs_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert len(list(Spool(parts(1000)))) == 3
    with pytest.raises(StoreError, match="set TMPDIR"):
        Spool(parts(IN_MEMORY))
