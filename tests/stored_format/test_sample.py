"""A data directory that the first release wrote, which every later one must open whole."""

import re
import shutil
import tarfile
from contextlib import closing

import kafka as kafka_python
import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka import admin as kafka

from ottla.metadata.topic_rules import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.testing import LocalCluster
from tests.cli.commands import ottla_here
from tests.harness.access import LOGIN, SECURED
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.stored_format import contents as sample
from tests.stored_format.clients import read, results

NEVER = 2**31 - 1
# However many years have passed, nothing is to expire while the tests look. Retention does run.
SETTINGS = SECURED | {
    "offsets.retention.minutes": NEVER,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": NEVER,
    "transaction.remove.expired.transaction.cleanup.interval.ms": NEVER,
    "log.retention.check.interval.ms": 10,
    "log.cleaner.backoff.ms": NEVER,
}


def unpack(state, data):
    """As the one broker's directory of a local cluster."""
    with tarfile.open(sample.SAMPLE) as archive:
        for member in archive:
            if member.isfile():
                (path := data / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    (data / "0").mkdir()
    return shutil.move(data / state, data / "0/data")


@pytest.fixture(scope="module", params=sample.STATES)
def cluster(request, tmp_path_factory):
    unpack(request.param, data := tmp_path_factory.mktemp(request.param))
    with LocalCluster(1, SETTINGS, data, listeners=LOGIN) as cluster:
        yield cluster
    said = cluster.brokers[0].log_path.read_text()
    assert not re.findall("ERROR.*|Rebuilding.*|.*torn.*|.*stray.*|.* is missing.*", said)


@pytest.fixture(scope="module")
def admin(cluster):
    return kafka.AdminClient({"bootstrap.servers": cluster.bootstrap})


def settings_of(admin, kind, name, keys):
    (entries,) = results(admin.describe_configs([kafka.ConfigResource(kind, name)]))
    return {key: entries[key].value for key in keys}


def offsets_of(admin, group):
    (found,) = results(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    return sorted((each.partition, each.offset, each.metadata) for each in found.topic_partitions)


def values(cluster, topic, **options):
    return [record.value() for record in read(cluster.bootstrap, topic, **options)]


def test_topics_and_settings(admin):
    topics = admin.list_topics(timeout=DEADLINE_S).topics
    assert {name: len(topic.partitions) for name, topic in topics.items()} == {
        name: count for name, (count, _) in sample.TOPICS.items()
    } | {OFFSETS_TOPIC: 2, TRANSACTIONS_TOPIC: 2}
    for kind, name, settings in (
        *((kafka.ResourceType.TOPIC, name, each) for name, (_, each) in sample.TOPICS.items()),
        (kafka.ResourceType.BROKER, "0", sample.BROKER_SETTINGS),
        (kafka.ResourceType.GROUP, "shipping", sample.GROUP_SETTINGS),
    ):
        assert settings_of(admin, kind, name, settings) == settings


def test_records(cluster, admin):
    for index, orders in sample.ORDERS.items():
        found = read(cluster.bootstrap, "orders", index)
        assert [(r.key(), r.value(), r.headers(), r.timestamp()[1]) for r in found] == orders
        assert [record.offset() for record in found] == list(range(len(orders)))
    at_seven = {TopicPartition("orders", 0): kafka.OffsetSpec.for_timestamp(sample.LONG_AGO_MS + 7)}
    assert [each.offset for each in results(admin.list_offsets(at_seven))] == [7]
    assert values(cluster, "trimmed") == sample.TRIMMED[sample.TRIMMED_START :]
    assert values(cluster, "unused") == []


def test_compacted_topic(cluster):
    found = read(cluster.bootstrap, "prices")

    assert len(found) < len(sample.PRICES_WRITTEN) / 2
    for record in found:
        assert (record.key(), record.value()) == sample.PRICES_WRITTEN[record.offset()]
    assert {record.key(): record.value() for record in found} == sample.PRICES | {b"item 0": None}


@pytest.mark.parametrize("group", sample.GROUPS)
def test_groups_with_their_members_and_offsets(admin, group):
    protocol, offsets = sample.GROUPS[group]

    (description,) = results(admin.describe_consumer_groups([group]))

    (member,) = description.members
    assert (description.type.name.lower(), member.client_id) == (protocol, group)
    assert sorted(each.partition for each in member.assignment.topic_partitions) == [0, 1, 2]
    assert offsets_of(admin, group) == [(index, at, group) for index, at in enumerate(offsets)]


def test_open_transaction_holds_readers_back_until_a_successor_ends_it(cluster, admin):
    everything = [sample.COMMITTED, sample.ABORTED, sample.OPEN, sample.BEHIND_THE_OPEN]
    assert values(cluster, "payments", isolation="read_uncommitted") == everything
    assert values(cluster, "payments") == [sample.COMMITTED]
    with closing(kafka_python.KafkaAdminClient(bootstrap_servers=cluster.bootstrap)) as other:
        (old,) = other.describe_transactions([sample.TRANSACTIONAL_ID]).values()
    assert "payments" in {each.topic for each in old.topic_partitions}

    settings = {"bootstrap.servers": cluster.bootstrap, "transactional.id": sample.TRANSACTIONAL_ID}
    successor = Producer(settings)
    successor.init_transactions(DEADLINE_S)
    successor.begin_transaction()
    successor.produce("payments", b"new")
    successor.commit_transaction(DEADLINE_S)

    expected = [sample.COMMITTED, sample.BEHIND_THE_OPEN, b"new"]
    wait_until(lambda: values(cluster, "payments") == expected, "the markers")
    assert [each[:2] for each in offsets_of(admin, sample.LEDGER_GROUP)] == [
        (0, sample.LEDGER_OFFSET)
    ]


@pytest.mark.parametrize(("user", "visible"), [("anna", {"orders"}), ("ben", {"payments"})])
def test_users_log_in_and_have_their_rights_and_quotas(cluster, user, visible):
    login = {
        "bootstrap.servers": cluster.bootstrap_of("LOGIN"),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": sample.USERS[user],
        "sasl.username": user,
        "sasl.password": sample.PASSWORD,
    }
    with closing(Consumer(login | {"group.id": "unused"})) as consumer:
        assert set(consumer.list_topics(timeout=DEADLINE_S).topics) == visible

    # No stock client for Python has the requests for quotas.
    quotas = ottla_here("configs", "--describe", "--user", user, "--broker-list", cluster.bootstrap)
    assert set(sample.QUOTAS[user].split("=")) <= set(quotas.stdout.decode().split())


def test_acls(admin):
    anything = kafka.AclBindingFilter(
        kafka.ResourceType.ANY,
        None,
        kafka.ResourcePatternType.ANY,
        None,
        None,
        kafka.AclOperation.ANY,
        kafka.AclPermissionType.ANY,
    )
    assert sorted(admin.describe_acls(anything).result(DEADLINE_S)) == sorted(sample.ACLS)


def test_marks_still_tell_damage_from_a_torn_tail(tmp_path):
    """A mark that is misread counts as none, which nothing else here would show."""
    (segment,) = (unpack("killed", tmp_path) / "payments-0").glob("*.log")
    segment.write_bytes(segment.read_bytes()[:-1])

    with LocalCluster(1, SETTINGS, tmp_path, listeners=LOGIN) as cluster:
        assert "offsets 5 to 5 were synced" in cluster.brokers[0].log_path.read_text()
