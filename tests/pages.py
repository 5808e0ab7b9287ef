"""A small fitted plant and a browser. Import a fixture by name into a conftest."""

import csv
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

import valvewatch
from valvewatch.web.app import create_app

# Markup, a template, TeX, an address and a spreadsheet formula, all at once.
ODD = "=1+1 </script><img src=x onerror=document.title='run'> {{7*7}} $$x$$ #a&b/ü"
CLOGGED, STUCK, BARE, ABSENT, SOUND = "FV-101", ODD, "XV-900", "PV-104", "FV-103"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=30_000)


@dataclass(frozen=True)
class Plant:
    store: Path
    live: Path
    readings: pd.DataFrame


def _readings(**settings):
    run = valvewatch.simulate(valves=4, period="30s", nuisances="setpoints,daily", **settings)
    frame = run.table().to_pandas()
    # Each relation costs the browser a second to draw, so one valve alone has all three.
    frame.loc[frame["valve"] != CLOGGED, ["flow", "inlet_pressure", "outlet_pressure", "pv"]] = None
    return frame.assign(valve=frame["valve"].astype(str).replace("LV-102", STUCK))


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """One valve is clogged, one stuck, one sound, one sends nothing and one cannot be fitted."""
    folder = tmp_path_factory.getbasetemp() / "plant"
    if not (folder / "live.parquet").exists():
        folder.mkdir(exist_ok=True)
        history = _readings(days=4, all_tags=True)
        bare = history.loc[history["valve"] == SOUND, ["time", "command"]].assign(valve=BARE)
        pd.concat([history[history["valve"] == ABSENT], bare]).to_parquet(folder / "a.parquet")
        history[history["valve"] != ABSENT].to_parquet(folder / "b.parquet")
        for name in ("a.parquet", "b.parquet"):  # so few valves are fitted in this process
            valvewatch.fit(folder / name, folder / "store", model="ridge")
        faults = ["FV-101,clogging,1d,size=25", "LV-102,stuck,1d"]
        live = _readings(start="2025-01-05", days=2, all_tags=True, faults=faults)
        live[live["valve"] != ABSENT].to_parquet(folder / "live.parquet")
    return Plant(
        folder / "store", folder / "live.parquet", pd.read_parquet(folder / "live.parquet")
    )


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Open an address. The test fails if the page throws, or asks for anything elsewhere."""
    faults, contexts = [], []

    def open_page(url, **settings):
        settings = {"viewport": {"width": 1440, "height": 900}, "timezone_id": "UTC"} | settings
        contexts.append(browser.new_context(**settings))
        page, own = contexts[-1].new_page(), (url.partition("#")[0], "data:", "blob:")
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults, faults


@contextmanager
def served(store):
    server = make_server("127.0.0.1", 0, create_app(store, None), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def row_of(page, valve):
    return page.locator("#list tbody tr").filter(has=page.get_by_role("link", name=valve))


def act(page, button, note="", by="night shift"):
    """Press a button, if any is given, and confirm the dialog."""
    if button:
        button.click()
    page.get_by_label("Your name").fill(by)
    page.get_by_label("Note", exact=True).fill(note)
    page.locator("dialog [name=confirm]").click()
    expect(page.locator("dialog")).to_be_hidden()


def overflow(page):
    """Return the text of whatever can be read or pressed, and lies beyond the screen's edge."""
    return page.evaluate(
        """(width) => [...document.querySelectorAll("a, button, input, select, td, dd, p, div")]
            .filter((one) => !one.closest(".days table"))
            .filter((one) => one.getBoundingClientRect().right > width + 1)
            .map((one) => one.textContent || one.className)""",
        page.viewport_size["width"],
    )


def split_words(page):
    """Return the plain words in tables that are broken over two lines, or spill from their cell."""
    return page.evaluate(
        """() => [...document.querySelectorAll("td, th")].flatMap((cell) => {
            const [texts, found] = [document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), []];
            const plain = /(?<!\\S)\\p{L}{2,15}(?![^\\s,.:;])/gu;
            while (texts.nextNode())
                for (const word of texts.currentNode.data.matchAll(plain)) {
                    const range = new Range();
                    range.setStart(texts.currentNode, word.index);
                    range.setEnd(texts.currentNode, word.index + word[0].length);
                    const parts = [...range.getClientRects()];
                    const spills = parts[0]?.right > cell.getBoundingClientRect().right + 1;
                    if (parts.length > 1 || spills) found.push(word[0]);
                }
            return found;
        })"""
    )


def on_paper(page):
    page.set_viewport_size({"width": 700, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")


def open_valve(page, valve):
    page.get_by_role("link", name=valve).click()
    expect(page.locator("#valve").get_by_role("heading", level=1)).to_have_text(valve)
    expect(page.locator("#evidence")).to_have_attribute("aria-busy", "false")


def drawn(page, trend=0, card="relations"):
    """Return the points of a trend in a card, and the ends of its axes, as Bokeh holds them."""
    return (
        page.locator(f".{card} .trend")
        .nth(trend)
        .evaluate(
            """(trend) => {
            const plot = canvas.views.find((view) => trend.contains(view.el)).model;
            const line = plot.renderers.find((one) => one.glyph.y?.field === "measured");
            const [x, y] = [plot.x_range, plot.y_range];
            return { ...line.data_source.data, from: x.start, to: x.end, frame: [y.start, y.end] };
        }"""
        )
    )
