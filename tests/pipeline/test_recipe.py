"""The relation that docs/development.md adds as an example works as it says."""

import re
from pathlib import Path

import valvewatch
from pipeline.method.relations import KINDS

GUIDE = Path(__file__).parents[2] / "docs" / "development.md"
PLANT = {"valves": 1, "period": "2min", "all_tags": True, "nuisances": "setpoints"}


def test_a_new_relation_is_one_file_and_one_line(tmp_path, monkeypatch):
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[1], file := {})
    monkeypatch.setitem(KINDS, "back-pressure", file["BackPressure"]())
    valvewatch.fit(valvewatch.simulate(days=4, **PLANT).table(), tmp_path, model="trend")

    week = valvewatch.simulate(start="2025-01-05", days=2, **PLANT).table().to_pandas()
    week.loc[len(week) // 2 :, "outlet_pressure"] *= 1.6
    events = valvewatch.replay(week, tmp_path, report=tmp_path / "report.html").events
    assert [(one.kind, one.signal, one.check) for one in events] == [
        ("process", "outlet_pressure", "Check the line downstream")
    ]
    assert not valvewatch.retrain(week, tmp_path)[0].inspect
