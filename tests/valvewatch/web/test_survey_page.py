import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import valvewatch
from tests.pages import ODD, PHONE, on_paper, overflow, split_words

IN_VIEW = """() => {
    const [trend, , laps] = canvas.views.map((view) => view.model);
    const { start, end } = trend.x_range;
    const { time, pv } = trend.renderers[0].data_source.data;
    const inView = (_, at) => time[at] >= start && time[at] <= end;
    const [times, seen] = [time.filter(inView), pv.filter(inView)];
    const steps = new Set(times.slice(1).map((at, before) => at - times[before]));
    const { x } = laps.renderers[0].data_source.data;
    const frame = trend.y_range.end - trend.y_range.start;
    const filled = (Math.max(...seen) - Math.min(...seen)) / frame;
    return { span: end - start, steps: [...steps], laps: x.length, filled };
}"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    plant = {"valves": 2, "days": 2, "four_tags": True, "nuisances": "daily,setpoints"}
    frame = valvewatch.simulate(**plant, faults="FV-101,stiction,0h").table().to_pandas()
    frame["valve"] = frame["valve"].astype(str).replace("FV-101", ODD)
    page = tmp_path_factory.mktemp("survey") / "survey.html"
    roles = {"command": None, "pv": "t/h", "setpoint": "t/h", "mode": None}
    rows = [(valve, role, role, unit) for valve in (ODD, "LV-102") for role, unit in roles.items()]
    tags = pd.DataFrame(rows, columns=["valve", "role", "tag", "unit"])
    valvewatch.survey(frame, tags=tags, report=page)
    return page.as_uri()


def opened(page, valve):
    page.get_by_role("link", name=valve).click()
    expect(page.locator("#laps canvas").first).to_be_visible()
    expect(page.locator("#survey")).to_have_attribute("aria-busy", "false")


def test_the_evidence_is_drawn_sample_by_sample_and_zooms(address, visit):
    page = visit(address)
    expect(page.locator("#ranked a")).to_have_text([ODD, "LV-102"])
    opened(page, ODD)
    expect(page.locator(".found")).to_contain_text("Retuning will not cure it")
    expect(page.locator("#laps h2")).to_have_text("pv (t/h) against command (%)")
    expect(page.locator(".figures dd").nth(3)).to_contain_text("t/h")
    evidence = page.evaluate(IN_VIEW)
    assert evidence["steps"] == [10_000]

    box = page.locator(".trend .plot").first.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 80, steps=5)
    page.mouse.up()
    page.wait_for_timeout(100)
    assert 0 < page.evaluate(IN_VIEW)["laps"] < evidence["laps"] / 2
    page.get_by_role("button", name="Whole period").click()
    assert page.evaluate(IN_VIEW)["span"] == pytest.approx(2 * 86_400_000, rel=0.01)
    expect(page.locator(".detail")).to_contain_text(re.compile("every sample: from .* Jan .* to "))
    assert page.title() == "Survey · valvewatch"


def test_a_zoom_takes_a_vertical_scale_of_its_own(address, visit):
    page = visit(address)
    opened(page, ODD)
    page.get_by_role("button", name="Whole period").click()
    box = page.locator(".trend .plot").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 325, box["y"] + 80, steps=5)
    page.mouse.up()
    zoomed = page.evaluate(IN_VIEW)
    assert zoomed["span"] < 4 * 3_600_000 and zoomed["filled"] > 0.7


def test_it_has_the_keys_of_the_report(address, visit):
    page = visit(address)
    opened(page, ODD)
    spans = [page.evaluate(IN_VIEW)["span"]]
    for key in "++-0":
        page.keyboard.press(key)
        spans.append(page.evaluate(IN_VIEW)["span"])
    assert [spans[0] / span for span in spans] == pytest.approx([1, 2, 4, 2, 1])
    page.keyboard.press("ArrowRight")
    expect(page.locator("h1")).to_have_text("LV-102")
    page.keyboard.press("Escape")
    expect(page.locator("#ranked")).to_be_visible()


def test_it_fits_a_phone_and_a_finger_zooms_and_reads_it(address, visit):
    page = visit(address, **PHONE)
    assert overflow(page) == split_words(page) == []
    opened(page, "LV-102")
    assert overflow(page) == []
    before = page.evaluate(IN_VIEW)["span"]
    page.get_by_role("button", name="Zoom in").tap()
    assert page.evaluate(IN_VIEW)["span"] == pytest.approx(before / 2)
    page.locator(".trend .plot").first.tap()
    expect(page.locator(".readout").first).to_contain_text(re.compile(r"pv \d.* · setpoint \d"))


def test_a_long_name_leaves_the_paper_to_the_evidence(address, visit):
    page = visit(address)
    on_paper(page)
    assert overflow(page) == split_words(page) == []
    assert page.locator(".why").first.bounding_box()["width"] > 250


@pytest.mark.parametrize("alive", [0, 300])
def test_a_frozen_loop_is_not_said_to_have_no_findings(alive, tmp_path, visit):
    plant = {"valves": 1, "days": 2, "period": "60s", "four_tags": True, "nuisances": "none"}
    frame = valvewatch.simulate(**plant).table().to_pandas()
    roles = ["command", "pv", "setpoint"]
    frame.loc[alive:, roles] = frame.loc[alive, roles].to_numpy(float)
    valvewatch.survey(frame, report=tmp_path / "survey.html")
    page = visit((tmp_path / "survey.html").as_uri())
    page.get_by_role("link", name="FV-101").click()
    expect(page.locator(".found").last).to_contain_text("all frozen")
    expect(page.get_by_text("No findings.", exact=True)).to_have_count(0)
