from tests.servers import mosquitto, receiver  # noqa: F401
