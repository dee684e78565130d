"""DescribeConfigs, and the settings that CreateTopics reports."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from tests.harness.configs import (
    BROKER,
    FROM_DEFAULT,
    FROM_FILE,
    FROM_TOPIC,
    TOPIC,
    describe,
    settings,
)
from tests.harness.topics import TIMEOUT_MS, creatable, create_topic, fresh_name, wait_for_topic
from tests.harness.wire import WireClient

BOOLEAN, STRING, INT, SHORT, LONG, DOUBLE, LIST = range(1, 8)
FOREVER = str(2**63 - 1)

# Kafka's default and type for each topic setting that tools commonly read.
TOPIC_DEFAULTS = {
    "cleanup.policy": ("delete", LIST),
    "compression.type": ("producer", STRING),
    "delete.retention.ms": ("86400000", LONG),
    "index.interval.bytes": ("4096", INT),
    "max.compaction.lag.ms": (FOREVER, LONG),
    "max.message.bytes": ("1048588", INT),
    "message.timestamp.after.max.ms": ("3600000", LONG),
    "message.timestamp.before.max.ms": (FOREVER, LONG),
    "message.timestamp.type": ("CreateTime", STRING),
    "min.cleanable.dirty.ratio": ("0.5", DOUBLE),
    "min.compaction.lag.ms": ("0", LONG),
    "retention.bytes": ("-1", LONG),
    "retention.ms": ("604800000", LONG),
    "segment.bytes": ("1073741824", INT),
    "segment.ms": ("604800000", LONG),
    "unclean.leader.election.enable": ("false", BOOLEAN),
}
OVERRIDES = {"cleanup.policy": "compact,delete", "max.message.bytes": "5000"}


def own_id(client):
    return next(
        node for node, address in client.brokers().items() if address == client.bootstrap[0]
    )


@pytest.fixture(scope="module")
def topic(bootstrap):
    with WireClient(bootstrap) as client:
        return create_topic(client, config=OVERRIDES)


def test_topic_without_overrides_has_kafkas_defaults(client, new_topic):
    found = settings(client, TOPIC, new_topic().name)
    described = {key: (found[key].value, found[key].config_type) for key in TOPIC_DEFAULTS}
    assert described == TOPIC_DEFAULTS
    flags = {
        (found[key].config_source, found[key].read_only, found[key].is_sensitive)
        for key in TOPIC_DEFAULTS
    }
    assert flags == {(FROM_DEFAULT, False, False)}


@pytest.mark.safer
def test_by_default_a_write_is_synced_on_two_replicas(client, topic):
    found = settings(client, TOPIC, topic.name)
    assert (found["min.insync.replicas"].value, found["flush.messages"].value) == ("2", "1")


@pytest.mark.parametrize("version", range(1, 5))
def test_overrides_are_told_from_defaults(client, topic, version):
    found = settings(client, TOPIC, topic.name, version=version)
    assert found.keys() >= TOPIC_DEFAULTS.keys()
    overridden = {
        key: each.value for key, each in found.items() if each.config_source == FROM_TOPIC
    }
    assert overridden == OVERRIDES
    assert [key for key, each in found.items() if each.synonyms or each.documentation] == []


def test_keys_select_settings_and_unknown_ones_are_left_out(client, topic):
    assert list(settings(client, TOPIC, topic.name, ["retention.ms", "nonsense"])) == [
        "retention.ms"
    ]
    everything = settings(client, TOPIC, topic.name)
    assert settings(client, TOPIC, topic.name, []).keys() == everything.keys()


def test_synonyms_list_where_a_value_could_come_from_in_order(client, topic):
    found = settings(client, TOPIC, topic.name, include_synonyms=True)
    synonyms = found["max.message.bytes"].synonyms
    assert [(each.name, each.value, each.source) for each in synonyms] == [
        ("max.message.bytes", "5000", FROM_TOPIC),
        ("message.max.bytes", "1048588", FROM_DEFAULT),
    ]


def test_documentation_is_given_on_request(client, topic):
    found = settings(client, TOPIC, topic.name, include_documentation=True)
    assert [key for key in TOPIC_DEFAULTS if not found[key].documentation] == []


@pytest.mark.parametrize("version", range(5, 8))
def test_create_topics_reports_what_describe_configs_will(client, version):
    name = fresh_name()
    request = CreateTopicsRequest(topics=[creatable(name, config=OVERRIDES)], timeout_ms=TIMEOUT_MS)
    (created,) = client.request(request, version).topics
    wait_for_topic(client, name)

    def summary(configs):
        return {each.name: (each.value, each.config_source, each.read_only) for each in configs}

    assert summary(created.configs) == summary(settings(client, TOPIC, name).values())


def test_broker_describes_its_own_settings(client):
    found = settings(client, BROKER, own_id(client))
    expected = {
        "node.id": (str(own_id(client)), FROM_FILE),
        "offsets.topic.num.partitions": ("6", FROM_FILE),
        "num.partitions": ("1", FROM_DEFAULT),
        "auto.create.topics.enable": ("true", FROM_DEFAULT),
        "message.max.bytes": ("1048588", FROM_DEFAULT),
    }
    assert {key: (found[key].value, found[key].config_source) for key in expected} == expected
    assert found["node.id"].read_only


@pytest.mark.parametrize("of", ["default", "offsets.topic", "transaction.state.log"])
def test_replication_factor_that_follows_the_cluster_is_given_as_a_number(client, of):
    assert settings(client, BROKER, own_id(client))[f"{of}.replication.factor"].value == "3"


def test_empty_broker_name_means_settings_changed_for_the_whole_cluster(client):
    assert "node.id" not in settings(client, BROKER, "")


def test_resource_that_cannot_be_described_is_refused(client):
    other_id = next(node for node in client.brokers() if node != own_id(client))
    for resource_type, name, code in [
        (TOPIC, fresh_name(), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, "bad name", ErrorCode.INVALID_TOPIC_EXCEPTION),
        (BROKER, other_id, ErrorCode.INVALID_REQUEST),
        (BROKER, "one", ErrorCode.INVALID_REQUEST),
        (99, "what", ErrorCode.INVALID_REQUEST),
    ]:
        result = describe(client, resource_type, name)
        assert (name, result.error_code, result.configs) == (name, code, [])


def test_each_resource_of_a_request_has_its_own_outcome(client, topic):
    names = [topic.name, fresh_name()]
    resources = [
        DescribeConfigsResource(resource_type=TOPIC, resource_name=name, configuration_keys=None)
        for name in names
    ]
    results = client.request(DescribeConfigsRequest(resources=resources)).results
    assert [(each.resource_name, each.error_code) for each in results] == [
        (names[0], ErrorCode.NONE),
        (names[1], ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
    ]


@pytest.mark.parametrize(("written", "shown"), [("0.5d", "0.5"), (".0001", "1.0E-4"), ("1", "1.0")])
def test_ratio_is_read_and_shown_as_by_java(client, written, shown):
    key = "min.cleanable.dirty.ratio"
    topic = create_topic(client, config={key: written})
    assert settings(client, TOPIC, topic.name)[key].value == shown
