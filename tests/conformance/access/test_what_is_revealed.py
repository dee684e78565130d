"""A reply tells nothing of what its client may not describe, not even that it exists."""

import pytest

from ottla.protocol.describe_backlogs import DescribeBacklogsRequest
from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.access.cases import CASES
from tests.conformance.access.scene import Scene
from tests.harness.access import (
    CREATE,
    DESCRIBE,
    GROUP,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    add_acls,
    allow,
    codes_in,
    remove_acls,
)
from tests.harness.batches import batch
from tests.harness.groups import Consumer, Group
from tests.harness.topics import (
    TIMEOUT_MS,
    creatable,
    delete_topic,
    fresh_name,
    produce_request,
    wait_for_topic,
)
from tests.harness.transactions import Transactor
from tests.harness.waiting import wait_until

OK, FORBIDDEN = ErrorCode.NONE, ErrorCode.TOPIC_AUTHORIZATION_FAILED
UNKNOWN = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


@pytest.fixture
def topics(client, user, new_topic):
    """Two topics, of which the user may read the first and knows nothing of the second."""
    stem = fresh_name()
    own, hidden = new_topic(f"{stem}-own"), new_topic(f"{stem}-hidden")
    add_acls(client, allow(user.principal, READ, TOPIC, own.name))
    return own, hidden


@pytest.fixture
def group(client, user, group_id):
    """As the user sees it, who may read it."""
    add_acls(client, allow(user.principal, READ, GROUP, group_id))
    return Group(user, group_id)


def test_forbidden_topic_looks_the_same_whether_it_exists_or_not(pytestconfig, client, user):
    scene = Scene(client)
    by_name = [
        case.build(scene)
        for case in CASES
        if case.needs[0][1] == TOPIC and not str(case).endswith("_by_id")
    ]
    if pytestconfig.option.broker == "kafka":  # It hangs up on a request that only Ottla has.
        by_name = [each for each in by_name if not isinstance(each, DescribeBacklogsRequest)]

    def replies():
        return [user.request(each, 12 if each.API_KEY in (0, 1) else None) for each in by_name]

    existing = replies()
    delete_topic(client, scene.topic.name)
    assert replies() == existing


def test_id_of_a_forbidden_topic_does_not_give_its_name(client, user):
    scene = Scene(client)
    replies = [user.request(case.build(scene)) for case in CASES if str(case).endswith("_by_id")]
    assert [codes_in(reply) - {OK} for reply in replies] == [{FORBIDDEN}] * 2
    assert scene.stem not in repr(replies)


def test_each_topic_of_a_request_is_judged_by_itself(client, user, topics):
    own, hidden = (topic.partitions[0] for topic in topics)
    add_acls(client, allow(user.principal, WRITE, TOPIC, own.topic_name))

    response = user.request(produce_request((hidden, batch(b"a")), (own, batch(b"b"))))

    codes = {each.topic_id: each.partition_responses[0].error_code for each in response.responses}
    assert codes == {own.topic_id: OK, hidden.topic_id: FORBIDDEN}
    assert (own.values(), hidden.values()) == ([b"b"], [])


def test_asking_for_a_topic_creates_it_only_for_those_who_may_create(client, user, new_topic):
    def ask():
        (topic,) = user.request(MetadataRequest(topics=[MetadataRequestTopic(name=name)])).topics
        return topic.error_code

    name = fresh_name()
    add_acls(client, allow(user.principal, WRITE, TOPIC, name))
    assert (ask(), user.describe(name).error_code) == (FORBIDDEN, UNKNOWN)
    new_topic()
    assert client.describe(name).error_code == UNKNOWN

    add_acls(client, allow(user.principal, CREATE, TOPIC, name))
    assert ask() != FORBIDDEN
    wait_for_topic(client, name)


def test_creator_is_told_the_settings_only_if_it_may_describe_them(client, user):
    name = fresh_name()
    add_acls(client, allow(user.principal, CREATE, TOPIC, name))
    request = CreateTopicsRequest(topics=[creatable(name)], timeout_ms=TIMEOUT_MS)
    (result,) = user.request(request).topics
    assert (result.error_code, result.topic_config_error_code) == (OK, FORBIDDEN)
    assert (result.configs, result.num_partitions) == ([], -1)
    assert wait_for_topic(client, name).id == result.topic_id


@pytest.mark.parametrize("version", [2, 8, 10])
def test_all_offsets_of_a_group_are_those_of_visible_topics(client, topics, group, version):
    for topic in topics:
        Group(client, group.id).commit(topic, {0: 5})
    (shown,) = group.fetch(version=version).topics
    assert shown.name == topics[0].name or shown.topic_id == topics[0].id


def test_transaction_is_described_without_its_hidden_topics(client, user, topics):
    producer = Transactor(client).start()
    for topic in topics:
        producer.write(topic.partitions[0], b"a")
    add_acls(client, allow(user.principal, DESCRIBE, TRANSACTIONAL_ID, producer.id))
    described = Transactor(user, transactional_id=producer.id).describe()
    assert [each.topic for each in described.topics] == [topics[0].name]


def test_group_that_reads_a_hidden_topic_is_not_described(client, topics, group):
    whole = Group(client, group.id)
    whole.settle(Consumer(whole, *topics), partitions=2)
    described = group.describe_consumers()
    assert (described.error_code, described.members) == (FORBIDDEN, [])


def test_pattern_matches_only_visible_topics(topics, group):
    own, _ = topics
    member = Consumer(group, subscribed_topic_regex=own.name.replace("-own", "-.*"))
    group.settle(member, partitions=1)
    assert member.owned == {(own.id, 0)}


@pytest.mark.safer
def test_pattern_follows_the_acls_at_once(client, user, topics, group):
    """Kafka looks again after ten minutes."""
    own, hidden = topics
    member = Consumer(group, subscribed_topic_regex=own.name.replace("-own", "-.*"))
    group.settle(member, partitions=1)
    acl = allow(user.principal, READ, TOPIC, hidden.name)

    add_acls(client, acl)
    wait_until(lambda: member.follow() or len(member.owned) == 2, "the second topic")
    remove_acls(client, acl)
    wait_until(lambda: member.follow() or member.owned == {(own.id, 0)}, "the first topic alone")


@pytest.mark.safer
def test_standing_of_brokers_names_only_visible_topics(client, user, topics):
    add_acls(client, allow(user.principal, DESCRIBE))
    for asker, expected in [(client, [True, True]), (user, [True, False])]:
        told = repr(asker.request(DescribeBrokersRequest()))
        assert [topic.name in told for topic in topics] == expected


def test_list_of_all_topics_follows_each_clients_acls(client, new_user, new_topic):
    """Ottla keeps the encoded list, so each question is asked twice, and by several clients."""

    def listed(who, version=None, **fields):
        request = MetadataRequest(topics=None, **fields)
        first, second = (
            {it.name: it for it in who.request(request, version).topics if it.name in names}
            for _ in range(2)
        )
        assert first.keys() == second.keys()
        return second

    names = one, other = [new_topic(partitions=8).name for _ in range(2)]
    reader, writer = new_user(), new_user()
    add_acls(
        client,
        reading := allow(reader.principal, READ, TOPIC, one),
        allow(writer.principal, WRITE, TOPIC, other),
        allow(writer.principal, WRITE, TOPIC, one, host="192.0.2.1"),
    )

    for version in (1, 9, 12):
        seen = [listed(who, version).keys() for who in (client, reader, writer)]
        assert seen == [{one, other}, {one}, {other}]
    for who, name, operation in (reader, one, READ), (writer, other, WRITE):
        topic = listed(who, include_topic_authorized_operations=True)[name]
        assert topic.topic_authorized_operations == 1 << operation | 1 << DESCRIBE
        assert listed(who)[name].topic_authorized_operations == -(2**31)

    remove_acls(client, reading)
    assert listed(reader) == {}
