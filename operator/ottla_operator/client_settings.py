"""The ready-made settings in a Secret, in Java's words and in librdkafka's.

They name no other file, so they work wherever they are mounted or copied.
"""

import json
from typing import NamedTuple

import javaproperties

from ottla_operator.certificates import KeyPair

_SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"


class Settings(NamedTuple):
    java: dict[str, str]
    librdkafka: dict[str, str]


def by_password(username: str, password: str) -> Settings:
    mechanism = {"sasl.mechanism": "SCRAM-SHA-512"}
    return Settings(
        mechanism | {"sasl.jaas.config": jaas_config(username, password)},
        mechanism | {"sasl.username": username, "sasl.password": password},
    )


def jaas_config(username: str, password: str) -> str:
    quoted = password.replace("\\", "\\\\").replace('"', '\\"')
    return f'{_SCRAM_MODULE} required username="{username}" password="{quoted}";'


def by_certificate(pair: KeyPair) -> Settings:
    return Settings(
        {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.certificate.chain": pair.certificate,
            "ssl.keystore.key": pair.key,
        },
        {"ssl.certificate.pem": pair.certificate, "ssl.key.pem": pair.key},
    )


def files(bootstrap: str, protocol: str, login: Settings, trusted: str | None) -> dict[str, str]:
    """By their keys in the Secret. With no `trusted` CAs, the client's own trust store judges."""
    common = {"bootstrap.servers": bootstrap, "security.protocol": protocol}
    java, librdkafka = common | login.java, common | login.librdkafka
    if trusted is not None:
        java |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": trusted}
        librdkafka["ssl.ca.pem"] = trusted
    return {
        "bootstrap.servers": bootstrap,
        "client.properties": javaproperties.dumps(java, timestamp=False),
        "librdkafka.json": f"{json.dumps(librdkafka, indent=2)}\n",
    }
