import asyncio
import contextlib
import logging

import pytest

from connectors.errors import FeedError, ReadError
from connectors.streams import open_source
from tests.connectors.streams.polling import at, gather, readings, values
from tests.servers import OpcUaServer, wait_until

ua = pytest.importorskip("asyncua.ua")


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


def test_a_tag_that_does_not_change_is_not_silent(opcua_server):
    for tag in ("command", "position"):
        opcua_server.add(tag)
        opcua_server.write(tag, at(0), 40.0)
    with open_source(opcua_server.url, ["command", "position"]) as source:
        gather(source, 2)
        opcua_server.write("command", at(10), 60.0)
        assert readings(gather(source, 2)) == [(at(9.999), "position", 40), (at(10), "command", 60)]
        assert source.vouches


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
