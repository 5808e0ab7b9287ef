import json
from pathlib import Path

import pytest

from connectors.errors import ReadError
from connectors.files import Files, ReadOptions

EXPORTS = Path(__file__).parent / "exports"
EXPECTED = json.loads((EXPORTS / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("blocks", ["whole", "small"])
@pytest.mark.parametrize("name", EXPECTED)
def test_export_is_read_exactly(name, blocks, readings, request):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    expected, options = EXPECTED[name], ReadOptions()
    if expected["options"]:
        option, value = expected["options"]
        with pytest.raises(ReadError, match=option):
            list(Files(EXPORTS / name))
        options = ReadOptions(**{option[2:].replace("-", "_"): value})

    files = Files(EXPORTS / name, options)
    found = readings(files)

    assert len(found) == expected["tags"]
    for part, pairs in expected["readings"].items():
        [tag] = [tag for tag in found if part in tag]
        good = sorted([f"{time}Z", value] for time, value in found[tag] if value != "bad")
        assert good == pairs
    encoding = "utf-16" if "utf16" in name else "latin-1"
    lines = len((EXPORTS / name).read_text(encoding).splitlines())
    assert files.account.used + sum(files.account.set_aside.values()) == lines
