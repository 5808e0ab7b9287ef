"""What Kafka's consumer and producers have in common."""

import logging
import re
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer

from connectors.address import Address
from connectors.errors import FeedError, ReadError

log = logging.getLogger(__name__)

FILES = {
    "CA": "ssl.ca.location",
    "CERT": "ssl.certificate.location",
    "KEY": "ssl.key.location",
    "KEY_PASSWORD": "ssl.key.password",
}


def topic_of(address: Address) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", address.path):
        raise ReadError(
            f"The address needs the form {address.scheme}://host:port/topic, where the topic has "
            "only letters, digits, dots, dashes and underscores"
        )
    return address.path


def configuration(address: Address) -> dict[str, Any]:
    encrypted = address.scheme == "kafkas"
    username, password = address.login(encrypted)
    settings: dict[str, Any] = {
        "bootstrap.servers": address.servers,
        "client.id": "valvewatch",
        "security.protocol": ("sasl_" if username else "") + ("ssl" if encrypted else "plaintext"),
        "logger": log,
        "log_level": 3,
    }
    if username:
        mechanism = address.setting("MECHANISM") or "PLAIN"
        settings |= {"sasl.mechanism": mechanism, "sasl.username": username}
        settings["sasl.password"] = password or ""
    if encrypted:
        settings |= {key: value for name, key in FILES.items() if (value := address.setting(name))}
    return settings


def connect(kind: type[Any], address: Address, settings: dict[str, Any]) -> Any:
    try:
        return kind(configuration(address) | settings)
    except KafkaException as error:
        raise ReadError(f"Cannot use the settings for {address}: {reason(error)}") from None


def reach(client: Consumer | Producer, address: Address, patience: float) -> bool:
    """Wait for the cluster, and say whether it has the topic."""
    topic = topic_of(address)
    try:
        return client.list_topics(topic, patience).topics[topic].error is None
    except KafkaException as error:
        names = ", ".join(map(address.variable, ("USERNAME", "PASSWORD", "CA")))
        raise FeedError(
            f"Cannot connect to {address}: {reason(error)}. Check the address and {names}."
        ) from None


def reason(error: KafkaException) -> str:
    return str(error.args[0].str())
