"""The table of the settings that each listener can have of its own, after `listener.name.NAME.`."""

# ruff: noqa: RUF009  (`setting` returns a dataclass field, as `dataclasses.field` does.)

from dataclasses import dataclass, replace
from pathlib import Path

from ottla.config.jaas import parse_options
from ottla.config.kinds import (
    TEXT,
    Kind,
    ValueType,
    any_case,
    integer,
    list_of,
    long,
    one_of,
    only,
    optional,
    require,
)
from ottla.config.principal_rules import DEFAULT_RULES, RULES, Rule
from ottla.config.table import setting
from ottla.host.tls import CLIENT_AUTH, HOW_TO_CONVERT, PROTOCOLS
from ottla.protocol import scram

PLAIN = "PLAIN"
MECHANISMS = (PLAIN, *scram.MECHANISMS)

_OBSOLETE_PROTOCOLS = ("TLSv1", "TLSv1.1")


def _parse_pem(text: str) -> str:
    require(text.startswith("-----BEGIN ") and text.count("-----BEGIN ") == text.count("-----END "))
    return text


def _parse_protocols(text: str) -> tuple[str, ...]:
    listed = list_of(one_of(*PROTOCOLS, *_OBSOLETE_PROTOCOLS), "").parse(text)
    usable = tuple(each for each in listed if each in PROTOCOLS)
    require(usable)
    return usable


FILE = optional(Kind(ValueType.STRING, "a file's path", lambda text: Path(TEXT.parse(text))))
PEM_TEXT = optional(
    Kind(ValueType.PASSWORD, "PEM text, with a backslash ending each line but the last", _parse_pem)
)
PASSWORD = optional(replace(TEXT, type=ValueType.PASSWORD))
STORE_TYPE = replace(any_case("PEM"), expected=f"PEM; {HOW_TO_CONVERT}")
MECHANISM = any_case(*MECHANISMS)
JAAS = optional(
    Kind(
        ValueType.PASSWORD,
        'a PlainLoginModule or ScramLoginModule, `required`, options as name="value", and `;`',
        parse_options,
    )
)


@dataclass(frozen=True, kw_only=True)
class SecuritySettings:
    ssl_keystore_type: str = setting(STORE_TYPE, "PEM", "The format of the certificate and key.")
    ssl_keystore_location: Path | None = setting(
        FILE, None, "The certificate, then its issuers, and its key. Read again when it changes."
    )
    ssl_key_location: Path | None = setting(
        FILE, None, "The key, where it has a file of its own.", own=True
    )
    ssl_keystore_certificate_chain: str | None = setting(
        PEM_TEXT, None, "The certificate and its issuers, instead of a file."
    )
    ssl_keystore_key: str | None = setting(PEM_TEXT, None, "The key, instead of a file.")
    ssl_key_password: str | None = setting(PASSWORD, None, "The password of an encrypted key.")
    ssl_truststore_type: str = setting(STORE_TYPE, "PEM", "The format of the trusted certificates.")
    ssl_truststore_location: Path | None = setting(
        FILE, None, "The authorities whose certificates are trusted. Read again when it changes."
    )
    ssl_truststore_certificates: str | None = setting(
        PEM_TEXT, None, "The trusted authorities, instead of a file."
    )
    ssl_client_auth: str = setting(
        any_case(*CLIENT_AUTH),
        "none",
        "Whether clients show a certificate. Beyond loopback, an SSL listener needs it written "
        "out. A SASL_SSL listener takes only its own. The internal listener always requires one.",
    )
    ssl_principal_mapping_rules: tuple[Rule, ...] = setting(
        RULES, DEFAULT_RULES, "How a certificate's subject becomes a user's name."
    )
    ssl_enabled_protocols: tuple[str, ...] = setting(
        Kind(ValueType.LIST, "a list with TLSv1.2 or TLSv1.3", _parse_protocols, ",".join),
        tuple(PROTOCOLS),
        "The versions of TLS. Older ones may be listed, and are never spoken.",
    )
    ssl_endpoint_identification_algorithm: str | None = setting(
        optional(any_case("https")),
        "https",
        "Empty lets a broker call a peer whose certificate does not name its host.",
    )
    sasl_enabled_mechanisms: tuple[str, ...] = setting(
        only(list_of(MECHANISM, ""), bool, f"a list of {', '.join(MECHANISMS)}"),
        tuple(scram.MECHANISMS),
        "The ways to log in.",
    )
    sasl_jaas_config: dict[str, str] | None = setting(
        JAAS,
        None,
        'Users beside those that the cluster stores, each as `user_NAME="password"`.',
    )
    sasl_server_max_receive_size: int = setting(
        integer(1024), 16 << 10, "The largest request before a client has logged in."
    )
    connections_max_reauth_ms: int = setting(
        long(0), 0, "How long a login lasts before the client must repeat it. 0 is for ever."
    )
