from tests.servers import kafka, mosquitto, opcua_server  # noqa: F401
