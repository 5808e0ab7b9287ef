import base64
import sys
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import valvewatch
from connectors.errors import FeedError, ReadError
from connectors.files.window import as_microseconds
from connectors.history import open_historian
from connectors.streams import Batch, open_source
from tests.connectors.streams.polling import at, gather, readings, values
from tests.servers import wait_until
from valvewatch.cli import main


def read(url, tags, waits=None):
    with open_historian(url) as historian:
        historian.wait = ([] if waits is None else waits).append
        return Batch.join(
            list(historian.read(tags, as_microseconds(at(0)), as_microseconds(at(999))))
        )


@pytest.mark.parametrize("sharing", ["each", "evenly", "in turn"])
def test_no_count_limit_loses_a_value(pi, sharing):
    pi.most, pi.sharing = 50, sharing
    for tag, count in {"A": 130, "B": 20, "C": 1}.items():
        pi.record(tag, [(at(n // 2), float(n)) for n in range(count)])  # two at each time
    found = [(tag, value) for _, tag, value in readings(read(pi.url, "ABC"))]
    assert sorted(found) == [(tag, n) for tag in "ABC" for n in range(len(pi.points[tag]))]


def test_digital_states_and_doubtful_values(pi):
    pi.sets["Modes"], pi.set_of["A"] = ["Manual", "Cas", "A", "B", "D", "Purge"], "Modes"
    states = [{"Name": pi.sets["Modes"][n], "Value": n, "IsSystem": False} for n in (0, 1, 5)]
    pi.record("A", [(at(n), value) for n, value in enumerate([*states, None, "AUTO", 7.5])])
    pi.points["A"][-1]["Questionable"] = True
    assert values(read(pi.url, ["A"])) == [0, 2, 5, None, 1, None]


def test_the_server_rests_after_each_request(pi):
    pi.record("A", [(at(1), 1.5)])
    read(pi.url, ["A"], waits := [])
    assert len(waits) == len(pi.requests) - 1 and min(waits) > 0


def test_an_error_among_the_values_is_no_empty_answer(pi, tmp_path, monkeypatch):
    monkeypatch.setattr("connectors.history.pull.RETRIES", (0, 0))
    pi.record("A", [(at(1), 1.5)])
    broken = 200, {"Items": [{"WebId": "F1A", "Items": [{"Errors": [{"Message": ["[-11091]"]}]}]}]}
    pi.failures = [broken, broken]  # It is asked again alone.
    with pytest.raises(FeedError, match="-11091"):
        read(pi.url, ["A"])
    pi.failures = [broken, broken, (429, {})]
    pulled = valvewatch.pull(pi.url, tmp_path, tag=["A", "B"], start=at(0), end=at(9))
    assert [one.readings for one in pulled] == [1, 0] and "no such point" in pulled[1].note


def test_a_monitor_waits_out_a_failing_server_and_loses_nothing(pi, caplog):
    pi.record("A", [(at(1), 1.5)])
    with open_source(pi.url, ["A"], since=as_microseconds(at(0)), every=0.01) as source:
        pi.failures = [(503, {})] * 3
        assert values(gather(source, 1)) == [1.5]
    assert caplog.text.count("answered 503") == 1
    with pytest.raises(ReadError, match="none of the tags"):
        open_source(pi.url, ["B"])


def test_login_and_choice_of_server(pi, monkeypatch):
    monkeypatch.setitem(sys.modules, "spnego", None)
    pi.login, pi.servers = "Basic bWU6czNjcmV0".__eq__, ["PI1", "PI2"]
    with pytest.raises(FeedError, match=r"\[kerberos\].*VALVEWATCH_PI_PASSWORD"):
        open_historian(pi.url)
    monkeypatch.setenv("VALVEWATCH_PI_USERNAME", "me")
    monkeypatch.setenv("VALVEWATCH_PI_PASSWORD", "s3cret")
    with pytest.raises(ReadError, match="one of: PI1, PI2"):
        open_historian(pi.url)
    assert open_historian(f"{pi.url}?server=pi2").name.endswith("PI2")


@pytest.mark.parametrize("tag", ["A", r"\\AF1\Plant\XV-1|State"])
@pytest.mark.parametrize(
    ("names", "visible", "expected"),
    [
        (["Closed", "Travel", "Open"], True, [0, 0.5, 1]),
        (["Closed", "Travel", "Open"], False, [0, 0.5, 1]),
        (["Auto", "Purge", "Manual", "Hand"], True, [1, 0.5, 0, 3]),
        (["Arret", "Marche"], True, [0, 1]),
    ],
)
def test_no_two_states_of_a_set_have_one_number(pi, tag, names, visible, expected):
    pi.sets, pi.set_of[tag] = {"States": names} if visible else {}, "States"
    pi.record(tag, [(at(n), {"Name": name, "Value": n}) for n, name in enumerate(names)])
    assert values(read(pi.url, [tag])) == expected


@pytest.mark.parametrize("failure", [100, 409, 502])
def test_a_pull_saves_the_sound_points_and_never_takes_a_broken_answer_for_whole(
    pi, tmp_path, monkeypatch, failure
):
    monkeypatch.setattr("connectors.history.pull.RETRIES", (0, 0, 0))
    for tag in "ABC":
        pi.record(tag, [(at(60 * n), n + 0.5) for n in range(1440)])
    words = f"pull {pi.url} --from 2025-03-04 --until 2025-03-05 --busy 1 --format csv".split()
    words += ["--out", str(tmp_path), *(f"--tag={tag}" for tag in "ABC")]
    pi.broken["B"] = failure
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 1 and "such as B" in result.stderr
    assert [line.split(",")[1] for line in result.stdout.splitlines()[1:]] == ["1440", "0", "1440"]
    pi.broken.clear()
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0 and result.stdout.count(",1440,") == 3


@pytest.mark.parametrize("trouble", ["broken", "deleted", "stale WebIds"])
def test_one_points_trouble_stops_no_other(pi, trouble):
    start = datetime.now(UTC) - timedelta(minutes=1)
    for tag in "AB":
        pi.record(tag, [(start, 1.5)])
    with open_source(pi.url, ["A", "B"], every=0.01) as source:
        gather(source, 2)
        if trouble == "stale WebIds":
            pi.generation += 1
        elif trouble == "broken":
            pi.broken["A"] = 409
        else:
            del pi.points["A"]
        pi.record("B", [(start + timedelta(seconds=10), 2.5)])
        batch = gather(source, lambda batch: batch.tables and (batch.gaps or pi.generation > 1))
        assert values(batch) == [2.5]
        assert ["could not read A" in gap for gap in batch.gaps] == [True] * (pi.generation == 1)
        if trouble != "deleted":
            pi.broken.clear()
            pi.record("A", [(start + timedelta(seconds=10), 3.5)])
            assert values(gather(source, 1)) == [3.5]


def test_a_refused_password_is_not_tried_at_each_look(pi, monkeypatch, caplog):
    monkeypatch.setenv("VALVEWATCH_PI_USERNAME", "me")
    pi.record("A", [(at(1), 1.5)])
    with open_source(pi.url, ["A"], every=0.001) as source:
        tries = []
        pi.login = tries.append
        wait_until(lambda: source.poll(0.01) and "trying again in 3,600 s" in caplog.text)
        source.poll(0.3)
    assert len(tries) == 1


@pytest.mark.parametrize("by", ["kinit", "keytab"])
def test_kerberos_is_used_where_no_login_is_given(pi, realm, monkeypatch, by):
    spnego = pytest.importorskip("spnego")

    def accepts(header):
        if not header.startswith("Negotiate "):
            return False
        context = spnego.server(protocol="kerberos")
        context.step(base64.b64decode(header.removeprefix("Negotiate ")))
        return context.client_principal == "reader@PLANT.TEST"

    pi.login = accepts
    pi.record("A", [(at(1), 1.5)])
    with pytest.raises(FeedError, match="Run kinit"):
        open_historian(pi.url)
    if by == "kinit":
        realm.log_in()
    else:
        monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(realm.keys))
    assert values(read(pi.url, ["A"])) == [1.5]
