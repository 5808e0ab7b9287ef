"""Builds an OPC UA client with the login and certificates that the environment names."""

import re
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.uaerrors import BadIdentityTokenRejected, BadUserAccessDenied, UaError
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from connectors.address import Address
from connectors.errors import FeedError, LoginError, ReadError

POLICIES: tuple[type[security_policies.SecurityPolicy], ...] = (  # Strongest first.
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
)
FILES = ("CERT", "KEY", "SERVER_CERT")


def cannot_connect(address: Address, error: Exception) -> FeedError:
    """Point to the login only where the cause may lie there."""
    reason = str(error) or type(error).__name__
    names = ", ".join(map(address.variable, ("USERNAME", "PASSWORD", *FILES)))
    advice = (
        "" if re.search("TooMany|TooLarge|TooBusy", reason) else f" Check the address and {names}."
    )
    kind = LoginError if refuses_login(error) else FeedError
    return kind(f"Cannot connect to {address}: {reason}.{advice}")


def refuses_login(error: Exception) -> bool:
    return isinstance(error, BadUserAccessDenied | BadIdentityTokenRejected)


async def make_client(address: Address, timeout: float = 10) -> Client:
    client = Client(str(address), timeout=timeout, watchdog_intervall=5)
    client.name = client.description = "valvewatch"
    client.session_timeout = 60_000  # Servers allow few sessions, so a dead one must go soon.
    encrypted = any(map(address.setting, FILES))
    username, password = address.login(encrypted)
    if username:
        client.set_user(username)
        client.set_password(password or "")
    if encrypted:
        await _encrypt(client, address)
    return client


async def _encrypt(client: Client, address: Address) -> None:
    certificate, key, server = (_read(address, name) for name in FILES)
    key.password = address.setting("KEY_PASSWORD")
    try:
        own = await uacrypto.load_certificate(certificate.path_or_content, certificate.extension)
        trusted = await uacrypto.load_certificate(server.path_or_content, server.extension)
        await uacrypto.load_private_key(key.path_or_content, key.password, key.extension)
        # A server rejects a client whose URI differs from the one in its certificate.
        names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    except (ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
        raise ReadError(
            f"{', '.join(map(address.variable, FILES))} must name a certificate with an "
            f"application URI, its key, and the server's certificate: {error}"
        ) from error
    offered = {
        endpoint.SecurityPolicyUri: endpoint.ServerCertificate or b""
        for endpoint in await client.connect_and_get_server_endpoints()
        if endpoint.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt
    }
    policy = next((policy for policy in POLICIES if policy.URI in offered), None)
    if policy is None:
        raise UaError("it offers no encryption of Basic256Sha256 or better")
    # The handshake would fail anyway, but only as a timeout.
    if not offered[policy.URI].startswith(trusted.public_bytes(Encoding.DER)):
        raise UaError("the server's certificate is not the trusted one")
    await client.set_security(policy, certificate, key, server_certificate=server)


def _read(address: Address, name: str) -> uacrypto.CertProperties:
    path = address.setting(name)
    if not path or not Path(path).is_file():
        raise ReadError(f"An encrypted connection needs {address.variable(name)} to name a file")
    content = Path(path).read_bytes()
    return uacrypto.CertProperties(content, "pem" if b"-----BEGIN" in content else "der")
