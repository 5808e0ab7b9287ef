"""An MQTT client as both the source and the simulator's publisher need it."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from connectors.address import Address
from connectors.errors import FeedError, LoginError, ReadError

log = logging.getLogger(__name__)

OPTIONS = ("version", "plain_password")
DELAYS = (1, 8)  # the first and the longest seconds before it connects again
_WRONG_LOGIN = ("Bad user name or password", "Not authorized")
_REASONS = {
    "Session taken over": "another client has the same client id",
    "Unspecified error": "no reason was given: the network or the broker is down, its access rules"
    " forbid the topic, or another client has the same client id",
}


class Broker:
    """A connection that paho's thread keeps up. Without a `client_id` it leaves no session."""

    def __init__(self, address: Address, client_id: str = "") -> None:
        version = address.options.get("version", "5")
        if version not in ("5", "3.1.1"):
            raise ReadError("The MQTT version is 5 or 3.1.1")
        self.address = address
        self.is_v5 = version == "5"
        self.on_connect: Callable[[bool], None] = lambda resumed: None
        self.on_disconnect: Callable[[], None] = lambda: None
        self._persistent = bool(client_id)
        self._answered = threading.Event()
        self._refusal: str | None = None
        self._closing = False
        self.lost: str | None = None  # why the connection last ended, until it is made again
        self.client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self.is_v5 else not client_id,
            protocol=mqtt.MQTTv5 if self.is_v5 else mqtt.MQTTv311,
            manual_ack=True,
        )
        self.client.username_pw_set(*address.login(encrypted=address.scheme == "mqtts"))
        if address.scheme == "mqtts":
            self.client.tls_set_context(address.tls())
        self.client.reconnect_delay_set(*DELAYS)
        self.client.on_socket_open = _send_at_once
        self.client.on_connect = self._connected
        self.client.on_disconnect = self._disconnected

    def open(self, patience: float, properties: Properties | None = None) -> None:
        """Connect, giving a broker that is still starting `patience` seconds."""
        session: dict[str, Any] = {"clean_start": not self._persistent, "properties": properties}
        deadline = time.monotonic() + patience
        while True:
            try:
                self.client.connect(
                    self.address.host, self.address.port, 30, **session if self.is_v5 else {}
                )
                break
            except OSError as error:
                if isinstance(error, ssl.SSLError) or time.monotonic() > deadline:
                    raise FeedError(f"Cannot connect to {self.address}: {error}") from error
                time.sleep(0.2)
        self.client.loop_start()
        if not self._answered.wait(10):
            self._refusal = "no answer"
        if refusal := self._refusal:
            self.close()
            raise FeedError(f"{self.address} refused the connection: {refusal}")

    def close(self) -> None:
        self._closing = True
        self.client.disconnect()
        self.client.loop_stop()

    def _connected(
        self, _client: object, _data: object, flags: mqtt.ConnectFlags, code: ReasonCode, _: object
    ) -> None:
        if code.is_failure:
            login = f"{self.address.variable('USERNAME')} and {self.address.variable('PASSWORD')}"
            old = code == "Unsupported protocol version"
            advice = "Add ?version=3.1.1 to the address" if old else f"Check {login}"
            self._refusal = f"{code}. {advice}."
            if self.client.username and str(code) in _WRONG_LOGIN:
                self.client.reconnect_delay_set(LoginError.seconds, LoginError.seconds)
            if self._answered.is_set():
                log.warning("%s refused the connection: %s", self.address, self._refusal)
        else:
            log.info("Connected to %s", self.address)
            self.client.reconnect_delay_set(*DELAYS)
            self.lost = self._refusal = None
            self.on_connect(flags.session_present)
        self._answered.set()

    def _disconnected(
        self,
        _client: object,
        _data: object,
        _flags: object,
        code: ReasonCode,
        more: Properties | None,
    ) -> None:
        self.lost = getattr(more, "ReasonString", None) or _REASONS.get(str(code), str(code))
        self.on_disconnect()
        if not self._answered.is_set():
            self._refusal = (
                "it hung up. Check mqtt:// against mqtts://, and the certificates."
                + " A broker without MQTT 5 needs ?version=3.1.1." * self.is_v5
            )
            self._answered.set()
        elif not (self._closing or self._refusal):
            log.warning("Lost the connection to %s (%s); trying again", self.address, self.lost)


def _send_at_once(_client: object, _data: object, connection: Any) -> None:
    # Otherwise each group of acknowledgements waits 40 ms for TCP to fill a packet.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
