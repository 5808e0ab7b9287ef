"""Searches and filters, which the report, the fleet page and the history must answer alike."""

import random
from dataclasses import replace
from datetime import timedelta

from click.testing import CliRunner
from playwright.sync_api import expect

import valvewatch
from pipeline.pages.findable import index_of
from pipeline.pages.page import page as html
from pipeline.pages.ranking import Entry, ranked
from pipeline.store.register import Details
from pipeline.store.search import Search
from tests.desk import LEAK, THEN, save
from tests.pages import ABSENT, CLOGGED, PHONE, SOUND, exported, overflow
from valvewatch.cli import main

WORDS = "Ana than at an alarm FV-101 fv 101 Straße STRASSE Kühler ΟΔΟΣ οδός"
WORDS += " 流量 वाल्व re-booted (a+b) 7½"
TYPED = "fv101 kuhl rebooted an-alarm 2025-01-07 2025-01-06 05:00 - \\ [ fv–101 (a* ¨"


def report_of(entries, folder):
    fleet = {"start": THEN, "end": THEN, "entries": ranked(entries)}
    (path := folder / "report.html").write_text(html(fleet, {}), "utf-8")
    return path.as_uri()


def test_the_report_finds_what_the_server_would(visit, tmp_path):
    dice, words = random.Random(0), WORDS.split()
    entries = ranked(
        Entry(f"V{n}", "off", notes=[" ".join(dice.sample(words, 4))], seen=THEN - timedelta(n % 2))
        for n in range(40)
    )
    texts = [" ".join(dice.sample(words + TYPED.split(), dice.randint(1, 2))) for _ in range(300)]
    page = visit(report_of(entries, tmp_path), timezone_id="Asia/Kolkata")
    found = page.evaluate(
        """(texts) => texts.map((search) =>
            selected(EMBEDDED.fleet, { ...selection, search }).map(({ valve }) => valve))""",
        texts,
    )
    for text, valves in zip(texts, found, strict=True):
        search = Search(text, "Asia/Kolkata")
        assert valves == [one.valve for one in entries if search.finds(index_of(one))], text
    assert sum(0 < len(valves) < 40 for valves in found) > 150


def test_a_name_is_not_found_across_words(store):
    save(store, replace(LEAK, valve=SOUND, alarm="other", message="Lower than at first, an alarm"))
    valvewatch.acknowledge(CLOGGED, store, by="Ana")
    assert [one.alarm for one in valvewatch.search_history("Ana", store).entries] == ["leak0"]


def test_the_history_goes_by_the_dates_on_screen(store, url, visit):
    save(store, replace(LEAK, valve=SOUND, alarm="earlier", time=THEN - timedelta(hours=6)))
    page = visit(f"{url}#view=history", timezone_id="Asia/Kolkata", **PHONE)
    cards = page.locator("#entries .episode h2 a")
    expect(page.locator("#entries")).to_contain_text("2025-01-07 05:00")
    for text, valve in [("2025-01-07", CLOGGED), ("2025-01-06", SOUND)]:
        page.get_by_role("searchbox").fill(text)
        expect(cards).to_have_text([valve])
    page.get_by_role("link", name="Show all").click()
    page.get_by_label("From", exact=True).fill("2025-01-07")
    expect(cards).to_have_text([CLOGGED])
    page.get_by_label("From", exact=True).fill("2025-01-06")
    page.get_by_label("To", exact=True).fill("2025-01-06")
    expect(cards).to_have_text([SOUND])
    expect(page.locator("#entries .extent")).to_contain_text("from 2025-01-06, to 2025-01-06")
    assert overflow(page) == []
    page.get_by_label("Times in").select_option("UTC")
    expect(cards).to_have_text([CLOGGED, SOUND])

    words = ["alarms", "history", "--store", str(store.folder), "--from", "2025-01-06T20:00"]
    printed = CliRunner().invoke(main, words).stdout
    assert CLOGGED in printed and SOUND not in printed
    assert "ends before" in CliRunner().invoke(main, [*words, "--until", "2025-01-01"]).stderr


def test_an_area_is_one_however_it_is_spelled(store, url, visit, tmp_path):
    areas = {CLOGGED: "North", SOUND: "north", ABSENT: "South"}
    for valve, area in areas.items():
        valvewatch.set_valve(valve, store, area=area)
    entries = [Entry(valve, "off", details=Details(area=area)) for valve, area in areas.items()]
    for page in (visit(url), visit(report_of(entries, tmp_path))):
        expect(page.locator("#area option")).to_have_text(["All areas", "North", "South"])
        page.get_by_label("Show one area").select_option("North")
        assert {row["valve"] for row in exported(page)} == {CLOGGED, SOUND}
