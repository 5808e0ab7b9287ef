import statistics

from playwright.sync_api import expect

import valvewatch
from pipeline.store.database import Store
from tests.pages import open_valve, served
from tests.valvewatch.test_witnesses import WORN, fit, history, later

POINTS = """(trends) => trends.map((trend) =>
    canvas.views.find((view) => trend.contains(view.el)).model.renderers[0].data_source.data)"""


def test_both_pages_draw_the_predicted_opening_against_the_actual(tmp_path, visit):
    folder, report, readings = tmp_path / "store", tmp_path / "report.html", later(WORN)
    fit(folder, history())
    valvewatch.replay(readings, folder, report=report)
    list(valvewatch.monitor(readings, folder, once=True))
    commands = readings.set_index("time")["LV-101.command"].resample("1D").mean()

    with Store(folder) as store, served(store) as url:
        for page in (visit(report.as_uri()), visit(url)):
            open_valve(page, "LV-101")

            card = page.locator(".witnesses")
            expect(card).to_contain_text("Its opening is predicted from U1-")
            expect(card.locator("h3")).to_contain_text(["each day", "each hour of its history"])
            days, hours = card.locator(".trend").evaluate_all(POINTS)
            assert abs(days["actual"][14] - commands.iloc[14]) < 0.5
            assert abs(days["actual"][1] - days["predicted"][1]) < 1.5
            assert days["actual"][14] > days["predicted"][14] + 3
            actual, predicted = (
                statistics.mean(hours[one][-48:]) for one in ("actual", "predicted")
            )
            assert abs(actual - predicted) < 1.5
