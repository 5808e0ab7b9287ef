"""Makes a Sparkplug B edge node's messages, each as (topic, bytes), and publishes any of them."""

import pytest

from connectors.files.window import as_microseconds


class EdgeNode:
    def __init__(self, broker, name="edge"):
        self._payload = pytest.importorskip("connectors.streams.sparkplug_payload").Payload
        self._broker, self._name, self._next, self._aliases = broker, name, 0, {}

    def birth(self, time, values):
        """The tags get their aliases in this order."""
        self._next, self._aliases = 0, {tag: number for number, tag in enumerate(values, 1)}
        return self._message("NBIRTH", time, values)

    def data(self, time, values, stored=False):
        return self._message("NDATA", time, values, stored)

    def death(self):
        return f"spBv1.0/site/NDEATH/{self._name}", b""

    def publish(self, messages):
        mqtt = pytest.importorskip("paho.mqtt.client")
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self._broker.port)
        for topic, payload in messages:
            client.publish(topic, payload)
        last = client.publish("elsewhere", b"", qos=1)
        while not last.is_published():
            client.loop(0.05)
        client.disconnect()

    def _message(self, kind, time, values, stored=False):
        payload = self._payload(timestamp=as_microseconds(time) // 1000, seq=self._next)
        self._next = (self._next + 1) % 256
        for tag, value in values.items():
            metric = payload.metrics.add(alias=self._aliases[tag], double_value=value)
            metric.timestamp, metric.is_historical = payload.timestamp, stored
            if kind == "NBIRTH":
                metric.name = tag
        return f"spBv1.0/site/{kind}/{self._name}", payload.SerializeToString()
