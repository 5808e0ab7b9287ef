from playwright.sync_api import expect

import valvewatch
from tests.pages import open_valve
from tests.valvewatch.test_witnesses import WORN, fit, history, later

LINES = """() => canvas.views.map(({ model }) => model.renderers.map((one) =>
  [...(one.data_source?.data.y ?? [])].slice(-48).reduce((a, b) => a + b / 48, 0)))"""


def test_the_page_draws_the_predicted_opening_against_the_actual(tmp_path, visit):
    fit(tmp_path / "store", history())
    valvewatch.replay(later(WORN), tmp_path / "store", report=tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri())

    open_valve(page, "LV-101")

    expect(page.locator(".witnesses")).to_contain_text("Its opening is predicted from U1-")
    expect(page.locator(".witnesses h3")).to_contain_text(["In these readings", "In its history"])
    page.wait_for_function(
        f"() => ({LINES})().filter((one) => one.length == 2 && one[1]).length > 1"
    )
    means = [one for one in page.evaluate(LINES) if len(one) == 2 and all(one)]
    (actual, predicted), (then, predicted_then) = means[:2]
    assert actual > predicted + 3
    assert abs(then - predicted_then) < 1.5
