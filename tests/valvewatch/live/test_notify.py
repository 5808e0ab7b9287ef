import email
import email.policy
import json
import logging
import threading
from dataclasses import replace
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from click.testing import CliRunner

import valvewatch
from connectors.outputs.notifier import notifiers
from pipeline.clock import DAY, MINUTE, SECOND, as_time
from pipeline.jobs.maintenance import notices
from pipeline.jobs.maintenance.notices import Audience, Notices
from pipeline.store import outbox
from pipeline.store.alarms import KINDS, save_events
from pipeline.store.database import Store
from tests.pipeline.store.test_alarms import LEAK, SHARED, update
from tests.servers import free_port
from valvewatch.cli import main

SECRET = "hunter2-s3cret"


class Mail:
    def __init__(self):
        self.messages, self.refusing, self.port = [], False, free_port()
        self.url = (
            f"mailto://plant:{SECRET}@127.0.0.1:{self.port}?from=a@example.com&to=b@example.com"
        )

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("dead"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    def to(self, recipients):
        return self.url.replace("to=b@example.com", recipients.replace("@", "@example.com"))

    def told(self):
        return sorted(message["To"].partition("@")[0] for message in self.messages)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.refusing:
            return f"451 Not now, {SECRET}"
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"


@pytest.fixture
def mail():
    def log_in(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == SECRET.encode())

    mail = Mail()
    login = {"authenticator": log_in, "auth_require_tls": False}
    server = Controller(mail, "127.0.0.1", mail.port, **login)
    server.start()
    yield mail
    server.stop()


def test_a_burst_is_one_mail_that_waits_for_its_server(plant, store, piped, mail, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "mail.log")  # the server's own
    caplog.set_level(logging.ERROR, "numba")
    caplog.handler.setLevel(logging.DEBUG)
    valvewatch.set_valve("FV-103", store, description="<b>Reflux</b>\nBcc: x", area="Süd")
    options = {"notify": mail.url, "page_url": "https://valves.example.com/"}
    mail.refusing = True
    piped(plant.lines, store, **options)
    assert "did not take a notification" in caplog.text
    mail.refusing = False
    for _ in range(2):
        piped([], store, **options)

    [message] = mail.messages
    assert message["Subject"].startswith("valvewatch: 2 alarms (1 new, 1 raised and cleared)")
    text = message.get_content()
    assert "Next check: " in text and "https://valves.example.com/#valve=FV-103" in text
    assert "<b>Reflux</b> Bcc: x, Süd" in text and message.get_content_type() == "text/plain"
    assert SECRET not in caplog.text
    assert not any(SECRET.encode() in file.read_bytes() for file in store.iterdir())


@pytest.mark.parametrize("recipients", ["to=b@,dead@,c@", "to=b@&cc=dead@&bcc=c@"])
def test_a_dead_address_gets_nobody_a_second_copy(plant, store, piped, mail, caplog, recipients):
    piped(plant.lines, store, notify=mail.to(recipients))
    told = mail.told()
    assert set(told) == {"b", "c"} and "of E-Mail (URL 1) did not take" in caplog.text
    piped([], store, notify=mail.to(recipients))
    assert mail.told() == told
    # Once it is mended, its owner alone gets what has waited.
    piped([], store, notify=mail.to(recipients.replace("dead", "d")))
    assert mail.told() == [*told, "d"]


@pytest.mark.parametrize("valves", [[], ["FV-*"]])
def test_waiting_messages_go_to_new_recipients(plant, store, piped, mail, valves):
    mail.refusing = True
    piped(plant.lines, store, notify=mail.to("to=a@,b@"), valves=valves)
    piped([], store, valves=valves)
    mail.refusing = False
    for recipients in "to=b@,c@", "to=b@,c@", "to=a@":
        piped([], store, notify=mail.to(recipients), valves=valves)
    assert mail.told() == ["b", "c"]
    assert len({message.get_content() for message in mail.messages}) == 1


def test_a_monitor_leaves_alone_the_messages_of_another(plant, store, piped, mail):
    mail.refusing = True
    piped(plant.lines, store, notify=mail.to("to=a@"), valves=["FV-*"])
    mail.refusing = False
    piped([], store, notify=mail.to("to=b@"), valves=["LV-102"])
    piped([], store, notify=mail.to("to=a@"), valves=["FV-*"])
    assert mail.told() == ["a"]


def test_a_bad_url_from_the_environment_is_not_repeated(store, caplog):
    env = {"VALVEWATCH_NOTIFY": f"nosuch://me:{SECRET}@127.0.0.1"}
    result = CliRunner().invoke(main, ["monitor", "--store", str(store)], input="", env=env)
    assert result.exit_code == 2 and "Apprise" in result.output
    assert SECRET not in result.output + caplog.text


class Desk:
    """Notices on a clock that the test turns."""

    def __init__(self, store):
        self.store, self.time = store, as_time(datetime(2030, 1, 7, 6).astimezone())  # a Monday

    def notices(self, kinds=KINDS, rank=2, digest=None, monitor=1):
        return Notices(self.store, monitor, "people", Audience(kinds, rank, digest, "http://page/"))

    def post(self, *events):
        with self.store.writing() as connection:
            outbox.post(connection, save_events(connection, events, 0, {}), ["people"], 0)

    def after(self, wait, box):
        box.pending()
        self.time += wait
        pending = box.pending()
        for name, _ in pending:
            box.delivered(name)
        return [message for _, message in pending]


@pytest.fixture
def desk(store, monkeypatch):
    with Store(store) as opened:
        monkeypatch.setattr(notices, "now", lambda: desk.time)
        yield (desk := Desk(opened))


def test_people_hear_of_news_and_not_of_refinements(desk):
    box = desk.notices()
    desk.post(LEAK)
    assert desk.after(SECOND, box) == []
    desk.post(SHARED)
    [burst] = desk.after(5 * SECOND, box)
    assert burst["body"].index("FV-101, failure") < burst["body"].index("2 valves, process")
    desk.post(refined := update(LEAK, causes=("erosion",), size="passes 9% more"))
    assert desk.after(MINUTE, box) == [] and box.events.count() == 0
    desk.post(update(refined, causes=("stuck",), category="failure"))
    [worse] = desk.after(5 * SECOND, box)
    assert worse["title"] == "valvewatch: changed: FV-101, failure alarm (stuck)"


def test_a_storm_is_slowed_and_nothing_is_lost(desk):
    box, messages = desk.notices(), []
    for number in range(41):
        desk.post(replace(LEAK, alarm=f"a{number}"))
        messages += desk.after(10 * SECOND if number < 40 else 2 * MINUTE, box)
    assert len(messages) == 7
    assert sum(message["body"].count("New: ") for message in messages) == 41


class Chat(BaseHTTPRequestHandler):
    """Refuses a message that is too long, as Discord and Pushover do."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        text = json.loads(body)["content"] if body[0] == "{" else parse_qs(body)["message"][0]
        if fits := len(text) <= self.server.limit:
            self.server.texts.append(text)
        self.send_response(200 if fits else 400)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("count", [5, 60])
@pytest.mark.parametrize(
    ("plugin", "url", "limit"),
    [
        ("discord.NotifyDiscord", f"discord://{'1' * 24}/{'t' * 64}", 2000),
        ("pushover.NotifyPushover", f"pover://{'u' * 30}@{'t' * 30}", 1024),
    ],
    ids=["Discord", "Pushover"],
)
def test_a_burst_fits_its_service(desk, monkeypatch, plugin, url, limit, count):
    valvewatch.set_valve("FV-101", desk.store, description="Reflux to the column " * 14)
    desk.post(*(replace(LEAK, alarm=f"a{number}") for number in range(count)))
    [message] = desk.after(MINUTE, desk.notices())
    assert len(message["body"]) > limit
    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        server.limit, server.texts = limit, []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(f"apprise.plugins.{plugin}.notify_url", address)
        monkeypatch.setattr(f"apprise.plugins.{plugin}.request_rate_per_sec", 0)
        [notifier] = notifiers(url)
        assert notifier._sender[0].notify_url == address
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        notifier.send("news", message)
        server.shutdown()
    assert all(line in "\n".join(server.texts) for line in ("Alarm: a0", "http://page/"))
    assert "".join(server.texts).count("New:") == message["body"].count("New:")


def test_filters(desk):
    valvewatch.set_valve("FV-103", desk.store, criticality="A")
    box, other = desk.notices({"failure", "process"}, rank=0), replace(LEAK, valve="FV-103")
    desk.post(LEAK, SHARED, replace(other, alarm="b"), replace(other, alarm="c", kind="data"))
    [message] = desk.after(MINUTE, box)
    assert (
        message["title"]
        == "valvewatch: 2 alarms (2 new); first FV-103, failure alarm (leak or erosion)"
    )


@pytest.mark.parametrize(
    ("period", "days"), [("daily", [0, 1, 2, 3, 4, 5, 6, 7]), ("weekly", [0, 7])]
)
def test_one_of_two_monitors_sends_each_digest(desk, period, days):
    boxes = [desk.notices((), digest=period, monitor=number) for number in (1, 2)]
    desk.post(LEAK)
    valvewatch.take_out_of_service("LV-102", desk.store, by="Zoë", note="overhaul")
    assert desk.after(59 * MINUTE, boxes[0]) == []
    desk.time += 2 * MINUTE
    sent = {}
    for day in range(8):
        first, second = (box.pending() for box in boxes)
        assert second == []
        for name, sent[day] in first:
            boxes[0].delivered(name)
        assert boxes[0].pending() == []
        desk.time += DAY
    assert list(sent) == days and sent[7]["title"] == f"valvewatch {period} digest: 1 open alarm"
    assert "LV-102: out-of-service, by Zoë. overhaul" in sent[7]["body"]
    assert "NOT being watched: 3" in sent[7]["body"]
