"""The address of a broker or server, and the credentials that go with it."""

import importlib.util
import os
import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from connectors.errors import FeedError, ReadError, installing

# For each scheme: the default port, the extra that serves it, and the module which that installs.
SCHEMES = {
    "mqtt": (1883, "mqtt", "paho"),
    "mqtts": (8883, "mqtt", "paho"),
    "opc.tcp": (4840, "opcua", "asyncua"),
    "kafka": (9092, "kafka", "confluent_kafka"),
    "kafkas": (9093, "kafka", "confluent_kafka"),
    "http": (80, "pi", "urllib"),
    "https": (443, "pi", "urllib"),
}


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost\.?|127(?:\.\d+){3}|::1", host))


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str
    options: dict[str, str]
    others: tuple["Address", ...] = ()  # Further brokers of a Kafka cluster.

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read a URL. No error repeats it, as it might hold a password."""
        scheme = text.partition("://")[0].lower()
        if scheme not in SCHEMES:
            raise ReadError(
                f"An address starts with one of {', '.join(f'{name}://' for name in SCHEMES)}"
            )
        default_port, extra, module = SCHEMES[scheme]
        if "@" in text:
            prefix = f"VALVEWATCH_{extra.upper()}"
            raise ReadError(
                f"Put the login in {prefix}_USERNAME and {prefix}_PASSWORD, not in the address. "
                "Write any other @ as %40."
            )
        if extra == "kafka" and (listed := re.fullmatch(r"(\w+://)([^/?]*,[^/?]*)(.*)", text)):
            first, *others = (
                cls.parse(listed[1] + one + listed[3]) for one in listed[2].split(",")
            )
            return replace(first, others=tuple(others))
        try:
            url = urlsplit(text, allow_fragments=False)  # '#' is MQTT's wildcard.
            host, port = url.hostname, url.port
        except ValueError:
            host = None
        if not host:
            raise ReadError(f"The address needs the form {scheme}://host:port")
        if importlib.util.find_spec(module) is None:
            raise FeedError(f"{scheme}:// needs an extra: {installing(extra)}")
        options = dict(parse_qsl(url.query, keep_blank_values=True))
        return cls(scheme, host, port or default_port, unquote(url.path[1:]), options)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.servers}/{self.path}".removesuffix("/")

    @property
    def servers(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return ",".join([f"{host}:{self.port}", *(other.servers for other in self.others)])

    @property
    def is_kafka(self) -> bool:
        return self.scheme in ("kafka", "kafkas")

    @property
    def is_loopback(self) -> bool:
        return all(is_loopback(one.host) for one in (self, *self.others))

    @property
    def may_be_plain(self) -> bool:
        """Whether a login may go unencrypted."""
        return self.is_loopback or self.options.get("plain_password") == "yes"

    def allow_options(self, names: Collection[str]) -> None:
        if not self.options.keys() <= set(names):
            raise ReadError(f"{self} takes only these options: {', '.join(names) or 'none'}")

    def variable(self, name: str) -> str:
        """The environment variable of a setting, such as VALVEWATCH_MQTT_PASSWORD."""
        return f"VALVEWATCH_{SCHEMES[self.scheme][1].upper()}_{name}"

    def setting(self, name: str) -> str | None:
        return os.environ.get(self.variable(name)) or None

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.setting("CA"))
            if certificate := self.setting("CERT"):
                password = self.setting("KEY_PASSWORD") or ""
                context.load_cert_chain(certificate, self.setting("KEY"), password)
        except OSError as error:
            names = ", ".join(map(self.variable, ("CA", "CERT", "KEY")))
            raise ReadError(f"Cannot load a file named by {names}: {error}") from error
        return context

    def login(self, encrypted: bool) -> tuple[str | None, str | None]:
        """The user name and password, unless that would cross a network in the clear unasked."""
        return self.setting("USERNAME"), self.secret("PASSWORD", encrypted)

    def secret(self, name: str, encrypted: bool) -> str | None:
        password = self.setting(name)
        if password and not (encrypted or self.may_be_plain):
            raise ReadError(
                f"The connection to {self} is not encrypted, so it would expose the password. "
                "Encrypt it, or add ?plain_password=yes to the address."
            )
        return password
