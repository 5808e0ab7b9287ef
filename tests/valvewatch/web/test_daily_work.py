"""What engineers do on the fleet page, with alarms put straight into the store."""

from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.engine.alarms.events import Event
from pipeline.pages.live.fleet import LiveFleet, Selection
from tests.desk import LEAK, THEN, button, ended, overtaken, save
from tests.pages import (
    ABSENT,
    BARE,
    CLOGGED,
    ODD,
    PHONE,
    SOUND,
    act,
    exported,
    overflow,
    row_of,
)


def test_from_an_alarm_to_its_verdict_no_note_is_lost(store, url, visit):
    page = visit(url, **PHONE)
    button(row_of(page, CLOGGED), "Acknowledge").click()
    page.get_by_label("Note", exact=True).fill("half a thought")
    page.keyboard.press("Escape")
    button(row_of(page, CLOGGED), "Acknowledge").click()
    expect(page.get_by_label("Note", exact=True)).to_have_value("half a thought")
    page.get_by_label("Your name").fill("   ")
    assert not page.evaluate("document.querySelector('dialog form').checkValidity()")

    valvewatch.acknowledge(CLOGGED, store, by="day shift", note="first")
    overtaken(page, "Acknowledged by day shift")
    act(page, None, "second")
    notes = [(one.by, one.note) for one in valvewatch.list_actions(store)]
    assert notes == [("day shift", "first"), ("night shift", "second")]

    page.get_by_role("link", name="Turnaround").click()
    page.get_by_label("Pull by").fill("2099-03-01")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "turnaround-2099-03-01.csv"
    assert CLOGGED in download.value.path().read_text("utf-8-sig")
    printable = page.get_by_role("link", name="Open the list").get_attribute("href")
    assert "passes 9% more" in page.request.get(printable).text().lower()

    page.get_by_role("link", name="Valves").click()
    button(row_of(page, CLOGGED), "Close alarm").click()
    page.get_by_label("Repaired").check()
    page.get_by_label("Cause, if known").fill("leak")
    assert overflow(page) == []
    act(page, None, ODD)
    expect(page.get_by_role("status")).to_contain_text("Closed as repaired")
    page.get_by_role("link", name="Scorecard").click()
    expect(page.locator(".tiles b")).to_contain_text(["1", "100%", "100%"])
    assert overflow(page) == []
    page.get_by_role("link", name="History").click()
    expect(page.locator("#entries .log")).to_contain_text(ODD)
    assert overflow(page) == []


def test_a_verdict_that_came_first_is_overruled_only_on_purpose(store, url, visit):
    page = visit(url)
    button(row_of(page, CLOGGED), "Close alarm").click()
    valvewatch.close_alarm(CLOGGED, "repaired", store, by="workshop")
    with pytest.raises(ValueError, match="workshop has already closed this alarm as repaired"):
        valvewatch.close_alarm(CLOGGED, "false-alarm", store)
    page.get_by_label("The process").check()
    overtaken(page, "Closed by workshop")
    page.keyboard.press("Escape")
    assert valvewatch.verdict_scorecard(store).repaired == 1

    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Change verdict").click()
    page.get_by_label("The process").check()
    act(page, None)
    assert valvewatch.verdict_scorecard(store).process == 1


def test_every_suppression_is_shown_and_can_be_ended(store, url, visit):
    valvewatch.shelve(CLOGGED, "7d", store, by="day shift", note="bypass open")
    save(store, ended(LEAK))
    valvewatch.take_out_of_service(SOUND, store, by="planner", note="overhaul")
    page = visit(url)
    expect(row_of(page, CLOGGED)).to_contain_text("by day shift: bypass open")

    save(store, replace(LEAK, alarm="stuck", causes=("stuck",), category="failure"))
    page.get_by_role("link", name="Set aside (2)").click()
    cards = page.locator("#entries .card")
    expect(cards).to_contain_text(["Leak alarms shelved until", "by planner: overhaul"])
    page.get_by_role("link", name="Valves").click()
    expect(row_of(page, CLOGGED).locator(".state")).to_contain_text("Failure")
    act(page, button(row_of(page, CLOGGED), "Unshelve"))
    page.get_by_role("link", name="Set aside (1)").click()
    act(page, button(cards, "Return to service"))
    expect(cards).to_contain_text(["No alarm is shelved"])
    assert valvewatch.list_suppressions(store) == []


def test_a_shared_alarm_is_shelved_once_for_all_of_its_valves(store, url, visit):
    save(store, Event(THEN, None, "upset", 0, "raised", "process", THEN, valves=(ABSENT, SOUND)))
    page = visit(url)
    act(page, button(row_of(page, SOUND), "Shelve"), "pump B is out")
    expect(row_of(page, ABSENT)).to_contain_text("by night shift: pump B is out")
    page.get_by_role("link", name="Set aside (1)").click()
    expect(page.locator("#entries a")).to_have_text(sorted([ABSENT, SOUND]))


def test_the_past_can_be_searched_and_paged(store, url, visit):
    feed = Event(THEN, None, "feed0", 0, "raised", "data", THEN, message="The feed is silent")
    later = THEN + timedelta(1)
    outages = [Event(later, CLOGGED, f"gap{n:02}", 0, "raised", "data", later) for n in range(60)]
    save(store, feed, *outages, *map(ended, [LEAK, feed, *outages]))
    valvewatch.acknowledge(["feed0", "leak0"], store, note="Câble-réseau")
    page = visit(url)
    assert valvewatch.list_alarms(store) == []  # the outages that have ended need nobody

    page.get_by_role("link", name="History").click()
    cards = page.locator("#entries .episode h2")
    expect(cards).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(cards).to_have_count(12)
    page.get_by_role("searchbox").fill("CABLE reseau cleared")
    expect(cards).to_contain_text([CLOGGED, "The feed"])
    page.get_by_label("Show one kind").select_option("failure")
    expect(cards).to_have_count(1)
    expect(button(page, "Close alarm")).to_be_visible()  # a verdict may come long after the alarm


def test_details_weigh_the_list_and_whatever_it_shows_can_be_found(store, url, visit):
    upset = Event(THEN, None, "upset", 0, "raised", "process", THEN, valves=(ABSENT, ODD))
    save(store, replace(LEAK, valve=SOUND, alarm="leak1"), upset)
    valvewatch.set_valve(SOUND, store, description="Kühlwasser", criticality="high")
    page = visit(f"{url}#valve={BARE}", timezone_id="Asia/Kolkata")
    button(page, "Edit details").click()
    page.get_by_label("Area", exact=True).fill("Süd")
    valvewatch.set_valve(BARE, store, description="edited meanwhile")
    overtaken(page, "edited meanwhile")
    act(page, None)
    expect(page.locator(".about p")).to_have_text("edited meanwhile · Süd")

    page.goto(f"{url}#valve=FV-9")
    expect(page.locator("#unknown")).to_contain_text("There is no valve “FV-9”")
    links = page.locator("#list tbody a")
    expect(links).to_have_text([SOUND, CLOGGED, ODD, ABSENT, BARE])
    live = LiveFleet(store)
    for valve in (SOUND, ABSENT, BARE):
        lines = row_of(page, valve).locator("td:not(.actions)").all_inner_texts()
        for line in "\n".join(lines).splitlines():
            if len(line) > 1 and not line.startswith("for "):  # which changes by the minute
                found = live.entries(
                    Selection(search=line.replace(" or ", " "), zone="Asia/Kolkata")
                )
                assert valve in [entry.valve for entry in found], line

    page.get_by_role("searchbox").fill("KUHLWASSER fv103 2025-01-07")
    expect(links).to_have_text([SOUND])
    button(page, "Show all").click()
    page.get_by_label("Show one area").select_option("Süd")
    expect(page.locator("#extent")).to_contain_text("Only 1 of 5 valves: area Süd")
    assert [(row["valve"], row["area"]) for row in exported(page)] == [(BARE, "Süd")]
