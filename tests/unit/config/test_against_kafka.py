"""The table beside the definitions in Kafka's own jars."""

import json
from pathlib import Path

import pytest

from ottla.config import BrokerConfig, ConfigError, TopicConfig, foreign
from ottla.config.broker import BROKER_KEYS
from ottla.config.table import table_of
from tests.harness.jvm import run_java

pytestmark = pytest.mark.system

DEFAULTS = BrokerConfig.from_properties({})
EDGES = [-(2**63), -131072, -2, 0, 4, 9, 17, 22, 2**20, 2**31 - 9, 2**31, 2**63]
VALUES = [
    *(str(edge + step) for edge in EDGES for step in (-1, 0, 1)),
    *[
        "",
        " 5 ",
        "+5",
        "0.25",
        "0.5d",
        "2F",
        "0.00012",
        "1e-7",
        "1e3",
        "TRUE",
        "false",
        "yes",
        "*",
        "0:1, 2:3",
        "0:1,*",
        "0:",
    ],
    *["delete", "compact, delete", "delete,", "Compact", "zstd", "none", "LogAppendTime"],
]
NOT_GIVEN = {"remote.storage.enable", "errors.deadletterqueue.group.enable"}
READ_BY_THE_AUTHORIZER = {"super.users", "allow.everyone.if.no.acl.found"}
OTHER_DEFAULTS = {
    "broker.heartbeat.interval.ms",
    "broker.id",
    "broker.session.timeout.ms",
    "controller.quorum.election.timeout.ms",
    "default.replication.factor",
    "flush.messages",
    "leader.imbalance.check.interval.seconds",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.flush.interval.messages",
    "min.insync.replicas",
    "offsets.topic.replication.factor",
    "queued.max.request.bytes",
    "replica.selector.class",
    "sasl.enabled.mechanisms",
    "sasl.server.max.receive.size",
    "ssl.keystore.type",
    "ssl.truststore.type",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms",
    "transaction.state.log.replication.factor",
}


@pytest.fixture(scope="module")
def kafka():
    return json.loads(run_java(Path(__file__).with_name("KafkaSettings.java"), *VALUES))


def test_topics_have_the_same_settings(kafka):
    public = {key for key, facts in kafka["topic"].items() if not facts["internal"]}

    assert {entry.name for entry in DEFAULTS.describe_topic({})} == public


def test_types_and_defaults_are_kafkas(kafka):
    theirs = kafka["topic"] | kafka["broker"]
    ours = DEFAULTS.describe_topic({}) + DEFAULTS.describe()
    shared = [entry for entry in ours if entry.name in theirs]

    only_ours = {entry.name for entry in ours} - theirs.keys()
    assert {key for key in only_ours if not key.startswith("ottla.")} == READ_BY_THE_AUTHORIZER
    assert [each.name for each in shared if each.type.name != theirs[each.name]["type"]] == []
    differing = {
        each.name
        for each in shared
        if (each.value or None) != (theirs[each.name]["default"] or None)
    }
    assert differing - {"node.id", "log.dirs"} == OTHER_DEFAULTS


def test_broker_keys_give_the_same_topic_defaults(kafka):
    rows = table_of(TopicConfig).values()

    ours = {row.key: [each.key for each in row.spellings] for row in rows if row.spellings}
    assert ours == kafka["synonyms"]


def test_topic_values_are_read_and_refused_alike(kafka):
    def reading(key, text):
        try:
            return next(
                each.value for each in DEFAULTS.describe_topic({key: text}) if each.name == key
            )
        except ConfigError:
            return None

    differences = [
        (key, text, expected, reading(key, text))
        for key, facts in kafka["topic"].items()
        for text, expected in facts["readings"].items()
        if not facts["internal"] and reading(key, text) != expected
    ]
    assert sorted(differences) == [(key, "TRUE", "true", None) for key in sorted(NOT_GIVEN)]


def test_each_of_kafkas_defaults_can_be_written_out(kafka):
    written = {key: facts["default"] for key, facts in kafka["broker"].items() if facts["default"]}

    config = BrokerConfig.from_properties(written | {"node.id": "1"}, lambda: "machine.test")

    assert (config.node_id, config.topic_defaults.retention_ms) == (1, 168 * 3_600_000)


def test_no_key_of_kafkas_is_taken_for_a_misspelling(kafka):
    def is_known(key):
        try:
            return key in BROKER_KEYS or foreign.is_ignorable(key, "")
        except ConfigError:
            return True

    public = [key for key, facts in kafka["broker"].items() if not facts["internal"]]
    assert [key for key in public if not is_known(key)] == []
