from playwright.sync_api import expect

from pipeline.store.database import Store
from tests import released
from tests.pages import drawn, open_valve, row_of, served


def test_a_store_of_the_first_release_shows_its_alarms_and_trends(tmp_path, visit):
    with Store(released.FIRST.unpack(tmp_path)) as store, served(store) as url:
        page = visit(url)
        expect(row_of(page, "FV-101")).to_contain_text("Due on Thursday")
        assert "Healthy" not in page.locator("#fleet").inner_text()
        for valve in ("LV-102", "P-1"):
            open_valve(page, valve)
            assert len(drawn(page)["time"]) > 24
            page.keyboard.press("Escape")


def test_a_store_of_the_second_release_shows_its_verdicts_and_trends(tmp_path, visit):
    with Store(released.SECOND.unpack(tmp_path)) as store, served(store) as url:
        page = visit(url)
        expect(row_of(page, "FV-101")).to_contain_text("Transmitter on order")
        expect(row_of(page, "21-PV-104")).to_contain_text("night shift: Known")
        expect(row_of(page, "FV-106")).to_contain_text("Shared by 3 valves")
        open_valve(page, "FV-112")
        expect(page.locator("#verdict")).to_contain_text("workshop")
        assert len(drawn(page)["time"]) > 24
