"""AlterConfigs, IncrementalAlterConfigs and ListConfigResources: what is accepted and shown."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import alter_configs
from ottla.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest
from tests.harness.batches import batch
from tests.harness.configs import (
    APPEND,
    BROKER,
    DELETE,
    EVERY_BROKER,
    FROM_BROKER,
    FROM_CLUSTER,
    FROM_DEFAULT,
    FROM_FILE,
    FROM_GROUP,
    FROM_TOPIC,
    GROUP,
    SET,
    SUBTRACT,
    TOPIC,
    alter,
    changes,
    configure,
    configured,
    describe,
    overrides,
    settings,
    wait_for_overrides,
)
from tests.harness.groups import Consumer, Group
from tests.harness.topics import delete_topic, fresh_name
from tests.harness.waiting import wait_until

OK = ErrorCode.NONE
SESSION, HEARTBEAT = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
ASSIGNMENT = "consumer.assignment.interval.ms"


def replace(connection, resource_type, name, *pairs, version=None, **fields):
    """AlterConfigs with these (key, value) pairs, and its code."""
    resource = alter_configs.AlterConfigsResource(
        resource_type=resource_type,
        resource_name=str(name),
        configs=[alter_configs.AlterableConfig(name=key, value=value) for key, value in pairs],
    )
    request = alter_configs.AlterConfigsRequest(resources=[resource], **fields)
    (result,) = connection.request(request, version).responses
    assert (result.resource_type, result.resource_name) == (resource_type, str(name))
    return result.error_code


def chain(connection, resource_type, name, key):
    found = settings(connection, resource_type, name, [key], include_synonyms=True)[key]
    assert (found.value, found.config_source) == (found.synonyms[0].value, found.synonyms[0].source)
    return [(each.name, each.value, each.source) for each in found.synonyms]


def listed(client, *resource_types):
    response = client.request(ListConfigResourcesRequest(resource_types=list(resource_types)))
    assert response.error_code == OK
    return sorted((each.resource_type, each.resource_name) for each in response.config_resources)


class TestTopic:
    @pytest.mark.parametrize("version", range(2))
    def test_any_broker_sets_and_deletes_and_leaves_the_rest(self, client, new_topic, version):
        name = new_topic(config={"retention.ms": 5000, "segment.ms": 6000}).name
        operations = [("retention.bytes", SET, 7), ("segment.ms", DELETE, None)]

        assert alter(client.node(version + 1), TOPIC, name, *operations, version=version) == OK

        wait_for_overrides(client, TOPIC, name, {"retention.ms": "5000", "retention.bytes": "7"})
        assert settings(client, TOPIC, name)["segment.ms"].value == "604800000"

    @pytest.mark.parametrize("version", range(3))
    def test_alter_configs_replaces_them_all(self, client, new_topic, version):
        name = new_topic(config={"retention.ms": 5000}).name
        broker = client.node(version)
        assert replace(broker, TOPIC, name, ("segment.ms", "6000"), version=version) == OK
        wait_for_overrides(client, TOPIC, name, {"segment.ms": "6000"})
        assert replace(broker, TOPIC, name, version=version) == OK
        wait_for_overrides(client, TOPIC, name, {})

    def test_list_is_edited_item_by_item_starting_from_its_default(self, client, new_topic):
        name = new_topic().name
        for operation, value, expected in [
            (APPEND, "compact", "delete,compact"),
            (SUBTRACT, "delete", "compact"),
            (APPEND, "compact,delete", "compact,delete"),
            (SUBTRACT, "compact,absent", "delete"),
            (SUBTRACT, "delete", ""),
        ]:
            assert alter(client, TOPIC, name, ("cleanup.policy", operation, value)) == OK
            wait_for_overrides(client, TOPIC, name, {"cleanup.policy": expected})

    def test_list_cannot_grow_beyond_what_a_reply_can_hold(self, client, new_topic):
        name, key = new_topic().name, "leader.replication.throttled.replicas"
        first, second = (",".join(f"{index}:{n}" for index in range(3000)) for n in range(2))
        assert alter(client, TOPIC, name, (key, APPEND, first)) == OK
        wait_for_overrides(client, TOPIC, name, {key: first})

        assert alter(client, TOPIC, name, (key, APPEND, second)) == ErrorCode.INVALID_CONFIG

        assert overrides(client, TOPIC, name) == {key: first}

    def test_refused_or_only_validated_request_changes_nothing(self, client, new_topic):
        name, good = new_topic(config={"max.compaction.lag.ms": 5}).name, ("segment.ms", SET, 6000)
        for operation, code in [
            (("nonsense", SET, 1), "INVALID_CONFIG"),
            (("log.retention.ms", SET, 1), "INVALID_CONFIG"),
            (("retention.ms", SET, "soon"), "INVALID_CONFIG"),
            (("retention.ms", SET, -2), "INVALID_CONFIG"),
            (("retention.ms", APPEND, 1), "INVALID_CONFIG"),
            (("cleanup.policy", APPEND, "shred"), "INVALID_CONFIG"),
            (("min.compaction.lag.ms", SET, 6), "INVALID_CONFIG"),
            (("remote.storage.enable", SET, "true"), "INVALID_CONFIG"),
            (("leader.replication.throttled.replicas", SET, "0"), "INVALID_CONFIG"),
            (("retention.ms", SET, None), "INVALID_REQUEST"),
            (good, "INVALID_REQUEST"),
        ]:
            refusal = alter(client, TOPIC, name, good, operation)
            assert (operation, refusal) == (operation, ErrorCode[code])
        assert alter(client, TOPIC, name, good, ("retention.ms", 9, 1)) != OK
        assert replace(client, TOPIC, name, ("nonsense", "1")) == ErrorCode.INVALID_CONFIG
        assert replace(client, TOPIC, name, ("retention.ms", None)) == ErrorCode.INVALID_REQUEST
        assert replace(client, TOPIC, name, *[("segment.ms", "1")] * 2) == ErrorCode.INVALID_REQUEST
        assert alter(client, TOPIC, name, good, validate_only=True) == OK
        assert replace(client, TOPIC, name, validate_only=True) == OK

        assert alter(client, TOPIC, name, ("flush.ms", SET, 9), ("nonsense", DELETE, None)) == OK
        wait_for_overrides(client, TOPIC, name, {"max.compaction.lag.ms": "5", "flush.ms": "9"})

    def test_each_resource_of_a_request_has_its_own_outcome(self, client, new_topic):
        good, twice = new_topic().name, new_topic().name
        expected = [
            (TOPIC, twice, ErrorCode.INVALID_REQUEST),
            (TOPIC, fresh_name(), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
            (TOPIC, "bad name", ErrorCode.INVALID_TOPIC_EXCEPTION),
            (TOPIC, "", ErrorCode.INVALID_REQUEST),
            (99, "what", ErrorCode.INVALID_REQUEST),
            (TOPIC, good, OK),
            (TOPIC, twice, ErrorCode.INVALID_REQUEST),
        ]
        resources = [changes(kind, name, ("segment.ms", SET, 6000)) for kind, name, _ in expected]

        results = client.request(IncrementalAlterConfigsRequest(resources=resources)).responses

        outcomes = {(each.resource_type, each.resource_name, each.error_code) for each in results}
        assert outcomes == set(expected)
        wait_for_overrides(client, TOPIC, good, {"segment.ms": "6000"})
        assert overrides(client, TOPIC, twice) == {}

    def test_settings_go_with_their_topic(self, client, new_topic):
        name = new_topic().name
        configure(client, TOPIC, name, {"retention.ms": 5000})
        delete_topic(client, name)
        assert overrides(client, TOPIC, new_topic(name).name) == {}


class TestBroker:
    def test_topic_wins_over_broker_and_broker_over_cluster(self, client, new_topic):
        key = "message.max.bytes"
        topic = new_topic(assignments=[[0], [1]])
        own = new_topic(assignments=[[0]], config={"max.message.bytes": 4000})

        def wait_for_limits(*limits):
            for partition, limit in zip(topic.partitions + own.partitions, limits, strict=True):
                wait_until(lambda p=partition, n=limit: takes_at_most(p, n), f"a limit of {limit}")

        def takes_at_most(partition, limit):
            codes = [partition.produce(batch(bytes(n))).error_code for n in (limit - 100, limit)]
            return codes == [OK, ErrorCode.MESSAGE_TOO_LARGE]

        with configured(client, BROKER, EVERY_BROKER, {key: 2000}):
            with configured(client, BROKER, 0, {key: 3000}):
                wait_for_limits(3000, 2000, 4000)
                assert chain(client.node(0), TOPIC, own.name, "max.message.bytes") == [
                    ("max.message.bytes", "4000", FROM_TOPIC),
                    (key, "3000", FROM_BROKER),
                    (key, "2000", FROM_CLUSTER),
                    (key, "1048588", FROM_DEFAULT),
                ]
                assert chain(client.node(1), BROKER, 1, key)[0] == (key, "2000", FROM_CLUSTER)
            wait_for_limits(2000, 2000, 4000)
        wait_for_limits(1048588, 1048588, 4000)

    def test_change_wins_over_the_file_until_it_is_deleted(self, client):
        key, broker = "log.cleaner.backoff.ms", client.node(2)
        from_file = [(key, "100", FROM_FILE), (key, "15000", FROM_DEFAULT)]
        with configured(client, BROKER, 2, {key: 90}):
            assert chain(broker, BROKER, 2, key) == [(key, "90", FROM_BROKER), *from_file]
        assert chain(broker, BROKER, 2, key) == from_file

    def test_alter_configs_replaces_them_all(self, client):
        configure(client, BROKER, 1, {"log.roll.ms": 900_000_000})
        assert replace(client.node(1), BROKER, 1, ("max.connections", "5000")) == OK
        wait_for_overrides(client, BROKER, 1, {"max.connections": "5000"})
        assert replace(client.node(1), BROKER, 1) == OK
        wait_for_overrides(client, BROKER, 1, {})

    @pytest.mark.parametrize("name", [EVERY_BROKER, 0])
    def test_fixed_setting_or_bad_value_is_refused(self, client, name):
        broker = client.node(0)
        before = overrides(broker, BROKER, name)
        for key, value in [
            ("node.id", 5),
            ("log.dirs", "/elsewhere"),
            ("num.partitions", 2),
            ("auto.create.topics.enable", "false"),
            ("log.retention.hours", 1),
            ("log.retention.ms", "soon"),
            ("log.segment.bytes", 5),
            ("leader.replication.throttled.rate", -1),
        ]:
            code = alter(broker, BROKER, name, ("log.roll.ms", SET, 5), (key, SET, value))
            assert (key, code) == (key, ErrorCode.INVALID_REQUEST)
        assert alter(broker, BROKER, "one", ("log.roll.ms", SET, 5)) == ErrorCode.INVALID_REQUEST
        assert alter(broker, BROKER, name, ("log.roll.ms", SET, 5), validate_only=True) == OK

        with configured(client, BROKER, name, {"max.connections": 5000}):
            assert overrides(broker, BROKER, name) == before | {"max.connections": "5000"}

    def test_any_negative_retention_of_a_broker_is_no_limit(self, client, new_topic):
        name, broker = new_topic().name, client.node(0)

        def is_unlimited():
            return settings(broker, TOPIC, name)["retention.ms"].value == "-1"

        assert alter(broker, BROKER, 0, ("log.retention.ms", SET, -2)) == OK
        try:
            wait_until(is_unlimited, "the new default")
        finally:
            configure(client, BROKER, 0, {"log.retention.ms": None})

    def test_least_number_in_sync_cannot_differ_between_brokers(self, client):
        code = alter(client.node(0), BROKER, 0, ("min.insync.replicas", SET, 1))
        assert code == ErrorCode.INVALID_CONFIG

    @pytest.mark.safer
    def test_misspelt_key_is_refused(self, client):
        code = alter(client, BROKER, EVERY_BROKER, ("log.retension.ms", SET, -1))
        assert code == ErrorCode.INVALID_REQUEST

    def test_what_can_be_changed_is_not_described_as_read_only(self, client):
        found = settings(client.node(0), BROKER, 0)
        changeable = ["log.retention.ms", "message.max.bytes", "max.connections"]
        fixed = ["log.retention.hours", "num.partitions", "log.dirs"]
        assert [key for key in changeable + fixed if found[key].read_only] == fixed


class TestGroup:
    def test_group_takes_its_defaults_from_the_broker(self, client, group_id):
        assert chain(client, GROUP, group_id, SESSION) == [
            (f"group.{SESSION}", "45000", FROM_DEFAULT)
        ]
        configure(client, GROUP, group_id, {HEARTBEAT: 250})
        assert chain(client, GROUP, group_id, HEARTBEAT) == [
            (HEARTBEAT, "250", FROM_GROUP),
            (f"group.{HEARTBEAT}", "100", FROM_FILE),
            (f"group.{HEARTBEAT}", "5000", FROM_DEFAULT),
        ]

    def test_alter_configs_replaces_them_all(self, client, group_id):
        configure(client, GROUP, group_id, {HEARTBEAT: 250})
        assert replace(client, GROUP, group_id, (SESSION, "50000")) == OK
        wait_for_overrides(client, GROUP, group_id, {SESSION: "50000"})

    def test_value_outside_the_brokers_bounds_is_refused(self, client, group_id):
        for values in [
            {SESSION: 99},
            {SESSION: 60_001},
            {HEARTBEAT: 99},
            {HEARTBEAT: 15_001},
            {ASSIGNMENT: -1},
            {ASSIGNMENT: 15_001},
            {SESSION: 1000, HEARTBEAT: 1000},
            {SESSION: "long"},
            {"nonsense": 1},
        ]:
            code = alter(client, GROUP, group_id, *((key, SET, n) for key, n in values.items()))
            assert (values, code) == (values, ErrorCode.INVALID_CONFIG)
        assert alter(client, GROUP, "", (SESSION, SET, 50_000)) == ErrorCode.INVALID_REQUEST
        assert describe(client, GROUP, "").error_code == ErrorCode.INVALID_REQUEST

    def test_members_of_that_group_alone_are_told_a_new_interval(self, client, new_topic):
        topic = new_topic()
        changed, other = (Consumer(Group(client, fresh_name("group")), topic) for _ in range(2))
        assert changed.beat().heartbeat_interval_ms == 100

        with configured(client, GROUP, changed.group.id, {HEARTBEAT: 250}):
            wait_until(lambda: changed.beat().heartbeat_interval_ms == 250, "the new interval")
            assert other.beat().heartbeat_interval_ms == 100

        wait_until(lambda: changed.beat().heartbeat_interval_ms == 100, "the old interval")

    def test_silent_member_is_removed_after_the_groups_own_session(
        self, client, new_topic, group_id
    ):
        group = Group(client, group_id)
        (member,) = group.settle(Consumer(group, new_topic()), partitions=1)

        configure(client, GROUP, group_id, {SESSION: 200})
        member.beat()

        # Sooner than the broker's 45 seconds.
        wait_until(lambda: not group.describe_consumers().members, "the end", timeout_s=40)

    def test_assignments_are_at_least_the_groups_interval_apart(self, client, new_topic, group_id):
        topic, group = new_topic(partitions=2), Group(client, group_id)
        configure(client, GROUP, group_id, {ASSIGNMENT: 15_000})
        (first,) = group.settle(Consumer(group, topic), partitions=2)

        second = Consumer(group, topic)
        for member in (second, first, second):
            member.follow()
        assert (len(first.assigned), group.describe_consumers().group_state) == (2, "Assigning")

        configure(client, GROUP, group_id, {ASSIGNMENT: None})
        group.settle(first, second, partitions=2)
        assert len(second.owned) == 1


class TestListing:
    def test_topics_brokers_and_groups_that_have_settings(self, client, new_topic, group_id):
        topic, plain = new_topic(), Group(client, fresh_name("group"))
        plain.commit(topic, {0: 0})
        with configured(client, GROUP, group_id, {SESSION: 50_000}):
            everything = listed(client)
            assert listed(client, BROKER) == [(BROKER, "0"), (BROKER, "1"), (BROKER, "2")]
            assert listed(client, GROUP, TOPIC, GROUP) == [
                each for each in everything if each[0] in (TOPIC, GROUP)
            ]

        assert {
            (TOPIC, topic.name),
            (TOPIC, "__consumer_offsets"),
            (BROKER, "0"),
            (GROUP, group_id),
        } <= set(everything)
        assert (GROUP, plain.id) not in everything
        assert (GROUP, group_id) not in listed(client, GROUP)

    def test_version_0_lists_subscriptions_to_client_metrics_of_which_there_are_none(self, client):
        response = client.request(ListConfigResourcesRequest(), 0)
        assert (response.error_code, response.config_resources) == (OK, [])

    def test_unknown_type_is_refused(self, client):
        response = client.request(ListConfigResourcesRequest(resource_types=[TOPIC, 99]))
        assert response.error_code == ErrorCode.UNSUPPORTED_VERSION
        assert response.config_resources == []
