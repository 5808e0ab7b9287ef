import asyncio
import contextlib
import logging
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from connectors.errors import FeedError, ReadError
from connectors.files.window import as_microseconds
from connectors.streams import open_source, unchanged
from tests.connectors.streams.polling import at, gather, readings, values
from tests.servers import OpcUaServer, wait_until

ua = pytest.importorskip("asyncua.ua")
ServiceError = pytest.importorskip("asyncua.common.utils").ServiceError


def test_tags_are_found_by_node_id_identifier_or_path(opcua_server, caplog):
    server, namespace = opcua_server, opcua_server.namespace
    for tag in ("a", "b", "c"):
        server.add(tag)
        server.write(tag, at(0), 1.0)
    for unit in ("Unit1", "Unit2"):
        folder = server.run(server.server.nodes.objects.add_folder(namespace, unit))
        server.run(folder.add_variable(namespace, "Mode", "CAS"))
    found = {"a": 1, f"ns={namespace};s=b": 1, "nsu=urn:plant;s=c": 1, "Unit2.Mode": 2}
    with open_source(server.url, [*found, "Mode", "absent"]) as source:
        assert {tag: value for _, tag, value in readings(gather(source, 4))} == found
    assert "'Mode' fits 2 nodes" in caplog.text
    assert "lacks 2 tags: ['Mode', 'absent']" in caplog.text
    with pytest.raises(ReadError, match="none of the tags"):
        open_source(server.url, ["absent"])


def test_an_overflow_in_the_server_is_a_gap(opcua_server):
    opcua_server.add("fast")
    with open_source(opcua_server.url, ["fast"]) as source:
        opcua_server.write("fast", at(0), 5.0, status=0x480)
        batch = gather(source, 1)
    assert values(batch) == [5]
    assert "overflowed" in batch.gaps[0]


@pytest.mark.parametrize("lead", [0, 3600, -3600])
def test_a_tag_that_does_not_change_is_restated_by_its_own_clock(opcua_server, monkeypatch, lead):
    for name, value in {"QUIET": 0.5, "EVERY": 0.1, "IN_TRANSIT": 0}.items():
        monkeypatch.setattr(unchanged, name, value)
    opcua_server.add(tag := f"still{lead}")
    with open_source(opcua_server.url, [tag]) as source:
        opcua_server.write(tag, start := datetime.now(UTC) + timedelta(seconds=lead), 40.0)
        (_, _, first), (time, _, again) = readings(gather(source, 2))
        assert source.vouches
    assert first == again == 40
    assert start < time < start + timedelta(seconds=45)


def test_a_value_that_has_stood_for_weeks_is_dated_like_the_newest(opcua_server):
    for tag, time in ("lively", at(0)), ("steady", at(-30)), ("settled", at(-2_000_000)):
        opcua_server.add(tag)
        opcua_server.write(tag, time, 1.0)
    with open_source(opcua_server.url, ["lively", "steady", "settled"]) as source:
        times = {tag: time for time, tag, _ in readings(gather(source, 3))}
    assert times == {"lively": at(0), "steady": at(-30), "settled": at(0)}


def test_an_outage_is_filled_from_a_server_whose_clock_is_ahead(opcua_server):
    times = [datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (50, 55, 60)]
    opcua_server.add("ahead")
    opcua_server.write("ahead", times[2], 1.0)
    opcua_server.record("ahead", [(time, 1.0) for time in times])
    with open_source(opcua_server.url, ["ahead"], since=as_microseconds(times[0])) as source:
        assert readings(gather(source, 2))[0] == (times[1], "ahead", 1)


def test_the_limits_of_a_server_are_kept(opcua_server, monkeypatch, caplog):
    """It takes 4 nodes a call, and 5 monitored items a subscription, of which it allows two."""
    from asyncua.server.internal_session import InternalSession

    read, create, items = InternalSession.read, InternalSession.create_monitored_items, Counter()

    async def limited_read(session, request):
        if len(request.NodesToRead) > 4:
            raise ServiceError(ua.StatusCodes.BadTooManyOperations)
        return await read(session, request)

    async def limited_create(session, request):
        wanted, own = request.ItemsToCreate, request.SubscriptionId
        if len(wanted) > 4:
            raise ServiceError(ua.StatusCodes.BadTooManyOperations)
        request.ItemsToCreate = wanted[: min(5 - items[own], 10 - items.total())]
        results = await create(session, request)
        items[own] += len(results)
        for result in results:
            result.RevisedQueueSize, result.RevisedSamplingInterval = 2, 1000
        full = ua.MonitoredItemCreateResult(ua.StatusCode(ua.StatusCodes.BadTooManyMonitoredItems))
        return results + [full] * (len(wanted) - len(results))

    monkeypatch.setattr(InternalSession, "read", limited_read)
    monkeypatch.setattr(InternalSession, "create_monitored_items", limited_create)
    for tag in (tags := [f"limited{number}" for number in range(12)]):
        opcua_server.add(tag)
        opcua_server.write(tag, at(0), 1.0)
    with open_source(opcua_server.url, tags) as source:
        assert len({tag for _, tag, _ in readings(gather(source, 10))}) == 10
    assert "limit on monitored items (BadTooManyMonitoredItems), so 2 tags" in caplog.text
    assert "queues only 2 s" in caplog.text
    assert "lacks" not in caplog.text


@pytest.mark.parametrize("recorded", [2, 1])
def test_an_outage_is_filled_from_history_if_all_tags_have_one(opcua_server, recorded):
    tags, now = [f"fill{recorded}{letter}" for letter in "ab"], datetime.now(UTC)
    times = [now - timedelta(hours=hours) for hours in (3, 2, 1)]
    for number, tag in enumerate(tags):
        opcua_server.add(tag)
        if number < recorded:
            opcua_server.record(tag, [(time, 1.0) for time in times])
    with open_source(opcua_server.url, tags, since=as_microseconds(times[0])) as source:
        batch = gather(source, lambda batch: batch.gaps or len(readings(batch)) == 4)
    if recorded == 2:
        assert readings(batch) == [(time, tag, 1) for time in times[1:] for tag in tags]
    else:
        assert not batch.tables and "no history of 1 tags" in batch.gaps[0]


def test_it_resubscribes_after_the_server_restarts(opcua_server):
    opcua_server.add("flow")
    with open_source(opcua_server.url, ["flow"]) as source:
        opcua_server.stop()
        wait_until(lambda: not source.vouches)
        opcua_server.start()
        assert "outage" in gather(source, lambda batch: batch.gaps).gaps[0]
        opcua_server.write("flow", at(1), 2.0)
        assert readings(gather(source, 1)) == [(at(1), "flow", 2)]


def test_certificates_and_login(tmp_path, monkeypatch, caplog):
    from asyncua.crypto.cert_gen import setup_self_signed_certificate
    from asyncua.crypto.permission_rules import User, UserRole

    for name in ("server", "client"):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.der"
        asyncio.run(setup_self_signed_certificate(*files, f"urn:{name}", "localhost", [], {}))

    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            return User(UserRole.User) if (username, password) == ("monitor", "s3cret") else None

    async def secure(server):
        await server.set_application_uri("urn:server")
        await server.load_certificate(tmp_path / "server.der")
        await server.load_private_key(tmp_path / "server.pem")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.iserver.set_user_manager(Users())

    def attempt(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"VALVEWATCH_OPCUA_{name}", str(value))
        return open_source(server.url, ["flow"], patience=0)

    caplog.set_level(logging.DEBUG)
    with contextlib.closing(OpcUaServer(secure)) as server:
        server.add("flow")
        server.write("flow", at(0), 3.0)
        with pytest.raises(FeedError, match="VALVEWATCH_OPCUA_CERT"):
            attempt(USERNAME="monitor", PASSWORD="s3cret")
        with pytest.raises(ReadError, match="VALVEWATCH_OPCUA_SERVER_CERT"):
            attempt(CERT=tmp_path / "client.der", KEY=tmp_path / "client.pem")
        with pytest.raises(FeedError, match="not the trusted one"):
            attempt(SERVER_CERT=tmp_path / "client.der")
        with pytest.raises(FeedError, match="BadUserAccessDenied"):
            attempt(SERVER_CERT=tmp_path / "server.der", PASSWORD="s3cret-not")
        with attempt(PASSWORD="s3cret") as source:
            assert values(gather(source, 1)) == [3]
    assert "s3cret" not in caplog.text


def test_a_tag_that_is_wanted_later_is_subscribed_to(opcua_server):
    for tag in ("early", "later"):
        opcua_server.add(tag)
    with open_source(opcua_server.url, ["early"]) as source:
        source.follow(["early", "later"])
        opcua_server.write("later", at(1), 7.0)
        assert readings(gather(source, 1))[0] == (at(1), "later", 7.0)


def test_each_valve_is_filled_from_its_own_time_though_another_has_no_history(opcua_server):
    now, tags = datetime.now(UTC), ["prompt", "behind", "unrecorded"]
    times = [now - timedelta(hours=hours) for hours in (4, 3, 2, 1)]
    for tag in tags:
        opcua_server.add(tag)
    for tag in tags[:2]:
        opcua_server.record(tag, [(time, 1.0) for time in times])
    scored = [{tag: as_microseconds(times[n])} for tag, n in zip(tags, (2, 0, 0), strict=True)]
    with open_source(opcua_server.url, tags, scored=scored) as source:
        batch = gather(source, lambda batch: batch.gaps)
    expected = [*((time, "behind", 1) for time in times[1:]), (times[3], "prompt", 1)]
    assert sorted(readings(batch)) == expected and "['unrecorded']" in batch.gaps[0]


def test_a_node_that_cannot_be_browsed_is_asked_again_alone_and_then_named(
    opcua_server, monkeypatch, caplog
):
    from asyncua.server.internal_session import InternalSession

    server, browse, units = opcua_server, InternalSession.browse, {}
    for unit in ("Open", "Crowded", "Secret"):
        folder = server.run(server.server.nodes.objects.add_folder(server.namespace, unit))
        server.run(folder.add_variable(server.namespace, "Flow", 1.0))
        units[folder.nodeid] = unit

    async def limited(session, request):
        results = await browse(session, request)
        refusals = {"Secret": ua.StatusCodes.BadUserAccessDenied}
        if len(results) > 1:
            refusals["Crowded"] = ua.StatusCodes.BadNoContinuationPoints
        for wanted, result in zip(request.NodesToBrowse, results, strict=True):
            if code := refusals.get(units.get(wanted.NodeId)):
                result.StatusCode, result.References = ua.StatusCode(code), []
        return results

    monkeypatch.setattr(InternalSession, "browse", limited)
    with open_source(server.url, [f"{unit}.Flow" for unit in units.values()]) as source:
        assert {tag for _, tag, _ in readings(gather(source, 2))} == {"Open.Flow", "Crowded.Flow"}
    assert "under 'Secret' cannot be found: BadUserAccessDenied" in caplog.text
