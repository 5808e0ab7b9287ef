import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import valvewatch
from pipeline.engine.alarms.events import Event
from pipeline.pages.episodes import Episode, episodes_by_valve
from pipeline.pages.page import page as html
from pipeline.pages.ranking import Entry, ranked
from pipeline.store.register import Details
from tests.pages import (
    ABSENT,
    BARE,
    CLOGGED,
    ODD,
    PHONE,
    SOUND,
    STUCK,
    drawn,
    exported,
    on_paper,
    open_valve,
    overflow,
    row_of,
    split_words,
)
from valvewatch.cli import main

CAUSES = ("erosion", "leak", "flow-sensor")


def replay(plant, report, live=None):
    arguments = ["replay", live or plant.live, "--store", plant.store, "--report", report]
    return CliRunner().invoke(main, list(map(str, arguments)))


def in_view(points):
    time = np.array(points["time"])
    seen = (time >= points["from"]) & (time < points["to"])
    return {name: np.array(points[name])[seen] for name in ("time", "measured", "expected")}


@pytest.fixture(scope="module")
def report(plant, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    assert replay(plant, path).exit_code == 0
    return path


def test_the_list_ranks_filters_and_exports_the_fleet_offline(report, visit):
    page = visit(report.as_uri(), offline=True)
    links = page.locator("#list tbody a")
    expect(links).to_have_count(5)
    names = links.all_text_contents()
    assert set(names[:2]) == {CLOGGED, STUCK}
    assert names[2:] == [ABSENT, BARE, SOUND]
    expect(row_of(page, ABSENT)).to_contain_text("Not judged")
    expect(row_of(page, ABSENT)).not_to_contain_text("notice")
    expect(row_of(page, SOUND)).to_contain_text("Would notice")
    expect(row_of(page, BARE)).to_contain_text("allow no comparison")
    expect(row_of(page, SOUND)).to_contain_text("Healthy")

    rows = {row["valve"]: row for row in exported(page)}
    assert set(rows) == {f"'{ODD}", CLOGGED, ABSENT, BARE, SOUND}
    assert (rows[CLOGGED]["kind"], rows[BARE]["state"]) == ("failure", "Unmonitored")

    page.get_by_role("searchbox").fill("fv 10")
    expect(links).to_have_text([CLOGGED, SOUND])
    page.get_by_role("button", name="Healthy").click()
    expect(links).to_have_text([SOUND])


def test_a_verdict_gives_its_likeliest_cause_and_its_age(visit, tmp_path):
    end, sure = datetime(2025, 1, 9, tzinfo=UTC), {"confidence": "high", "size": "passes 3% more"}

    def alarmed(valve, time):
        event = Event(time, valve, "a", 0, "raised", "failure", time, causes=CAUSES, **sure)
        return Entry(valve, "alarm", [Episode(event, time)])

    entries = [alarmed("old", end - timedelta(3)), alarmed("new", end - timedelta(0.5))]
    entries.append(Entry("suspect", "healthy", notes=["inspect it"]))
    fleet = {"start": end, "end": end, "entries": ranked(entries)}
    (path := tmp_path / "report.html").write_text(html(fleet, {}), "utf-8")
    page = visit(path.as_uri())
    expect(page.locator("#headline")).to_contain_text("1 with advice")
    expect(row_of(page, "old").locator("b .quiet")).to_have_text("or leak, flow sensor")
    expect(row_of(page, "old")).to_contain_text("as of 06 Jan")
    expect(row_of(page, "new")).not_to_contain_text("as of")
    open_valve(page, "old")
    expect(page.locator(".episode")).to_contain_text("as of 06 Jan")


def test_a_valve_shows_its_evidence_and_zooms(plant, report, visit):
    page = visit(report.as_uri(), offline=True)
    assert page.locator("canvas").count() == 0
    open_valve(page, CLOGGED)
    for title in ("Flow characteristic", "Position against command", "How well the models fit"):
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    expect(page.locator(".errors").first).to_contain_text("Ridge (chosen)")
    assert all(plot.locator("canvas").count() for plot in page.locator(".plot").all())

    whole, flow = drawn(page), plant.readings.query("valve == @CLOGGED")["flow"]
    assert np.nanmin(whole["least"]) == pytest.approx(flow.min(), rel=0.002)
    assert whole["measured"][-1] < whole["low"][-1] < whole["expected"][-1]

    plot = page.locator(".relations .plot").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 50)
    expect(page.locator(".relations h3").first).to_contain_text("expected")
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 90, steps=4)
    page.mouse.up()
    zoomed = drawn(page, trend=1)
    assert whole["from"] < zoomed["from"] < zoomed["to"] < whole["to"]
    assert np.ptp(drawn(page)["frame"]) < 0.7 * np.ptp(whole["frame"])
    plot.dblclick()
    assert drawn(page)["from"] == whole["from"]

    page.get_by_role("button", name="Alarm of").first.click()
    assert set(np.diff(in_view(drawn(page))["time"])) == {30_000}
    readings = plant.readings.query("valve == @CLOGGED").set_index("time")
    pv, command = in_view(drawn(page, 0, "loop")), in_view(drawn(page, 1, "loop"))
    readings = readings.loc[pd.to_datetime(pv["time"], unit="ms", utc=True)]
    shown = {"pv": pv["measured"], "setpoint": pv["expected"], "command": command["measured"]}
    for role, values in shown.items():
        np.testing.assert_allclose(values, readings[role], rtol=0.002)
    page.get_by_role("button", name="Deviations").click()
    assert np.nanmax(np.abs(drawn(page)["expected"])) == 0


def test_zooming_out_of_an_alarm_shows_the_time_around_it(report, visit):
    page = visit(f"{report.as_uri()}#valve={CLOGGED}")
    expect(page.locator("#evidence")).to_have_attribute("aria-busy", "false")
    whole = drawn(page)
    page.get_by_role("button", name="Alarm of").first.click()
    expect(page.locator(".detail")).to_contain_text("Every sample is shown, 30 s apart")
    for key in "-,,..--":
        page.keyboard.press(key)
        for points in (drawn(page), drawn(page, 0, "loop")):
            assert whole["from"] <= points["from"] < points["to"] <= whole["to"]
            seen = in_view(points)
            steps = np.diff([points["from"], *seen["time"], points["to"]])
            assert steps.min() >= 0 and steps.max() <= 90_000
            assert np.isfinite(seen["measured"]).all()
    assert (points["from"], points["to"]) == (whole["from"], whole["to"])
    expect(page.locator(".detail")).to_contain_text("for every sample: from 05 Jan")


def test_a_print_of_deviations_says_so(report, visit):
    page = visit(f"{report.as_uri()}#valve={CLOGGED}")
    page.get_by_role("button", name="Deviations").click()
    expect(page.locator("#evidence")).to_have_attribute("aria-busy", "false")
    on_paper(page)
    expect(page.get_by_role("heading", name="Deviations from the expected")).to_be_visible()
    assert all("deviation from" in one for one in page.locator(".relations h3").all_inner_texts())
    assert "deviation from" not in page.locator(".loop").inner_text()
    assert split_words(page) == []


def test_every_kind_of_valve_opens_and_its_name_stays_text(report, visit):
    page = visit(report.as_uri(), offline=True)
    for valve in (ODD, ABSENT, BARE):
        open_valve(page, valve)
        expect(page.locator("#valve h1")).to_have_text(valve)
        assert page.locator("img").count() == 0
        page.keyboard.press("Escape")
    open_valve(page, BARE)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#valve h1")).to_have_text(SOUND)


def test_gaps_and_bad_readings_are_drawn_as_not_judged(plant, visit, tmp_path):
    readings = plant.readings.query("valve == @SOUND").reset_index(drop=True)
    readings.loc[3000:3500, "position"] = np.nan
    readings.drop(range(1000, 1500)).to_parquet(tmp_path / "live.parquet")
    valvewatch.replay(tmp_path / "live.parquet", plant.store, report=tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri())
    open_valve(page, SOUND)
    points = drawn(page)
    for row, unjudged in ((1250, 1), (2000, 0), (3250, 1)):
        at = np.abs(np.array(points["time"]) - readings["time"][row].timestamp() * 1000).argmin()
        assert (points["unjudged"][at], np.isnan(points["measured"][at])) == (unjudged, unjudged)


def test_a_valve_of_many_signals_is_drawn_a_few_at_a_time(visit, tmp_path):
    noise = np.random.default_rng(0).normal(size=(600, 10))
    frame = pd.DataFrame(noise + 3 * noise[:, :1], columns=[f"$$<b>{n}$$" for n in range(10)])
    frame.assign(time=pd.date_range("2025-01-01", periods=600, freq="10s", tz="UTC")).to_parquet(
        file := tmp_path / "rig.parquet"
    )
    valvewatch.fit(file, tmp_path / "store", model="ridge")
    valvewatch.replay(file, tmp_path / "store", report=tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri() + "#valve=valve")
    page.get_by_role("button", name="Signals 9 to 10").click()
    expect(page.locator(".errors")).to_have_count(2)
    expect(page.locator(".trend h3").first).to_contain_text("$$<b>")


def test_unsorted_readings_give_the_same_report(plant, report, tmp_path):
    plant.readings.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet")
    replay(plant, tmp_path / "report.html", tmp_path / "shuffled.parquet")
    assert (tmp_path / "report.html").read_bytes() == report.read_bytes()


@pytest.mark.parametrize(("name", "told"), [("live.parquet", ".html"), ("no/r.html", "no folder")])
def test_a_bad_name_is_refused_and_overwrites_nothing(plant, name, told):
    before = plant.live.read_bytes()
    result = replay(plant, plant.live.parent / name)
    assert (result.exit_code, told in result.stderr) == (2, True)
    assert plant.live.read_bytes() == before


def test_the_list_is_whole_on_paper_on_a_phone_and_in_any_zone(visit, tmp_path):
    end = datetime(2025, 7, 9, 22, 30, tzinfo=UTC)
    told = {"causes": CAUSES, "outlook": "no trend", "check": "Compare the flow with a balance"}
    events = [
        Event(end, "LV-1", "a", 0, "raised", "failure", end, **told),
        Event(end, None, "b", 0, "raised", "process", end, valves=("FV-2", "FV-3")),
    ]
    details = Details("Kühlwasser zur Straße", "North", "high")
    found = episodes_by_valve(events)
    entries = [Entry(valve, "alarm", found[valve], details=details) for valve in found]
    entries.append(Entry("FV-709", "off", seen=end - timedelta(2), silent=True))
    fleet = {"start": end, "end": end, "entries": ranked(entries)}
    (path := tmp_path / "report.html").write_text(html(fleet, {}), "utf-8")
    page = visit(f"{path.as_uri()}#valve=FV-9", timezone_id="Asia/Kolkata", **PHONE)
    expect(page.locator("#unknown")).to_contain_text("There is no valve “FV-9”")
    expect(page.locator("#headline")).to_contain_text("2 valves in a process alarm")
    expect(row_of(page, "FV-3")).to_contain_text("Shared by 2 valves")
    expect(row_of(page, "FV-709")).to_contain_text("readings stopped at 2025-07-08 04:00")
    assert overflow(page) == []
    assert row_of(page, "LV-1").locator(".finding").bounding_box()["width"] > 300

    expect(row_of(page, "LV-1")).to_contain_text("2025-07-10 04:00")
    page.get_by_label("Times in").select_option("UTC")
    expect(row_of(page, "LV-1")).to_contain_text("2025-07-09 22:30")
    for words, valves in {
        "709": ["FV-709"],
        "KUHLWASSER strasse process": ["FV-2", "FV-3"],
        "not-judged 2025-07-07": ["FV-709"],
        "lv1 flow-sensor balance": ["LV-1"],
    }.items():
        page.get_by_role("searchbox").fill(words)
        expect(page.locator("#extent")).to_contain_text(words)
        expect(page.locator("#list tbody a")).to_have_text(valves)

    on_paper(page)
    expect(page.get_by_text("Only 1 of 4 valves")).to_be_visible()
    for column in ("when", "outlook", "check"):
        assert page.locator(f"td.{column}").bounding_box()["width"] > 55
    assert overflow(page) == []


def test_plots_scroll_under_a_finger_and_print_whole(report, visit):
    page = visit(f"{report.as_uri()}#valve={SOUND}", timezone_id="Asia/Kolkata", **PHONE)
    expect(page.locator("#evidence")).to_have_attribute("aria-busy", "false")
    assert overflow(page) == []
    assert not re.search(r"\de[-+]?\d|NaN|undefined", page.locator("#valve").inner_text())
    ticks = page.evaluate(
        """() => {
            const view = canvas.views.find(({ el }) => el.closest(".loop .trend:last-child"));
            const { x_range, xaxes: [{ ticker, formatter }] } = view.model;
            const { major } = ticker.get_ticks(x_range.start, x_range.end);
            return [major, formatter.doFormat(major, {})];
        }"""
    )
    for time, label in zip(*ticks, strict=True):
        local = pd.Timestamp(time, unit="ms", tz="Asia/Kolkata")
        assert local.minute == 0 and f"{local:%d %b %H:%M}".startswith(label.replace("\n", " "))

    page.locator(".loop").evaluate("(card) => card.scrollIntoView({ block: 'center' })")
    whole, box = drawn(page), page.locator(".loop .plot").first.bounding_box()
    top = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for step in range(6):
        finger = [{"x": 200 + 5 * step, "y": box["y"] + 100 - 30 * step}]
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("(top) => scrollY > top + 50", arg=top)
    assert drawn(page)["from"] == whole["from"]

    # Printing leaves no time to follow the paper's width, so the pictures must be there at once.
    inked = page.evaluate(
        """() => {
            dispatchEvent(new Event("beforeprint"));
            return [...document.querySelectorAll(".trend .on-paper")].map((copy) => {
                // A day's figure stands at its noon, and this record is of two days.
                const reach = copy.closest(".condition") ? 200 : 30;
                const end = [copy.width - reach, 10, reach - 10, 120];
                const last = copy.getContext("2d").getImageData(...end).data;
                return [copy.width, last.some((red, at) => !(at % 4) && red < 90 && last[at + 3])];
            });
        }"""
    )
    assert inked == [[690, True]] * page.locator(".trend .plot").count()
    page.get_by_role("button", name="Zoom in").last.click()
    assert drawn(page)["from"] > whole["from"]
