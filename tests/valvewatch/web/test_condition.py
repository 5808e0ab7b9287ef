"""The condition record on a valve's page, and a page whose readings come as exports."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.store.condition import save_condition
from tests.desk import LEAK, THEN, store, url  # noqa: F401
from tests.pages import CLOGGED, ODD, PHONE, SOUND, open_valve, overflow, row_of

FIRST = THEN.replace(hour=0, minute=0) - timedelta(days=90)
GLYPHS = """(card) => {
    const plot = canvas.views.find((view) => card.contains(view.el)).model;
    const drawn = plot.renderers.map(({ glyph, data_source }) => [glyph.type, data_source.data]);
    return { drawn, frame: [plot.y_range.start, plot.y_range.end], to: plot.x_range.end };
}"""


def milliseconds(days):
    return 1000 * (FIRST + timedelta(days=days)).timestamp()


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_months_are_drawn_with_the_limit_projection_and_repair(store, url, visit, screen):  # noqa: F811
    dates = [FIRST + timedelta(days=days) for days in (150, 140, 165)]
    rows = [
        valvewatch.ConditionRow(
            *(FIRST + timedelta(days=day), CLOGGED, "capacity"),
            *(-day / 10 + side for side in (0, -1, 1)),
            *(*dates, 15.0, ODD if day > 86 else None),
        )
        for day in range(90)
    ]
    with store.writing() as connection:
        save_condition(connection, rows)
    valvewatch.close_alarm(LEAK.alarm, "repaired", store, at=THEN + timedelta(hours=1))
    page = visit(url, **screen)
    open_valve(page, CLOGGED)

    card = page.locator(".condition")
    expect(card).to_contain_text(f"-8.9 on 2025-01-05, at its limit about {dates[0]:%Y-%m-%d}")
    expect(card).to_contain_text(f"{ODD} disagreed with this valve's other witnesses on 3 days")
    plot = card.evaluate(GLYPHS)
    lines = [data for kind, data in plot["drawn"] if kind == "Line"]
    assert lines[0]["y"] == [-8.9, -15] and lines[0]["x"][1] == milliseconds(150.5)
    assert lines[1]["value"] == [row.value for row in rows]
    assert dict(plot["drawn"])["VSpan"]["x"] == [milliseconds(91) + 1_800_000]
    assert plot["frame"][0] < -15 and plot["to"] >= milliseconds(165) and not overflow(page)


def test_after_an_export_the_page_gives_its_age_and_judges_the_valves(plant, store, url, visit):  # noqa: F811
    list(valvewatch.monitor(plant.live, store.name, once=True, valves=SOUND))
    page = visit(url)

    expect(page.locator("#banners")).to_contain_text("d old, of 2025-01-06 23:5")
    expect(page.locator("#banners")).not_to_contain_text("stopped")
    expect(row_of(page, SOUND)).to_contain_text("Healthy")
