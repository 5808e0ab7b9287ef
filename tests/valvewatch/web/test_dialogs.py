"""The fleet page's dialogs, with other people at work and a server that is slow."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.errors import InputError
from tests.desk import LEAK, button, overtaken, save
from tests.pages import CLOGGED, PHONE, SOUND, act, overflow, row_of
from valvewatch.web.app import create_app

ORDERS = {
    "alarms/acknowledge": {},
    "alarms/shelve": {},
    "alarms/unshelve": {},
    "alarms/note": {},
    "alarms/close": {"verdict": "process"},
    "valves/take_out": {},
    "valves/restore": {},
    "valves/describe": {"details": {"area": "North"}},
}


@pytest.mark.parametrize("path", ORDERS)
def test_no_action_is_applied_over_one_that_its_sender_has_not_seen(store, path):
    client = create_app(store, None).test_client()
    valvewatch.take_out_of_service(CLOGGED, store)
    order = {"alarms": ["leak0"], "valve": CLOGGED, "by": "night shift", "note": "mine"}
    order |= ORDERS[path] | {"seen": client.get("/api/fleet").json["seen"]}
    valvewatch.shelve(CLOGGED, "7d", store, by="day shift")

    refused = client.post(f"/api/{path}", json=order)
    assert refused.status_code == 409
    assert [(one["action"], one["by"]) for one in refused.json["news"]] == [
        ("shelved", "day shift")
    ]
    assert valvewatch.list_actions(store)[-1].by == "day shift"

    valvewatch.set_valve(SOUND, store, area="South")  # another valve is no reason to ask
    insisted = client.post(f"/api/{path}", json=order | {"seen": refused.json["seen"]})
    assert insisted.status_code == 200
    assert valvewatch.list_actions(store)[-1].by == "night shift"


def test_a_late_shelf_cannot_hide_a_repair_that_fails(store, url, visit):
    page = visit(url, **PHONE)
    button(row_of(page, CLOGGED), "Shelve").click()
    valvewatch.close_alarm(CLOGGED, "repaired", store, by="workshop")
    page.evaluate("refresh()")  # behind the dialog, where nobody reads it
    overtaken(page, "Closed by workshop")
    assert overflow(page) == []
    button(page, "Shelve anyway").click()
    expect(page.locator("dialog output")).to_contain_text("would hide a repair that failed")
    with pytest.raises(InputError, match="would hide a repair"):
        valvewatch.shelve("leak0", "1d", store)
    save(store, replace(LEAK, alarm="again"))
    assert [one.state for one in valvewatch.list_alarms(store)] == ["unacknowledged"]


def test_a_repair_is_dated_in_the_zone_on_show_and_can_be_corrected(store, url, visit):
    def verdict():
        return valvewatch.list_alarms(store, closed=True)[0].verdict

    page = visit(f"{url}#view=history", timezone_id="Asia/Kolkata")
    button(page, "Close alarm").click()
    when = page.get_by_label("Back in service since")
    expect(when).to_be_hidden()
    page.get_by_role("radio", name="Repaired").check()
    when.fill("2025-01-08T09:30")
    page.get_by_label("It has a new trim").check()
    page.get_by_label("Cause, if known").fill("leak")
    act(page, None)
    assert verdict().at == datetime(2025, 1, 8, 4, tzinfo=UTC)
    expect(page.locator("#entries")).to_contain_text("2025-01-08 09:30")

    button(page, "Change verdict").click()
    expect(page.get_by_role("radio", name="Repaired")).to_be_checked()
    expect(page.get_by_label("It has a new trim")).to_be_checked()
    expect(when).to_have_value("2025-01-08T09:30")
    expect(page.get_by_label("Cause, if known")).to_have_value("leak")
    page.get_by_label("Cause, if known").fill("erosion")
    act(page, None)
    assert (verdict().cause, verdict().at.hour, verdict().new_trim) == ("erosion", 4, True)
    button(page, "Change verdict").click()
    when.fill("2025-01-08T10:30")
    act(page, None)
    assert (verdict().at.hour, verdict().new_trim) == (5, True)


def test_a_note_stays_in_its_own_dialog_until_it_is_cancelled(url, visit):
    page = visit(url)
    row, note = row_of(page, CLOGGED), page.get_by_label("Note", exact=True)
    button(row, "Acknowledge").click()
    note.fill("half a thought")
    page.keyboard.press("Escape")
    for name, kept in [("Shelve", ""), ("Acknowledge", "half a thought"), ("Acknowledge", "")]:
        button(row, name).click()
        expect(note).to_have_value(kept)
        button(page, "Cancel").click()


def test_a_slow_save_shows_and_leaves_the_next_dialog_alone(store, url, visit):
    page, held = visit(url), []
    page.route("**/api/alarms/*", lambda route: held.append(route))
    button(row_of(page, CLOGGED), "Acknowledge").click()
    page.get_by_label("Your name").fill("night shift")
    page.locator("dialog [name=confirm]").click()
    expect(button(page, "Saving…")).to_be_disabled()
    page.keyboard.press("Escape")
    button(row_of(page, CLOGGED), "Shelve").click()
    held[0].continue_()
    expect(row_of(page, CLOGGED)).to_contain_text("Acknowledged")
    expect(button(page.locator("dialog"), "Shelve")).to_be_enabled()
