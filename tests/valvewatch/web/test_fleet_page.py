"""The page of a real `serve`, beside a real `monitor`."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import valvewatch
from pipeline.engine.alarms.events import Event
from pipeline.store.alarms import save_events
from pipeline.store.database import Store
from tests.pages import ABSENT, BARE, CLOGGED, ODD, SOUND, STUCK, act, drawn, open_valve, row_of
from tests.servers import wait_until

TOKEN = "a token that is löng enough"
FORGERY = """(url) => Promise.allSettled(["cors", "no-cors"].map((mode) => fetch(url, {
    method: "POST", mode, credentials: "include", body: '{"alarms": ["feed0"]}',
    headers: { "Content-Type": "application/json" },
})))"""
LOGIN = {"http_credentials": {"username": "anyone", "password": TOKEN}}


@contextmanager
def running(*arguments, **settings):
    command = [sys.executable, "-m", "valvewatch", *map(str, arguments)]
    with subprocess.Popen(command, text=True, encoding="utf-8", **settings) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(store, token=""):
    settings = {"stderr": subprocess.PIPE, "env": os.environ | {"VALVEWATCH_TOKEN": token}}
    with running("serve", "--port", 0, "--store", store, **settings) as process:
        yield process, re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]


@pytest.fixture
def store(plant, tmp_path):
    return shutil.copytree(plant.store, tmp_path / "store")


def test_a_morning_at_the_fleet_page(plant, store, visit):
    feed = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with (
        running("monitor", "--store", store, "--silence", "1h", **feed) as monitor,
        serving(store) as (_, url),
    ):
        monitor.stdin.write(plant.readings.to_json(orient="records", lines=True, date_format="iso"))
        monitor.stdin.flush()

        def caught_up():
            seen = valvewatch.fleet_status(store).valves.get(SOUND)
            return seen and seen.time and seen.time > datetime(2025, 1, 6, 23, tzinfo=UTC)

        wait_until(caught_up, 200)
        page = visit(url)
        expect(row_of(page, SOUND)).to_contain_text("Healthy")
        expect(row_of(page, ABSENT)).to_contain_text("Not judged")
        expect(row_of(page, BARE)).to_contain_text("Unmonitored")
        expect(page.locator("#banners")).to_be_empty()
        assert set(page.locator("#list tbody a").all_text_contents()[:2]) == {CLOGGED, STUCK}

        act(page, row_of(page, CLOGGED).get_by_role("button", name="Acknowledge"), ODD)
        expect(row_of(page, CLOGGED)).to_contain_text("Acknowledged")
        act(page, row_of(page, STUCK).get_by_role("button", name="Shelve"))
        expect(row_of(page, STUCK)).to_contain_text("Shelved until")
        assert valvewatch.list_alarms(store, valve=STUCK)[-1].state == "shelved"
        act(page, row_of(page, STUCK).get_by_role("button", name="Unshelve"))
        expect(row_of(page, STUCK)).to_contain_text("Unacknowledged")

        row_of(page, STUCK).get_by_role("button", name="Close alarm").click()
        page.get_by_role("radio", name="The process").check()
        act(page, None, "tank was drained")
        expect(row_of(page, STUCK)).to_contain_text("Closed as process")
        page.get_by_role("link", name="Set aside").click()
        expect(page.locator("#entries .card")).to_contain_text(["tank was drained"])
        expect(
            page.locator("#entries").get_by_role("button", name="Change verdict")
        ).to_be_visible()
        page.get_by_role("link", name="Valves").click()

        open_valve(page, SOUND)
        page.context.set_offline(True)
        page.evaluate("refresh()")  # rather than wait for the next look
        expect(page.get_by_role("alert")).to_contain_text("This page is out of date")
        expect(page.locator("#valve .state")).to_contain_text("Not judged")
        page.keyboard.press("Escape")
        expect(row_of(page, SOUND)).to_contain_text("Not judged")
        assert "Healthy" not in page.locator("#fleet").inner_text()
        page.context.set_offline(False)

        monitor.stdin.close()
        monitor.wait()
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("The monitor is stopped")
        expect(row_of(page, SOUND)).to_contain_text("No monitor is watching it")
        assert "Healthy" not in page.locator("#fleet").inner_text()
        expect(row_of(page, SOUND).get_by_role("img")).to_be_visible()

        open_valve(page, CLOGGED)
        points = drawn(page)
        assert len(points["time"]) == 48
        hours = plant.readings.query("valve == @CLOGGED").resample("1h", on="time")["command"]
        assert drawn(page, 1, "loop")["most"] == pytest.approx(list(hours.max()), abs=0.05)
        assert points["measured"][-1] < points["low"][-1]
        expect(page.get_by_role("heading", name="Flow characteristic")).to_be_visible()
        act(page, page.get_by_role("button", name="Add note").first, "Work order raised")
        expect(page.locator(".log li")).to_contain_text([ODD, "Work order raised"])
        assert page.locator("img").count() == 0
        notes = [(one.by, one.note) for one in valvewatch.list_actions(store, valve=CLOGGED)]
        assert notes == [("night shift", ODD), ("night shift", "Work order raised")]

        capacity = valvewatch.spare_capacity(CLOGGED, store)
        expect(page.locator(".standing")).to_contain_text(capacity.text)
        page.locator("#verdict > .episode").get_by_role("button", name="Close alarm").first.click()
        expect(page.get_by_label("It has a new trim")).to_be_hidden()
        page.get_by_role("radio", name="Repaired").check()
        page.get_by_label("It has a new trim").check()
        act(page, None)
        assert valvewatch.list_alarms(store, valve=CLOGGED, closed=True)[-1].verdict.check == (
            "relearning"
        )


def test_a_token_opens_the_page_and_stays_out_of_the_log(store, visit):
    now = datetime.now(UTC)
    events = [Event(now, None, "feed0", 0, "raised", "data", now, message="The feed is silent")]
    for number, valve in enumerate((SOUND, CLOGGED)):
        events += [
            Event(now, valve, f"ended{number}", seq, word, "data", now)
            for seq, word in enumerate(("raised", "cleared"))
        ]
    with Store(store) as opened, opened.writing() as connection:
        save_events(connection, events, 0, {})
    with serving(store, TOKEN) as (server, url):
        page = visit(url, **LOGIN)
        expect(page.get_by_role("alert")).to_contain_text("No monitor has run yet")
        expect(page.get_by_role("alert")).to_contain_text("The feed is silent")
        expect(page.locator("#headline")).to_contain_text("The feed has failed")
        assert "Healthy" not in page.locator("#fleet").inner_text()
        act(page, page.get_by_role("alert").get_by_role("button", name="Add note"), "Told IT")

        # To the browser, the same server under another name is another site.
        other = page.context.new_page()
        other.goto(url.replace("127.0.0.1", "localhost") + "none")
        other.evaluate(FORGERY, f"{url}api/alarms/acknowledge")
        left = [(alarm.alarm, alarm.state) for alarm in valvewatch.list_alarms(store)]
        assert left == [("feed0", "unacknowledged")]

        open_valve(page, SOUND)
        expect(page.locator("#evidence")).to_contain_text("no readings to draw")
        server.kill()
        assert "enough" not in server.stderr.read()
