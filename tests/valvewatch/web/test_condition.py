"""The condition record on a valve's page, and a page whose readings come as exports."""

import math
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.store.condition import save_condition
from tests.desk import LEAK, THEN, save
from tests.pages import CLOGGED, ODD, PHONE, SOUND, on_paper, open_valve, overflow, row_of

FIRST = THEN.replace(hour=0, minute=0) - timedelta(days=90)
DATES = [FIRST + timedelta(days=days) for days in (150, 140, 165)]
GLYPHS = """(card) => {
    const plot = canvas.views.find((view) => card.contains(view.el)).model;
    const drawn = plot.renderers.map(({ glyph, data_source }) => [glyph.type, data_source.data]);
    return { drawn, frame: [plot.y_range.start, plot.y_range.end], to: plot.x_range.end };
}"""
INKED_STRETCHES = """async (picture) => {
    await picture.decode();
    const [width, height] = [picture.naturalWidth, picture.naturalHeight];
    const copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(picture, 0, 0);
    const isInked = (x) => copy.getImageData(x, 0, 1, height).data
        .some((red, at, all) => at % 4 === 0 && red < 70 && all[at + 3] === 255);
    const inked = [...Array(width).keys()].filter(isInked);
    return inked.filter((x, at) => !at || x - inked[at - 1] > 10).length;
}"""


def milliseconds(days):
    return 1000 * (FIRST + timedelta(days=days)).timestamp()


def wear(store, valve, days=range(90)):
    rows = [
        valvewatch.ConditionRow(
            *(FIRST + timedelta(days=day), valve, "capacity"),
            *(-day / 10 + side for side in (0, -1, 1)),
            *(*DATES, 15.0, ODD if day > 86 else None),
        )
        for day in days
    ]
    with store.writing() as connection:
        save_condition(connection, rows)
    return rows


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_months_are_drawn_with_the_limit_projection_and_repair(store, url, visit, screen):
    rows = wear(store, CLOGGED, range(93))
    valvewatch.close_alarm(LEAK.alarm, "repaired", store, at=THEN + timedelta(hours=1))
    page = visit(url, **screen)
    open_valve(page, CLOGGED)

    card = page.locator(".condition")
    caption = f"Capacity: -9.2 on 2025-01-08, at its limit of -15 about {DATES[0]:%Y-%m-%d}"
    expect(card).to_contain_text(caption)
    expect(card).to_contain_text("repaired 2025-01-07")
    odd = f"{ODD} disagreed with this valve's other witnesses on 6 days"
    expect(page.locator(".witnesses")).to_contain_text(odd)
    plot = card.evaluate(GLYPHS)
    lines = [data for kind, data in plot["drawn"] if kind == "Line"]
    assert lines[0]["y"] == [-9.2, -15] and lines[0]["x"][1] == milliseconds(150.5)
    assert lines[1]["value"] == [row.value for row in rows]
    assert dict(plot["drawn"])["VSpan"]["x"] == [milliseconds(91) + 1_800_000]
    assert plot["frame"][0] < -15 and plot["to"] >= milliseconds(165) and not overflow(page)
    page.get_by_role("button", name="Zoom in").first.click()
    assert card.evaluate(GLYPHS)["to"] < milliseconds(130)


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_the_page_and_the_turnaround_list_draw_one_chart(store, url, visit, screen):
    wear(store, CLOGGED, [*range(40), *range(60, 90)])
    page, paper = visit(url), visit(f"{url}turnaround.html?by=2025-06-01", **screen)
    open_valve(page, CLOGGED)
    expect(paper.locator("#progress")).to_have_count(0)

    expect(page.locator(".condition h3")).to_have_text(paper.locator(".trend h3").text_content())
    days = dict(page.locator(".condition").evaluate(GLYPHS)["drawn"])["Line"]["value"]
    assert [at for at, value in enumerate(days) if math.isnan(value)] == [40]
    expect(paper.locator("article")).to_contain_text(f"{ODD} disagreed")
    picture = paper.locator(".plot > :visible")
    # Two spells of days, with a gap between them.
    assert picture.evaluate(INKED_STRETCHES) == 2 and not overflow(paper)
    paper.pdf()
    on_paper(paper)
    assert picture.evaluate(INKED_STRETCHES) == 2
    assert picture.evaluate("(one) => one.naturalWidth") == pytest.approx(690, abs=5)


def test_a_standing_alarm_is_sized_as_its_record_has_it(store, url, visit):
    clog = replace(LEAK, alarm="clog", valve=SOUND, time=FIRST + timedelta(days=50), size="old")
    save(store, replace(clog, quantity="capacity", value=-5.0))
    wear(store, SOUND)
    page = visit(url, timezone_id="America/Chicago")

    expect(row_of(page, SOUND)).to_contain_text("Passes 9% less than at baseline")
    expect(row_of(page, SOUND)).to_contain_text(f"Limit about {DATES[0]:%Y-%m-%d}")
    expect(row_of(page, SOUND)).not_to_contain_text("Wearing")
    open_valve(page, SOUND)
    outlook = f"reaches the limit of 15% about {DATES[0]:%Y-%m-%d}"
    expect(page.locator("#verdict .episode")).to_contain_text(outlook)


def test_a_valve_on_course_for_its_limit_is_not_called_healthy(plant, store, url, visit):
    list(valvewatch.monitor(plant.live, store.name, once=True, valves=SOUND))
    wear(store, SOUND, [90])
    line = row_of(visit(url), SOUND)

    expect(line).to_contain_text("Advisory")
    expect(line).to_contain_text(f"same opening, at its limit about {DATES[0]:%Y-%m-%d}")


def test_after_an_export_the_page_gives_its_age_and_judges_the_valves(plant, store, url, visit):
    list(valvewatch.monitor(plant.live, store.name, once=True, valves=SOUND))
    page = visit(url)

    expect(page.locator("#banners")).to_contain_text("d old, of 2025-01-06 23:5")
    expect(page.locator("#banners")).not_to_contain_text("stopped")
    expect(row_of(page, SOUND)).to_contain_text("Healthy")


def test_readings_from_before_a_repair_are_not_held_against_it(plant, store, url, visit):
    list(valvewatch.monitor(plant.live, store.name, once=True, valves=CLOGGED))
    for alarm in valvewatch.list_alarms(store, kind="failure"):
        valvewatch.close_alarm(alarm.alarm, "repaired", store, at=THEN + timedelta(days=2))
    wear(store, CLOGGED, [90])
    line = row_of(page := visit(url), CLOGGED)

    expect(line).to_contain_text("will be checked once its readings reach")
    expect(line).not_to_contain_text("still disagrees")
    expect(line.locator(".outlook")).to_be_empty()
    open_valve(page, CLOGGED)
    expect(page.locator(".condition")).to_contain_text("-9.0 on 2025-01-06, within its limit")
