import json

import numpy as np
import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.errors import InputError
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.session import Settings
from pipeline.store.database import Store
from tests.fleets import as_table, loop
from valvewatch.cli import main

RANDOM = np.random.default_rng(0)


def readings(start="2025-01-01", gain=2.0):
    """The flow is `gain` times the position, at a pressure drop of 4."""
    frame = loop(start=np.datetime64(start)).assign(valve="FV-1", outlet_pressure=2.0)
    frame["inlet_pressure"] = 6 + 0.3 * np.sin(np.arange(len(frame)) / 170)
    frame["outlet_pressure"] += RANDOM.normal(0, 0.002, len(frame))
    frame["flow"] *= gain / 2 * np.sqrt((frame["inlet_pressure"] - 2) / 4)
    return frame


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    valvewatch.fit(readings(), folder, model="trend")
    return folder


def test_it_follows_the_physics_and_says_what_it_assumed(store):
    (flow,) = valvewatch.predict("fv-1", {"Position": "52%", "inlet_pressure": 6.2}, store)
    assert flow.expected == pytest.approx(104 * np.sqrt(4.2 / 4), rel=0.01)
    assert flow.low < flow.expected < flow.high < 1.1 * flow.expected
    assert flow.assumed == ("outlet_pressure",) and not flow.extrapolated


def test_a_command_leads_on_to_the_flow(store):
    position, flow = valvewatch.predict("FV-1", {"command": 48}, store)
    assert (position.expected, flow.expected) == pytest.approx((48, 96), rel=0.01)


def test_outside_what_was_learned_it_says_so_and_the_band_still_holds_the_truth(store):
    (flow,) = valvewatch.predict("FV-1", {"position": 70, "inlet_pressure": 8}, store)
    assert flow.extrapolated and len(flow.outside) == 2
    assert flow.low < 140 * np.sqrt(6 / 4) < flow.high


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "give some of command, position"),
        (["stroke=3"], "has no 'stroke'"),
        (["position=4,5"], "give a number"),
        (["position=nan"], "give a number"),
        (["position=150"], "runs from 0 to 100"),
        (["position"], "as in position=60"),
        (["position=50", "Position=51"], "twice"),
    ],
)
def test_bad_input_is_named(store, words, said):
    result = CliRunner().invoke(main, ["models", "predict", "FV-1", *words, "--store", str(store)])
    assert result.exit_code == 2 and said in result.output


def test_the_command(store):
    words = ["models", "predict", "FV-1", "position=70", "--store", str(store)]
    assert "Outside what was learned" in CliRunner().invoke(main, words).output
    row = json.loads(CliRunner().invoke(main, [*words, "--format", "jsonl"]).output)
    assert row["signal"] == "flow" and row["extrapolated"]
    with pytest.raises(InputError, match="FV-2"):
        valvewatch.predict("FV-2", {"position": 1}, store)


def test_spare_capacity_counts_the_flow_of_today(store):
    assert valvewatch.spare_capacity("FV-1", store) is None
    today = readings("2025-02-01", gain=1.6)
    today["time"] = today["time"].dt.tz_localize("UTC")
    with Store(store) as opened, opened.holding(7):
        monitor = Monitor(opened, 7, Settings())
        monitor.take_all("-", "shard")
        monitor.feed([as_table(today)])
        monitor.save(open_hours=True)
    spare = valvewatch.spare_capacity("FV-1", store)
    assert spare.flow == pytest.approx(80, rel=0.03)
    assert spare.flow < spare.least <= 160 and spare.most == pytest.approx(160, rel=0.1)
    assert spare.extrapolated and "extrapolated" in spare.text
