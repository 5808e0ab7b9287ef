import shutil
import socket
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.engine.alarms.events import Event
from pipeline.store.alarms import save_events
from pipeline.store.database import Store
from tests.pages import CLOGGED
from valvewatch.cli import main
from valvewatch.web.app import create_app

TOKEN = "0123456789abcdef"
ACKNOWLEDGE, ORDER = "/api/alarms/acknowledge", {"alarms": ["abcd"], "by": "day shift"}


@pytest.fixture
def store(plant, tmp_path):
    now = datetime.now(UTC)
    with Store(shutil.copytree(plant.store, tmp_path / "store")) as opened:
        with opened.writing() as connection:
            event = Event(now, CLOGGED, "abcd", 0, "raised", "failure", now)
            save_events(connection, [event], 0, {})
        yield opened


def client(store, token=None):
    return create_app(store, token).test_client(use_cookies=False)


def state(store):
    return valvewatch.list_alarms(store.folder)[0].state


def test_another_site_cannot_acknowledge(store):
    browser = client(store)
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
    ):
        assert browser.post(ACKNOWLEDGE, json=ORDER, headers=headers).status_code == 403
    form = browser.post(ACKNOWLEDGE, data='{"alarms": ["abcd"]}', content_type="text/plain")
    assert form.status_code == 415
    assert browser.get(ACKNOWLEDGE, query_string=ORDER).status_code == 405
    assert "Access-Control-Allow-Origin" not in browser.options(ACKNOWLEDGE).headers
    assert state(store) == "unacknowledged"
    browser.post(ACKNOWLEDGE, json=ORDER, headers={"Origin": "http://localhost"})
    assert state(store) == "acknowledged"


def test_without_a_token_only_loopback_names_are_answered(store):
    browser = client(store)
    for host in ("localhost:8750", "127.0.0.1", "[::1]:8750"):
        assert browser.get("/api/fleet", headers={"Host": host}).status_code == 200
    for host in ("rebound.example", "localhost.example", "127.0.0.1.example:8750", "[::2]", ""):
        assert browser.get("/api/fleet", headers={"Host": host}).status_code in (400, 403)


def test_the_page_cannot_be_framed(store):
    headers = client(store).get("/").headers
    assert headers["X-Frame-Options"] == "DENY"
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_every_address_needs_the_token(store):
    browser = client(store, TOKEN)
    for path in (
        "/",
        "/api/fleet",
        "/api/history",
        "/turnaround.csv?by=4w",
        f"/api/valve?name={CLOGGED}",
    ):
        assert browser.get(path).status_code == 401
        assert browser.get(path, auth=(TOKEN, "wröng")).status_code == 401
        assert browser.get(path, auth=("anyone", TOKEN)).status_code == 200
    assert browser.post(ACKNOWLEDGE, json=ORDER).status_code == 401
    bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "plant.example"}
    foreign = bearer | {"Origin": "http://other.example"}
    assert browser.post(ACKNOWLEDGE, json=ORDER, headers=foreign).status_code == 403
    assert state(store) == "unacknowledged"
    assert browser.post(ACKNOWLEDGE, json=ORDER, headers=bearer).status_code == 200


def test_a_bad_request_is_told_why_and_changes_nothing(store):
    browser = client(store)
    for action, change, told in [
        ("acknowledge", {"alarms": ["abcd", "ffff"]}, "no alarm"),
        ("acknowledge", {"alarms": "abcd"}, "array"),
        ("shelve", {"duration": "soon"}, "soon"),
        ("acknowledge", {"by": "  "}, "name"),
        ("close", {"verdict": "fine"}, "repaired"),
        ("note", {"note": " "}, "empty"),
        ("note", {"note": "x" * 3000}, "characters"),
    ]:
        response = browser.post(f"/api/alarms/{action}", json=ORDER | change)
        assert (response.status_code, response.mimetype) == (400, "text/plain")
        assert told in response.text
    assert browser.post(ACKNOWLEDGE, data=b"\xff", content_type="application/json").text
    for path in (
        "fleet?page=x",
        "fleet?search=10:30&zone=../x",
        "history?start=x",
        "history?page=0",
        "history?kind=x",
        "valve",
    ):
        assert browser.get(f"/api/{path}").status_code == 400
    assert "no valve" in browser.get("/api/valve?name=none").text
    assert valvewatch.list_actions(store.folder) == []


def serve(store, *arguments, token=None):
    return CliRunner().invoke(
        main, ["serve", "--store", str(store), *arguments], env={"VALVEWATCH_TOKEN": token}
    )


def test_serve_says_why_it_cannot_start(plant, tmp_path, monkeypatch):
    # With no store there, not even a broken guard would open a port.
    for result, told in [
        (serve(tmp_path, "--host", "0.0.0.0"), "VALVEWATCH_TOKEN"),
        (serve(tmp_path, "--host", ""), "VALVEWATCH_TOKEN"),
        (serve(tmp_path, "--host", "0.0.0.0", token="short"), "at least 16"),
        (serve(tmp_path), "no store"),
    ]:
        assert (result.exit_code, told in result.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = serve(plant.store, "--port", str(taken.getsockname()[1]))
    assert (result.exit_code, "cannot listen" in result.stderr) == (1, True)
    monkeypatch.setitem(sys.modules, "waitress", None)
    assert ".[serve]" in serve(plant.store).stderr
