"""Puts the style, the scripts and the data into one page that may load nothing from elsewhere."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from bokeh.util.paths import static_path

VIEWS = ("traces", "trends", "shapes", "actions", "valve", "fleet")
SCRIPTS = ("elements", "words", "plots", *VIEWS, "main")


def as_json(data: Any) -> bytes:
    return msgspec.json.encode(data, enc_hook=lambda number: number.item())


def compressed(data: Any) -> str:
    return base64.b64encode(gzip.compress(as_json(data), 6, mtime=0)).decode()


def page(fleet: Any = None, valves: Mapping[str, str] | None = None) -> str:
    """Embed a fleet and its valves' compressed evidence; without them, the page asks its server."""
    own = "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    scripts = [*_bokeh(), f'"use strict";\n{own}']
    template = jinja2.Environment(autoescape=True).from_string(_asset("page.html"))
    return template.render(
        live=fleet is None,
        hashes=" ".join(f"'sha256-{_digest(script)}'" for script in scripts),
        style=_asset("page.css"),
        scripts=scripts,
        # With no "<" left, no name can end the element that holds the data.
        data=as_json({"fleet": fleet, "valves": valves}).decode().replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (Path(__file__).parent / "assets" / name).read_text("utf-8")


def _bokeh() -> Iterable[str]:
    for name in ("bokeh", "bokeh-api"):
        yield Path(static_path(), "js", f"{name}.min.js").read_text("utf-8")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
