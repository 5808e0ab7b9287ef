"""Whatever the fleet page has on show follows the store."""

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.store.database import Store
from tests.pages import CLOGGED, SOUND, open_valve, served
from tests.released import SECOND, as_lines
from tests.servers import wait_until


def with_a_clock(page):
    page.clock.install()
    page.reload()
    expect(page.locator("#monitor")).not_to_be_empty()
    return page


def renewed_until(page, place, text):
    def shows():
        page.clock.fast_forward(10_000)
        return text in page.locator(place).inner_text()

    wait_until(shows, 30)


def test_an_empty_store_asks_for_a_fit(tmp_path, visit):
    with Store(tmp_path, create=True) as store, served(store) as url:
        page = visit(url)
        expect(page.get_by_role("alert")).to_contain_text("valvewatch fit")
        assert "valvewatch monitor" not in page.locator("body").inner_text()


@pytest.mark.parametrize("view", ["history", "set-aside"])
def test_a_view_renews_itself_and_comes_back_with_its_server(store, url, visit, view):
    page = with_a_clock(visit(f"{url}#view={view}"))
    valvewatch.shelve(CLOGGED, "7d", store, note="bypass open")
    renewed_until(page, "#entries", "bypass open")

    page.context.set_offline(True)
    renewed_until(page, "#banners", "out of date")
    expect(page.locator("#entries")).to_contain_text("bypass open")
    page.get_by_role("link", name="Scorecard").click()
    expect(page.locator("#entries")).to_contain_text("cannot be shown")
    page.go_back()
    valvewatch.take_out_of_service(SOUND, store, note="overhaul")
    page.context.set_offline(False)
    renewed_until(page, "#entries", "overhaul")


def test_a_renewal_leaves_what_was_entered(store, url, visit):
    page = with_a_clock(visit(f"{url}#view=turnaround"))
    page.get_by_label("Pull by").fill("2099-03-01")
    valvewatch.set_valve(SOUND, store, area="North")
    renewed_until(page, "#entries", "Area")
    expect(page.get_by_label("Pull by")).to_have_value("2099-03-01")


def test_the_advice_to_inspect_goes_with_the_repair(tmp_path, visit, monkeypatch):
    with Store(SECOND.unpack(tmp_path)) as store, served(store) as url:
        page = with_a_clock(visit(url))
        open_valve(page, "FV-101")
        valvewatch.close_alarm("FV-101", "repaired", store, at="2025-01-23T08:00")
        (piped := tmp_path / "piped").write_bytes(b"".join(as_lines(SECOND.readings())))
        with piped.open() as lines:
            monkeypatch.setattr("sys.stdin", lines)
            list(valvewatch.monitor("-", store.folder))
        renewed_until(page, "#verdict", "agrees with its baseline")
        assert "inspect it" not in page.locator("#verdict").inner_text()
