"""A served fleet page, with alarms put straight into its store. Import fixtures by name."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from pipeline.clock import as_time
from pipeline.engine.alarms.events import Event
from pipeline.store.alarms import save_events
from pipeline.store.database import Store
from tests.pages import CLOGGED, served

THEN = datetime(2025, 1, 6, 23, 30, tzinfo=UTC)
LEAK = Event(
    *(THEN, CLOGGED, "leak0", 0, "raised", "failure", THEN),
    causes=("leak", "flow-sensor"),
    confidence="high",
    size="passes 9% more",
    check="See that the bypass is shut",
    category="maintenance-required",
    outlook="no trend",
)


@pytest.fixture
def store(plant, tmp_path):
    with Store(shutil.copytree(plant.store, tmp_path / "store")) as store:
        save(store, LEAK)
        yield store


@pytest.fixture
def url(store):
    with served(store) as address:
        yield address


def save(store, *events):
    with store.writing() as connection:
        save_events(connection, events, as_time(datetime.now(UTC)), {})


def ended(event):
    return replace(event, seq=event.seq + 1, event="cleared")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def overtaken(page, news):
    """Confirm the dialog, which must answer with what was done meanwhile."""
    page.get_by_label("Your name").fill("night shift")
    page.locator("dialog [name=confirm]").click()
    expect(page.locator("#meanwhile")).to_contain_text(news)
    expect(page.locator("dialog [name=confirm]")).to_contain_text("anyway")
