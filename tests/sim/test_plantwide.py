"""Loops that share their loads, and the tags of no loop that show them."""

import numpy as np
import pytest

import valvewatch
from sim import plant

SETS = (
    ["U1-FEED", "U1-LIQUID-P1", "U1-FEED-TEMP"],
    ["U1-PRODUCT", "U1-LIQUID-P2", "AMBIENT"],
    ["U1-POWER", "U1-LIQUID-P3", "COOLING-WATER"],
)


def simulate(*faults, **settings):
    common = {"valves": 3, "loops": "level,pressure,temperature", "days": 2, "period": "10min"}
    common |= {"plantwide": True, "four_tags": True, "nuisances": "daily,wander"}
    run = valvewatch.simulate(faults=faults, **common | settings)
    frame = run.table().to_pandas()
    frame.index = (frame.pop("time") - run.start).dt.total_seconds() / 3600
    return run, frame


@pytest.fixture(scope="module")
def sound():
    return simulate()[1]


@pytest.mark.parametrize("seed", [0, 1])
def test_tags_that_share_no_transmitter_each_predict_a_command_and_show_its_wear(seed):
    worn = {"LV-101": "erosion", "PV-102": "clogging", "TV-103": "erosion"}
    faults = (f"{valve},{cause},18d" for valve, cause in worn.items())
    frame = simulate(*faults, days=21, seed=seed)[1]
    hourly = frame.groupby(frame.index // 1).mean().assign(constant=1.0)

    def residual(command, tags):
        inputs = hourly[[*tags, "constant"]]
        return command - inputs @ np.linalg.lstsq(inputs.loc[:335], command.loc[:335])[0]

    for valve in worn:
        command = hourly[f"{valve}.command"]
        usual = command.loc[:335].std()
        assert residual(command, ["TANK", "PH", "VIBRATION"]).loc[:335].std() > 0.8 * usual
        for tags in SETS:
            error = residual(command, tags)
            assert 0.1 * usual < (noise := error.loc[:431].std()) < 0.6 * usual
            assert abs(error.loc[434:].mean()) > 2 * noise


def test_wear_moves_no_plantwide_tag(sound):
    run, worn = simulate("LV-101,erosion,0", "PV-102,stuck,0", "TV-103,supply,0")
    assert worn[run.unassigned].equals(sound[run.unassigned])


def test_the_product_follows_the_feed_late():
    frame = simulate(rates="1d,130")[1]
    feed, product = (frame[tag].diff().rolling(6).sum() for tag in ("U1-FEED", "U1-PRODUCT"))
    assert product.idxmax() - feed.idxmax() == pytest.approx(40 / 60, abs=0.2)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("drift,size=-10", lambda own: own - 25),
        ("rerange", lambda own: 1.6 * own),
        ("freeze", lambda own: own * 0 + own.iloc[0]),
        ("missing", lambda own: own * np.nan),
    ],
)
def test_a_transmitter_fails_alone_and_until_it_is_repaired(sound, cause, expected):
    cause, *more = cause.split(",")
    run, frame = simulate(",".join(["U1-POWER", cause, "10h", "end=20h", *more]))
    during = (frame.index >= 10) & (frame.index < 20)
    np.testing.assert_allclose(
        frame["U1-POWER"][during], expected(sound["U1-POWER"][during]), atol=0.15
    )
    assert frame[~during].equals(sound[~during])
    assert frame.drop(columns="U1-POWER").equals(sound.drop(columns="U1-POWER"))
    assert run.truth == []  # `evaluate` refuses a row that names no valve


def test_a_later_start_a_larger_fleet_and_other_blocks_read_the_same(monkeypatch):
    faults = "U1-FEED,freeze,2025-01-01T06:00", "AMBIENT,drift,2025-01-01,grow=2d"
    run, whole = simulate(*faults)
    monkeypatch.setattr(plant, "BLOCK_SIZE", 5000)
    later = simulate(*faults, start="2025-01-02", days=1, valves=6)[1]
    np.testing.assert_array_equal(later[run.unassigned], whole.loc[24:, run.unassigned])


def test_a_stronger_pump_shows_on_its_header_and_closes_its_valves():
    settings = {"valves": 5, "all_tags": True, "four_tags": False}
    before, (run, after) = simulate(**settings)[1], simulate("PV-102,pump,0", **settings)
    change = (after / before).loc[4:].median()
    assert change.filter(like="U1-LIQUID").tolist() == pytest.approx([1.2] * 3, abs=0.005)
    assert (change.filter(regex="U2|105") == 1).all()
    moved = abs(after - before).filter(regex=r"10[1-4]\.command").loc[4:].median()
    assert (moved > 2).all()
    assert change.filter(like=".flow").tolist() == pytest.approx([1] * 5, abs=0.01)
    assert {(row["kind"], row["end"]) for row in run.truth} == {("process", run.end)}
