"""How a client protects its connections and logs in, from Java's or librdkafka's settings."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from ottla.config.kinds import BOOLEAN, any_case
from ottla.config.security import (
    PLAINTEXT,
    SECURITY_KEYS,
    SECURITY_PROTOCOLS,
    settings_under,
    tls_settings,
)
from ottla.config.security_settings import MECHANISM, PLAIN
from ottla.config.table import ConfigError, parse
from ottla.host.tls import HOW_TO_CONVERT, Tls, TlsError, TlsSettings
from ottla.protocol import scram
from ottla.protocol.errors import ApiError, ErrorCode

_JAVA_KEY_OF = {
    "sasl.mechanisms": "sasl.mechanism",
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.ca.pem": "ssl.truststore.certificates",
    "ssl.certificate.location": "ssl.keystore.location",
    "ssl.certificate.pem": "ssl.keystore.certificate.chain",
    "ssl.key.location": "ottla.ssl.key.location",
    "ssl.key.pem": "ssl.keystore.key",
}
_OWN_KEYS = ("sasl.mechanism", "sasl.username", "sasl.password")
_HOST_CHECK = "ssl.endpoint.identification.algorithm"


@dataclass(frozen=True)
class Login:
    mechanism: str
    user: str
    password: str = field(repr=False)

    async def run(self, exchange: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Trade tokens with a broker until both sides are satisfied, or raise ApiError."""
        if self.mechanism == PLAIN:
            await exchange(f"\0{self.user}\0{self.password}".encode())
            return
        nonce = secrets.token_hex(16).encode()
        mine = scram.ClientExchange(
            scram.MECHANISMS[self.mechanism], self.user, self.password, nonce
        )
        try:
            mine.verify(await exchange(mine.final(await exchange(mine.first()))))
        except ValueError as error:
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, str(error)) from None


@dataclass(frozen=True)
class ClientSecurity:
    tls: Tls | None = None
    login: Login | None = None

    @classmethod
    def from_pem(
        cls,
        ca: str,
        certificate: str | None = None,
        key: str | None = None,
        check_host_name: bool = True,
    ) -> Self:
        """Raises ConfigError."""
        settings = TlsSettings(trust=ca, chain=certificate, key=key)
        return cls(_load(replace(settings, check_host_name=check_host_name)))

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> Self:
        """Keys that are not about security are passed over. Raises ConfigError."""
        given = {_JAVA_KEY_OF.get(key, key): text.strip() for key, text in properties.items()}
        if "security.protocol" not in given:
            if any(key in SECURITY_KEYS or key in _OWN_KEYS for key in given):
                # Or a misspelt line would send everything in the clear.
                raise ConfigError(
                    "security.protocol is missing: add SSL, SASL_SSL or SASL_PLAINTEXT"
                )
            return cls()
        protocols = any_case(*SECURITY_PROTOCOLS)
        protocol = parse("security.protocol", protocols, given["security.protocol"])
        return cls(
            _tls(given) if protocol.endswith("SSL") else None,
            _login(given) if protocol.startswith("SASL") else None,
        )

    def librdkafka(self) -> dict[str, str]:
        protocol = ("SASL_" if self.login else "") + ("SSL" if self.tls else PLAINTEXT)
        settings: dict[str, str | None] = {"security.protocol": protocol}
        if self.tls is not None:
            texts, tls = self.tls.in_use, self.tls.settings
            settings |= {
                "ssl.ca.pem": texts.trust,
                "ssl.certificate.pem": texts.chain,
                "ssl.key.pem": texts.key,
                "ssl.key.password": tls.key_password,
                _HOST_CHECK: "https" if tls.check_host_name else "none",
            }
        if self.login is not None:
            settings |= {
                "sasl.mechanism": self.login.mechanism,
                "sasl.username": self.login.user,
                "sasl.password": self.login.password,
            }
        return {key: text for key, text in settings.items() if text is not None}


OPEN = ClientSecurity()


def _tls(given: dict[str, str]) -> Tls:
    if given.get("ssl.keystore.password") or given.get("ssl.truststore.password"):
        raise ConfigError(f"a store with a password is not PEM: {HOW_TO_CONVERT}")
    verify_key = "enable.ssl.certificate.verification"
    if not parse(verify_key, BOOLEAN, given.get(verify_key, "true")):
        raise ConfigError(f"{verify_key} cannot be false: give the authority as ssl.ca.location")
    if given.get(_HOST_CHECK, "").lower() == "none":
        given = given | {_HOST_CHECK: ""}
    if given.get("ssl.truststore.location") == "probe":  # librdkafka's word for the system's.
        given = given | {"ssl.truststore.location": ""}
    tls_keys = {key: text for key, text in given.items() if "ssl." in key}
    return _load(tls_settings(settings_under(tls_keys)))


def _load(settings: TlsSettings) -> Tls:
    try:
        return Tls(settings, serving=False)
    except TlsError as error:
        raise ConfigError(str(error)) from None


def _login(given: dict[str, str]) -> Login:
    if "sasl.mechanism" not in given:
        raise ConfigError(f"sasl.mechanism is missing: expected {MECHANISM.expected}")
    mechanism = parse("sasl.mechanism", MECHANISM, given["sasl.mechanism"])
    jaas = SECURITY_KEYS["sasl.jaas.config"]
    options = parse(jaas.key, jaas.kind, given.get(jaas.key, "")) or {}
    user = given.get("sasl.username") or options.get("username")
    password = given.get("sasl.password") or options.get("password")
    if not (user and password and user.isprintable() and password.isprintable()):
        raise ConfigError(
            "a login needs a user and a password in printable text: give them in sasl.jaas.config, "
            "or as sasl.username and sasl.password"
        )
    return Login(mechanism, user, password)
