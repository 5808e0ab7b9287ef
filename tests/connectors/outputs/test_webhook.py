import socket

import pytest

from connectors.errors import FeedError, ReadError
from connectors.outputs.delivery import Deliverer
from connectors.outputs.webhook import Webhook
from tests.servers import wait_until


class Outbox(dict):
    def pending(self):
        return list(self.items())[:2]

    def delivered(self, event_id):
        del self[event_id]


def test_an_event_carries_its_id_and_the_login(receiver, monkeypatch):
    Webhook(receiver.url.replace("//", "//me:p%40ss@") + "/hook?a=1").send("7c-0", {"valve": "é"})
    monkeypatch.setenv("VALVEWATCH_WEBHOOK_TOKEN", "abc")
    Webhook(receiver.url).send("7c-1", {})
    (path, headers, body), (_, second, _) = receiver.requests
    assert (path, body) == ("/hook?a=1", {"valve": "é", "id": "7c-0"})
    assert headers["Idempotency-Key"] == "7c-0"
    assert headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert second["Authorization"] == "Bearer abc"


def test_failures_are_retried_in_order_without_redirects_or_secrets(receiver, caplog):
    receiver.answers = [500, 302, 200, 307]
    outbox = Outbox({name: {} for name in "abc"})
    webhook = Webhook(receiver.url.replace("//", "//me:s3cret@") + "/s3cret?s3cret")
    with Deliverer(webhook, outbox, first_delay=0.01):
        wait_until(lambda: not outbox)
        outbox["d"] = {}
    assert "".join(body["id"] for _, _, body in receiver.requests) == "aaabbcd"
    assert caplog.text.count("tried again") == 3
    assert "answered 500" in caplog.text
    assert "s3cret" not in caplog.text


def test_an_event_that_could_not_be_marked_is_sent_again(receiver):
    class Locked(Outbox):
        def delivered(self, event_id):
            if len(receiver.requests) == 1:
                raise RuntimeError("database is locked")
            super().delivered(event_id)

    outbox = Locked(a={})
    with Deliverer(Webhook(receiver.url), outbox, first_delay=0.01):
        wait_until(lambda: not outbox)
    assert [body["id"] for _, _, body in receiver.requests] == ["a", "a"]


def test_a_receiver_that_hangs_leaves_the_event_pending(receiver, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        webhook = Webhook(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with pytest.raises(FeedError, match="timed out"):
            webhook.send("a", {})
        outbox = Outbox(a={})
        with Deliverer(webhook, outbox):
            wait_until(lambda: "timed out" in caplog.text)
    assert list(outbox) == ["a"]


@pytest.mark.parametrize(
    "url", ["file:///s3cret", "s3cret", "http://a:s3cret", "http://a/s3cret x"]
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(ReadError) as error:
        Webhook(url)
    assert "s3cret" not in str(error.value)
