from contextlib import suppress
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.config import ConfigError, Listener, foreign
from ottla.config.broker import BROKER_KEYS
from ottla.config.group_settings import SESSION_TIMEOUT, group_value
from ottla.config.table import as_stored
from ottla.host.network import Address
from tests.unit.config.reading import config_of, refusal

ASSIGNORS = "org.apache.kafka.coordinator.group.assignor"


def test_with_no_settings_a_broker_is_alone_on_loopback_and_syncs():
    config = config_of({})

    address = Address("127.0.0.1", 9092)
    assert config.client_listeners == (Listener("PLAINTEXT", address, address),)
    assert (config.internal_listener, config.seeds, config.http_address) == (None, {}, None)
    assert config.topic_config({}).flush_messages == 1
    assert config.topic_config({}).min_insync_replicas == 2
    with pytest.raises(FrozenInstanceError):
        config.node_id = 1


@pytest.mark.parametrize(
    ("properties", "attribute", "expected"),
    [
        ({"broker.id": "7"}, "node_id", 7),
        ({"broker.id": "7", "node.id": " 07 "}, "node_id", 7),
        ({"log.dir": "/a"}, "log_dir", Path("/a")),
        ({"log.dir": "/a", "log.dirs": "/b c"}, "log_dir", Path("/b c")),
        ({"delete.topic.enable": "FALSE "}, "delete_topic_enable", False),
        ({"broker.rack": ""}, "broker_rack", None),
        ({"ottla.log.level": "debug"}, "log_level", "DEBUG"),
        ({"ottla.quorum.voters": "5"}, "quorum_voters", 5),
        ({"ottla.http.address": ":9404"}, "http_address", Address("", 9404)),
        ({"ottla.http.address": "[::1]:9404"}, "http_address", Address("::1", 9404)),
        ({"broker.id": "-1", "node.id": "7"}, "node_id", 7),
        ({"connections.max.idle.ms": "-5"}, "connections_max_idle_ms", 2**63 - 1),
        ({"queued.max.request.bytes": "0"}, "queued_max_request_bytes", 2**63 - 1),
        ({"replica.fetch.wait.max.ms": "0"}, "replica_fetch_wait_max_ms", 10),
        (
            {"group.consumer.assignors": f"{ASSIGNORS}.RangeAssignor, uniform"},
            "group_consumer_assignors",
            ("range", "uniform"),
        ),
        ({"connections.max.idle.ms": "-1"}, "connections_max_idle_ms", 2**63 - 1),
    ],
)
def test_value_is_read(properties, attribute, expected):
    assert getattr(config_of(properties), attribute) == expected


@pytest.mark.parametrize(
    ("properties", "retention_ms"),
    [
        ({"log.retention.hours": "2"}, 7_200_000),
        ({"log.retention.minutes": "2", "log.retention.hours": "2"}, 120_000),
        ({"log.retention.hours": "2", "log.retention.minutes": "2", "log.retention.ms": "2"}, 2),
        ({"log.retention.hours": "-1"}, -1),
        ({"log.retention.ms": "-2", "log.retention.hours": "2"}, -1),
    ],
)
def test_the_smallest_unit_of_time_wins(properties, retention_ms):
    assert config_of(properties).topic_config({}).retention_ms == retention_ms


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num.partitions", "0"),
        ("num.partitions", ""),
        ("num.partitions", "1_000"),
        ("num.partitions", "3.0"),
        ("num.partitions", "3 # three"),
        ("num.partitions", "\N{ARABIC-INDIC DIGIT THREE}"),
        ("num.partitions", "2147483648"),
        ("num.partitions", "9" * 10_000),
        ("node.id", "-1"),
        ("auto.create.topics.enable", "yes"),
        ("log.dirs", "/a,/b"),
        ("log.dirs", ""),
        ("log.dirs", '"/data"'),
        ("log.dirs", "~/data"),
        ("log.dirs", "${DATA}/kafka"),
        ("log.dirs", "/data # the large disk"),
        ("log.roll.hours", "0"),
        ("log.segment.bytes", "1G"),
        ("broker.rack", "a\nb"),
        ("ottla.quorum.voters", "4"),
        ("ottla.http.address", "9404"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_value_is_refused_briefly_with_its_key(key, value):
    message = refusal({key: value})

    assert message.startswith(f"{key} cannot be ")
    assert len(message) < 300


def test_a_spelling_that_loses_must_still_be_valid():
    assert "log.retention.hours" in refusal({"log.retention.ms": "1", "log.retention.hours": "x"})


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"num.partition": "3"}, "unknown setting 'num.partition'; did you mean num.partitions?"),
        ({"LOG.DIRS": "/a"}, "did you mean log.dirs?"),
        ({"retention.ms": "1"}, "for a broker, write log.retention.ms"),
        ({"node.id": "1", "broker.id": "2"}, "node.id and broker.id differ"),
        ({"broker.heartbeat.interval.ms": "9000"}, "above broker.session.timeout.ms (3000)"),
        ({"queued.max.request.bytes": "1000"}, "socket.request.max.bytes (104857600) cannot be"),
        ({"zookeeper.connect": "zk:2181", "broker.id": "4"}, "add controller.quorum.voters=4@"),
        ({"process.roles": "controller"}, "both broker and controller"),
        ({"confluent.authorizer.access.rule.providers": "ZK_ACL"}, "only Confluent's broker"),
        ({"quota.producer.default": "1000"}, "ottla configs --client-defaults"),
        ({"log.message.timestamp.difference.max.ms": "9"}, "write log.message.timestamp.before"),
        ({"max.connections": "0"}, "expected a whole number from 1"),
        ({"transaction.two.phase.commit.enable": "True"}, "no two-phase commit"),
        ({"transaction.partition.verification.enable": "false"}, "always verifies"),
        ({"transaction.two.phase.commit.enable": '"true"'}, "no two-phase commit"),
        ({"log.cleaner.threads": "0"}, "write log.cleaner.enable=false"),
        ({"group.coordinator.rebalance.protocols": "consumer"}, "a list of classic and"),
        (
            {"listeners": "SASL_PLAINTEXT://localhost:1", "sasl.enabled.mechanisms": "GSSAPI"},
            "sasl.enabled.mechanisms cannot be 'GSSAPI'",
        ),
        ({"port": "nine"}, "port cannot be 'nine'"),
        ({"num.io.thread": "8"}, "did you mean num.io.threads?"),
        ({"hostname": "a"}, "did you mean host.name?"),
        ({"super.users": "User:a,User:b"}, "with ; between several"),
        ({"super.users": "admin"}, "expected User:name"),
        ({"listener.name.a.ssl.client.aut": "x"}, "did you mean listener.name.a.ssl.client.auth?"),
    ],
)
def test_refusal_says_what_to_write(properties, expected):
    assert expected in refusal(properties)


def test_no_misspelling_of_a_key_passes_for_one_without_effect():
    for key in BROKER_KEYS:
        for position in range(len(key)):
            misspelt = key[:position] + key[position + 1 :]
            with suppress(ConfigError):
                assert not foreign.is_ignorable(misspelt, "1"), misspelt


@pytest.mark.parametrize(
    "key",
    [
        "ssl.keystore.password",
        "ssl.cipher.suites",
        "listener.name.external.ssl.truststore.password",
        "listener.name.external.plain.sasl.jaas.config",
        "listener.name.external.plain.sasl.server.callback.handler.class",
        "sasl.jaas.config",
        "ssl.keystore.key",
        "principal.builder.class",
        "delegation.token.secret.key",
        "create.topic.policy.class.name",
        "max.connections.per.ip",
        "remote.log.storage.system.enable",
        "sssl.key.password",
    ],
)
def test_asking_for_protection_stops_the_start_and_repeats_no_secret(key):
    message = refusal({key: "hunter2"})

    assert key in message
    assert "hunter2" not in message


def test_keys_that_ask_for_nothing_are_named_as_ignored():
    properties = {
        "num.io.threads": "8",
        "listener.name.plaintext.num.network.threads": "8",
        "log.cleaner.threads": "4",
        "config.providers": "[]",
        "transaction.partition.verification.enable": "true",
        "create.topic.policy.class.name": "",
        "security.inter.broker.protocol": "PLAINTEXT",
        "process.roles": "controller, broker",
        "quota.consumer.default": "9223372036854775807",
        "confluent.support.metrics.enable": "true",
        "confluent.license.topic.replication.factor": "1",
        "confluent.metadata.topic.replication.factor": "1",
        "confluent.security.event.logger.exporter.kafka.topic.replicas": "1",
        "confluent.balancer.enable": "true",
        "ssl.keystore.type": "JKS",
        "sasl.enabled.mechanisms": "GSSAPI",
    }

    assert config_of(properties | {"num.partitions": "2"}).ignored_keys == tuple(properties)


def test_memory_for_requests_grows_to_hold_the_largest():
    config = config_of({"socket.request.max.bytes": "400000000"})

    assert config.queued_max_request_bytes == 400_000_000


def test_value_that_will_not_be_acted_on_is_named_under_the_key_that_was_written():
    properties = {"log.local.retention.ms": "9 ", "num.io.threads": "8", "background.threads": "1"}

    assert config_of(properties | {"log.local.retention.bytes": "-2"}).warnings() == [
        "these settings have no effect: num.io.threads, background.threads",
        "log.local.retention.ms=9 has no effect: there is no remote storage",
    ]
    assert config_of({"compression.type": "producer"}).warnings() == []


def test_groups_own_value_keeps_within_bounds_that_have_narrowed_since():
    config = config_of({"group.consumer.max.session.timeout.ms": "50000"})

    assert group_value(config, {SESSION_TIMEOUT: "60000"}, SESSION_TIMEOUT) == 50_000


def test_numbers_are_stored_as_the_first_release_reads_them():
    written = {"log.cleaner.backoff.ms": "0", "log.cleaner.min.cleanable.ratio": " .25f"}

    assert list(as_stored(BROKER_KEYS, written).values()) == ["1", "0.25"]


@given(
    st.dictionaries(
        st.sampled_from(sorted(BROKER_KEYS)) | st.text(),
        st.text() | st.text("0123456789-.,:@/[]Ae") | st.integers().map(str),
        max_size=2,
    )
)
def test_any_text_is_either_read_or_refused_in_one_line(properties):
    try:
        outcome = str(len(config_of(properties).describe()))
    except ConfigError as error:
        outcome = str(error)
    assert outcome.isprintable()
