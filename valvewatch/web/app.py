"""The addresses of the fleet page."""

import io
from typing import TypeVar

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from pipeline.errors import InputError, StoreError
from pipeline.pages.episodes import episode_of
from pipeline.pages.live.fleet import LiveFleet, Selection
from pipeline.pages.live.valve import closed_episodes, valve_evidence
from pipeline.pages.page import as_json, page
from pipeline.store.actions import OvertakenError
from pipeline.store.database import Store
from valvewatch.api import alarms
from valvewatch.api.turnaround import turnaround
from valvewatch.web import orders
from valvewatch.web.guards import guard
from valvewatch.web.orders import Order

LARGEST_REQUEST = 1 << 20  # bytes
Form = TypeVar("Form")


class Question(msgspec.Struct):
    """Which part of the history to show."""

    text: str = ""
    valve: str | None = None
    kind: str | None = None
    start: str | None = None
    end: str | None = None
    zone: str = "UTC"
    page: int = 1


def create_app(store: Store, token: str | None) -> Flask:
    app = Flask(__name__, static_folder=None)
    guard(app, token)
    _add_views(app, store, LiveFleet(store))
    _add_actions(app, store)
    for refusal in (InputError, msgspec.DecodeError, UnicodeDecodeError):
        app.register_error_handler(refusal, lambda error: _text(str(error), 400))
    app.register_error_handler(OvertakenError, lambda error: (_json(vars(error)), 409))
    app.register_error_handler(StoreError, lambda error: _text(str(error), 503))
    app.register_error_handler(HTTPException, lambda error: _text(error.description, error.code))
    return app


def _add_views(app: Flask, store: Store, live: LiveFleet) -> None:
    html = page()

    @app.get("/")
    def index() -> str:
        return html

    @app.get("/api/fleet")
    def fleet() -> Response:
        return _json(live.listing(_asked(Selection)))

    @app.get("/api/entries")
    def entries() -> Response:
        return _json(live.entries(_asked(Selection)))

    @app.get("/api/valve")
    def valve() -> Response:
        return _json(valve_evidence(store, request.args["name"]))

    @app.get("/api/history")
    def history() -> Response:
        found = alarms.search_history(store=store, **msgspec.structs.asdict(_asked(Question)))
        shown = [episode_of(e) if isinstance(e, alarms.Alarm) else e for e in found.entries]
        return _json(vars(found) | {"entries": shown})

    @app.get("/api/suppressions")
    def suppressions() -> Response:
        with store.reading() as connection:
            closed = closed_episodes(connection)
        return _json({"suppressions": alarms.list_suppressions(store), "closed": closed})

    @app.get("/api/scorecard")
    def scorecard() -> Response:
        return _json(alarms.verdict_scorecard(store))

    @app.get("/turnaround.<any(html, xlsx, csv):form>")
    def turnaround_list(form: str) -> Response:
        plan = turnaround(request.args["by"], store, area=request.args.get("area") or None)
        if form == "html":
            return Response(plan.html(), mimetype="text/html")
        file = io.BytesIO(plan.xlsx() if form == "xlsx" else plan.csv())
        return send_file(file, as_attachment=True, download_name=f"turnaround-{plan.by}.{form}")


def _add_actions(app: Flask, store: Store) -> None:
    @app.post(f"/api/alarms/<any({', '.join(orders.ON_ALARMS)}):action>")
    def act_on_alarms(action: str) -> Response:
        return _json(orders.act_on_alarms(store, action, _order()))

    @app.post(f"/api/valves/<any({', '.join(orders.ON_VALVES)}):action>")
    def act_on_valve(action: str) -> Response:
        orders.act_on_valve(store, action, _order())
        return _json([])


def _asked(form: type[Form]) -> Form:
    return msgspec.convert(request.args.to_dict(), form, strict=False)


def _order() -> Order:
    # No form can send JSON, and no other site's script may without asking first.
    if not request.is_json:
        abort(415, "send application/json")
    return msgspec.json.decode(request.get_data(), type=Order)


def _json(data: object) -> Response:
    return Response(as_json(data), mimetype="application/json")


def _text(message: str, status: int) -> Response:
    return Response(message, status, mimetype="text/plain")
