"""Puts the style, the scripts and the data into one page that may load nothing from elsewhere."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from bokeh.util.paths import static_path

from pipeline.pages.findable import areas_of, index_of
from pipeline.pages.ranking import GROUPS, STATUSES, UNNAMED
from pipeline.store.search import RULES
from pipeline.store.verdicts import CAUSES

ASSETS = Path(__file__).parent / "assets"
SHARED = ("elements", "times", "plots", "timeline", "keys")  # by every page
SCRIPTS = (
    "words",
    "traces",
    "trends",
    "condition",
    "witnesses",
    "shapes",
    "alarms",
    "valve",
    "listing",
    "fleet",
    "export",
)
LIVE_SCRIPTS = ("actions", "dialog", "banners", "records", "wear")


def as_json(data: Any) -> bytes:
    return msgspec.json.encode(data, enc_hook=lambda number: number.item())


def compressed(data: Any) -> str:
    return base64.b64encode(gzip.compress(as_json(data), 6, mtime=0)).decode()


def page(fleet: Any = None, valves: Mapping[str, str] | None = None) -> str:
    """Embed a fleet and its valves' compressed evidence; without them, the page asks its server."""
    live = fleet is None
    scripts = [ASSETS / f"{name}.js" for name in (*SCRIPTS, *LIVE_SCRIPTS * live, "main")]
    if not live:
        entries = fleet["entries"]
        indexes = list(map(index_of, entries))
        fleet = fleet | {"areas": areas_of(entries), "indexes": indexes, "rules": RULES}
    data = {"fleet": fleet, "valves": valves, "words": [GROUPS, STATUSES, UNNAMED]}
    return assemble(ASSETS / "page.html", scripts, data, live=live, causes=CAUSES)


def assemble(template: Path, scripts: Sequence[Path], data: Any, **settings: Any) -> str:
    """Fill a template's `style`, `scripts`, their `hashes`, and `data`, as page.html shows."""
    files = [*(ASSETS / f"{name}.js" for name in SHARED), *scripts]
    own = "\n".join(file.read_text("utf-8") for file in files)
    texts = [*_bokeh(), f'"use strict";\n{own}']
    form = jinja2.Environment(autoescape=True).from_string(template.read_text("utf-8"))
    return form.render(
        **settings,
        hashes=" ".join(f"'sha256-{_digest(text)}'" for text in texts),
        style=(ASSETS / "page.css").read_text("utf-8"),
        scripts=texts,
        # With no "<" left, no name can end the element that holds the data.
        data=as_json(data).decode().replace("<", "\\u003c"),
    )


def _bokeh() -> Iterable[str]:
    for name in ("bokeh", "bokeh-api"):
        yield Path(static_path(), "js", f"{name}.min.js").read_text("utf-8")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
