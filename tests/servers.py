"""Real servers on loopback. Import a fixture by name into the test module or its conftest."""

import asyncio
import contextlib
import getpass
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

import pytest

CLUSTER = pytest.StashKey()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30):
    """Looks less and less often, as a look may cost more than what it waits for."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause := min(1.3 * pause, 0.2))
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """A broker with mosquitto's default limits, plus any lines of configuration."""

    def __init__(self, folder):
        path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
        self.program = shutil.which("mosquitto", path=path)
        if not self.program:
            pytest.skip("mosquitto is not installed")
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", *settings]
        if not any(line.startswith("password_file") for line in settings):
            lines.append("allow_anonymous true")
        configuration = self.folder / "mosquitto.conf"
        configuration.write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen(
            [self.program, "-c", configuration], stderr=subprocess.DEVNULL
        )
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def restart(self, *settings):
        self.stop()
        self.start(*settings)

    def login_setting(self, username, password):
        path = self.folder / "passwords"
        subprocess.run(["mosquitto_passwd", "-b", "-c", path, username, password], check=True)
        return f"password_file {path}"

    def publish(self, topic, payloads, retain=False, qos=1):
        """Send each payload, as JSON unless it is bytes, and wait until the broker has them."""
        mqtt = pytest.importorskip("paho.mqtt.client")
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        for payload in payloads:
            data = payload if isinstance(payload, bytes) else json.dumps(payload)
            client.publish(topic, data, qos, retain).wait_for_publish(30)
        client.disconnect()
        client.loop_stop()


@pytest.fixture
def mosquitto(tmp_path):
    pytest.importorskip("paho.mqtt")
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()


class OpcUaServer:
    """asyncua's server, on a thread of its own. Building one takes a second or two."""

    def __init__(self, configure=None):
        asyncua = pytest.importorskip("asyncua")
        self.ua = asyncua.ua
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()
        self.server = asyncua.Server()
        self.run(self.server.init())
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([self.ua.SecurityPolicyType.NoSecurity])
        self.namespace = self.run(self.server.register_namespace("urn:plant"))
        if configure:
            self.run(configure(self.server))
        self.start()

    def _run_loop(self):
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def start(self):
        self.run(self.server.start())

    def stop(self):
        self.run(self.server.stop())

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def add(self, tag, example=0.0):
        """Add a variable that has no value yet."""
        node = self.ua.NodeId(tag, self.namespace)
        self.run(self.server.nodes.objects.add_variable(node, tag, example))
        self.write(tag, None, None, "BadWaitingForInitialData")

    def record(self, tag, pairs):
        """Add (time, value)s to a variable's history. None is a bad value."""
        ua, history = self.ua, self.server.iserver.history_manager
        node = ua.NodeId(tag, self.namespace)
        if node not in history.storage._datachanges:
            self.run(history.storage.new_historized_node(node, None))
            flag = ua.DataValue(ua.Variant(True))
            self.run(self.server.write_attribute_value(node, flag, ua.AttributeIds.Historizing))
        for moment, value in pairs:
            code = ua.StatusCode(ua.StatusCodes.BadSensorFailure if value is None else 0)
            data = ua.DataValue(ua.Variant(value), code, SourceTimestamp=moment)
            self.run(history.storage.save_node_value(node, data))
        history.storage._datachanges[node].sort(key=lambda data: data.SourceTimestamp)

    def write(self, tag, time, value, status="Good"):
        ua = self.ua
        code = ua.StatusCode(getattr(ua.StatusCodes, status) if isinstance(status, str) else status)
        data = ua.DataValue(ua.Variant(value), code, SourceTimestamp=time)
        self.run(self.server.write_attribute_value(ua.NodeId(tag, self.namespace), data))


@pytest.fixture(scope="session")
def opcua_server():
    """Shared, so give each test tags of its own."""
    with contextlib.closing(OpcUaServer()) as server:
        yield server


class Receiver(http.server.ThreadingHTTPServer):
    """Records each request as (path, headers, body). It gives the `answers` first, then 200."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.path, self.headers, json.loads(body or "null")))
            self.send_response(self.server.answers.pop(0) if self.server.answers else 200)
            for name, value in self.server.headers.items():
                self.send_header(name, value)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests, self.answers, self.headers = [], [], {}
        self.url = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Postgres:
    """A throwaway cluster. PostgreSQL refuses to run as root, which lends it to `nobody`."""

    def __init__(self, folder):
        pytest.importorskip("psycopg")
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not (initdb := found[-1] if found else shutil.which("initdb")):
            pytest.skip("PostgreSQL is not installed")
        self.port, data = free_port(), Path(folder, "data")
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"
        as_user = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if getpass.getuser() == "root":
            shutil.chown(folder, "nobody")
            as_user["user"] = "nobody"
        settings = ["-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, "-D", data, *settings], check=True, **as_user)
        server = [Path(initdb).with_name("postgres"), "-D", data, "-F", "-k", ""]
        self.process = subprocess.Popen(
            [*server, "-h", "127.0.0.1", "-p", str(self.port)], **as_user
        )
        wait_until(self._answers)

    def new_database(self):
        """An empty schema serves as one, and is far quicker to make."""
        name = f"test_{uuid.uuid4().hex}"
        with self._connect() as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def close(self):
        self.process.send_signal(signal.SIGINT)  # Its fast shutdown.
        self.process.wait()

    def _connect(self):
        return pytest.importorskip("psycopg").connect(self.url, autocommit=True)

    def _answers(self):
        with contextlib.suppress(pytest.importorskip("psycopg").OperationalError), self._connect():
            return True


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    """Each conftest that imports a fixture runs it anew, so the cluster is kept for them all."""
    if CLUSTER not in pytestconfig.stash:
        pytestconfig.add_cleanup((stack := contextlib.ExitStack()).close)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        pytestconfig.stash[CLUSTER] = stack.enter_context(contextlib.closing(Postgres(folder)))
    return pytestconfig.stash[CLUSTER]


class Realm:
    """A Kerberos KDC that knows the user `reader`, and the web server on 127.0.0.1."""

    def __init__(self, folder, monkeypatch):
        pytest.importorskip("gssapi")
        monkeypatch.setenv("PATH", os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
        if not all(map(shutil.which, ("krb5kdc", "kadmin.local"))):
            pytest.skip("krb5-kdc and krb5-admin-server are not installed")
        self.keys, address = folder / "reader.keytab", f"127.0.0.1:{(port := free_port())}"
        (folder / "krb5.conf").write_text(
            '[libdefaults]\ndefault_realm = PLANT.TEST\nqualify_shortname = ""\n'
            "dns_lookup_kdc = false\ndns_canonicalize_hostname = false\nrdns = false\n"
            f"[realms]\nPLANT.TEST = {{\nkdc = {address}\n"
            f"kdc_listen = {address}\nkdc_tcp_listen = {address}\n"
            f"database_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n"
        )
        files = {"KRB5_CONFIG": "krb5.conf", "KRB5_KDC_PROFILE": "krb5.conf", "KRB5RCACHEDIR": ""}
        files |= {"KRB5CCNAME": "tickets", "KRB5_KTNAME": "web.keytab"}
        for variable, name in files.items():
            monkeypatch.setenv(variable, str(folder / name))
        self._run("kdb5_util", "create", "-s", "-P", uuid.uuid4().hex)
        for principal, keys in {
            "reader": self.keys,
            "HTTP/127.0.0.1": folder / "web.keytab",
        }.items():
            self._run("kadmin.local", "-p", "admin", "addprinc", "-randkey", principal)
            self._run("kadmin.local", "-p", "admin", "ktadd", "-k", keys, principal)
        self._process = subprocess.Popen(["krb5kdc", "-n"], stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(port))

    def log_in(self):
        self._run("kinit", "-k", "-t", self.keys, "reader")

    def close(self):
        self._process.terminate()
        self._process.wait()

    def _run(self, *words):
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def realm(tmp_path, monkeypatch):
    with contextlib.closing(Realm(tmp_path, monkeypatch)) as started:
        yield started


class Kafka:
    """librdkafka's mock cluster, or the real one at VALVEWATCH_TEST_KAFKA (host:port)."""

    PARTITIONS = 4  # As the mock makes them.

    def __init__(self):
        self.library = pytest.importorskip("confluent_kafka")
        self.real = os.environ.get("VALVEWATCH_TEST_KAFKA")
        where = {"bootstrap.servers": self.real} if self.real else {"test.mock.num.brokers": 1}
        self.producer = self.library.Producer({**where, "log_level": 3, "enable.idempotence": True})
        broker = next(iter(self.producer.list_topics(timeout=10).brokers.values()))
        self.servers = self.real or f"{broker.host}:{broker.port}"

    def new_topic(self):
        topic = f"valvewatch-sim-{uuid.uuid4().hex}"
        if self.real:
            admin = pytest.importorskip("confluent_kafka.admin")
            client = admin.AdminClient({"bootstrap.servers": self.real})
            client.create_topics([admin.NewTopic(topic, self.PARTITIONS)])[topic].result(30)
        wait_until(lambda: self.producer.list_topics(topic, 10).topics[topic].partitions)
        return topic

    def url(self, topic):
        return f"kafka://{self.servers}/{topic}"

    def source(self, topic):
        return f"{self.url(topic)}?group={topic}&session_timeout={6 if self.real else 3}"

    def publish(self, topic, messages):
        """Send each (key, payload, partition), as JSON unless it is bytes."""
        for key, payload, partition in messages:
            data = payload if isinstance(payload, bytes) else json.dumps(payload)
            self.producer.produce(topic, data, key, partition)
        assert self.producer.flush(30) == 0

    def delete_oldest(self, topic, partition):
        """Add 12 MB, which is more than the mock keeps."""
        for _ in range(24):
            self.publish(topic, [(None, b" " * 500_000, partition)])
        if self.real:
            client = pytest.importorskip("confluent_kafka.admin").AdminClient(
                {"bootstrap.servers": self.real}
            )
            [done] = client.delete_records(
                [self.library.TopicPartition(topic, partition, 20)]
            ).values()
            done.result(30)

    def read(self, topic, count):
        """Wait for `count` messages, and give each as (key, JSON)."""
        consumer = self.library.Consumer({"bootstrap.servers": self.servers, "group.id": "reader"})
        with contextlib.closing(consumer):
            start = self.library.OFFSET_BEGINNING
            consumer.assign(
                [self.library.TopicPartition(topic, n, start) for n in range(self.PARTITIONS)]
            )
            return [(m.key().decode(), json.loads(m.value())) for m in consumer.consume(count, 30)]


@pytest.fixture(scope="session")
def kafka():
    return Kafka()
