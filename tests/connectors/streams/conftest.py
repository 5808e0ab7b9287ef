from tests.servers import mosquitto, opcua_server  # noqa: F401
