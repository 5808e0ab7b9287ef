"""The addresses of the fleet page."""

import io
from collections.abc import Callable
from typing import Literal, TypeVar

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from pipeline.errors import InputError, StoreError
from pipeline.pages.episodes import episode_of
from pipeline.pages.live.fleet import LiveFleet, Selection
from pipeline.pages.live.valve import closed_episodes, valve_evidence
from pipeline.pages.page import as_json, page
from pipeline.store.database import Store
from valvewatch.api import alarms, register
from valvewatch.api.turnaround import turnaround
from valvewatch.web.guards import guard

LARGEST_REQUEST = 1 << 20  # bytes
Form = TypeVar("Form")


class Order(msgspec.Struct):
    """What a dialog sends. Each action takes the fields that it needs."""

    by: str = ""
    note: str = ""
    alarms: list[str] = []
    valve: str = ""
    duration: str = "1d"
    verdict: str = ""
    cause: str = ""
    new_trim: bool = False
    correct: bool = False  # a verdict that the page showed
    details: dict[Literal["description", "area", "criticality"], str] = {}


class Question(msgspec.Struct):
    """Which part of the history to show."""

    text: str = ""
    valve: str | None = None
    kind: str | None = None
    page: int = 1


def create_app(store: Store, token: str | None) -> Flask:
    app = Flask(__name__, static_folder=None)
    guard(app, token)
    _add_views(app, store, live := LiveFleet(store))
    _add_actions(app, store, live)
    for refusal in (InputError, msgspec.DecodeError, UnicodeDecodeError):
        app.register_error_handler(refusal, lambda error: _text(str(error), 400))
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
        one = _asked(Question)
        found = alarms.search_history(
            one.text, store, valve=one.valve, kind=one.kind, page=one.page
        )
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


def _add_actions(app: Flask, store: Store, live: LiveFleet) -> None:
    @app.post("/api/alarms/<action>")
    def act_on_alarms(action: str) -> Response:
        order = _order()
        ids, by, note = order.alarms, order.by, order.note
        steps: dict[str, Callable[[], list[alarms.Alarm]]] = {
            "acknowledge": lambda: alarms.acknowledge(ids, store, by=by, note=note),
            "shelve": lambda: alarms.shelve(ids, order.duration, store, by=by, note=note),
            "unshelve": lambda: alarms.unshelve(ids, store, by=by, note=note),
            "note": lambda: alarms.add_note(ids, note, store, by=by),
            "close": lambda: alarms.close_alarm(
                ids,
                order.verdict,
                store,
                cause=order.cause,
                new_trim=order.new_trim,
                correct=order.correct,
                by=by,
                note=note,
            ),
        }
        return _json(list(map(episode_of, (steps.get(action) or abort(404))())))

    @app.post("/api/passed/acknowledge")
    def acknowledge_passed() -> Response:
        order = _order()
        if not (passed := sorted(live.passed(_asked(Selection)))):
            raise InputError("they have all been acknowledged meanwhile")
        alarms.acknowledge(passed, store, by=order.by, note=order.note)
        return _json([])

    @app.post("/api/valves/<any(take_out, restore, describe):action>")
    def act_on_valve(action: str) -> Response:
        order = _order()
        if action == "describe":
            details = {str(name): text for name, text in order.details.items()}
            register.set_valve(order.valve, store, **details, by=order.by, note=order.note)
        else:
            change = alarms.restore if action == "restore" else alarms.take_out_of_service
            change(order.valve, store, by=order.by, note=order.note)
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
