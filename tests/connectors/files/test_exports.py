import json
from datetime import datetime
from pathlib import Path

import pytest

from connectors.errors import ReadError
from connectors.files import Files, ReadOptions

HERE = Path(__file__).parent
EXPECTED = {
    f"{folder}/{name}": expected
    for folder in ("exports", "exports-2", "exports-3")
    for name, expected in json.loads((HERE / folder / "expected.json").read_bytes()).items()
}
REFUSALS = {
    "exports-2/unit-prefix-changes.csv": "line 3: PT88 is in bar here, but in mbar before",
    "exports-2/rows-widen-midway.csv": "line 1[0-9]: from here the lines have more cells",
}


@pytest.mark.parametrize("blocks", ["whole", "small"])
@pytest.mark.parametrize("name", EXPECTED)
def test_export_is_read_exactly(name, blocks, readings, request):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    expected, options = EXPECTED[name], ReadOptions()
    if name in REFUSALS:
        assert expected["may_refuse"]
        with pytest.raises(ReadError, match=REFUSALS[name]):
            list(Files(HERE / name))
        return
    if expected["options"]:
        option, value = expected["options"]
        with pytest.raises(ReadError, match=option):
            list(Files(HERE / name))
        options = ReadOptions(**{option[2:].replace("-", "_"): value})

    files = Files(HERE / name, options)
    found = readings(files)

    assert expected["tags"] in (None, len(found))
    for part, pairs in expected["readings"].items():
        own = [pair for tag in found if part in tag for pair in found[tag]]
        good = sorted((datetime.fromisoformat(f"{t}Z"), v) for t, v in own if v != "bad")
        assert good == [(datetime.fromisoformat(time), value) for time, value in pairs]
    if (HERE / name).is_file() and not name.endswith(".json"):
        encoding = "utf-16" if "utf16" in name else "latin-1"
        lines = len((HERE / name).read_text(encoding).splitlines())
        assert files.account.used + sum(files.account.set_aside.values()) == lines
