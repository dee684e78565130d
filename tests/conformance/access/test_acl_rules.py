"""Which ACLs apply to a request, and what follows from them."""

import dataclasses

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.access import (
    ALL,
    ALTER,
    ALTER_CONFIGS,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    LOGIN,
    PREFIXED,
    READ,
    SECURED,
    TOPIC,
    WRITE,
    Acl,
    User,
    add_acls,
    allow,
    create_user,
    deny,
    refusals_in,
    remove_acls,
)
from tests.harness.batches import batch, read_values
from tests.harness.clusters import kill_all, mend
from tests.harness.groups import Group
from tests.harness.topics import (
    TIMEOUT_MS,
    create_topic,
    fetch_request,
    fetched_partitions,
    fresh_name,
)
from tests.harness.wire import WireClient

OK, FORBIDDEN = ErrorCode.NONE, ErrorCode.TOPIC_AUTHORIZATION_FAILED
EVERYTHING = {READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, DESCRIBE_CONFIGS, ALTER_CONFIGS}


@pytest.fixture(autouse=True)
def _forget_acls_for_everyone(client):
    """They would apply to the users of later tests."""
    yield
    remove_acls(client, Acl(principal="User:*"))


def operations_in(bits):
    return {operation for operation in range(31) if bits >> operation & 1}


def allowed(connection, topic_name):
    """What Metadata says that this client may do with the topic."""
    request = MetadataRequest(
        topics=[MetadataRequestTopic(name=topic_name)],
        allow_auto_topic_creation=False,
        include_topic_authorized_operations=True,
    )
    (topic,) = connection.request(request).topics
    return operations_in(topic.topic_authorized_operations)


def seen_by(user, partition):
    return dataclasses.replace(partition, client=user, address=user.bootstrap[0])


@pytest.fixture
def name(partition):
    return partition.topic_name


@pytest.mark.parametrize(
    ("granted", "implied"),
    [
        (READ, {DESCRIBE}),
        (WRITE, {DESCRIBE}),
        (DELETE, {DESCRIBE}),
        (ALTER, {DESCRIBE}),
        (DESCRIBE, set()),
        (CREATE, set()),
        (ALTER_CONFIGS, {DESCRIBE_CONFIGS}),
        (ALL, EVERYTHING),
    ],
)
def test_some_permissions_bring_others(client, user, name, granted, implied):
    add_acls(client, allow(user.principal, granted, TOPIC, name))
    expected = ({granted} | implied) - {ALL}
    if DESCRIBE not in expected:
        assert allowed(user, name) == set()
        add_acls(client, allow(user.principal, DESCRIBE, TOPIC, name))
    assert allowed(user, name) == expected | {DESCRIBE}


def test_denial_wins_however_wide_it_is_and_brings_no_other(client, user, name):
    who = user.principal
    add_acls(client, allow(who, ALL, TOPIC, name), deny(who, READ, TOPIC, "*"))
    add_acls(client, deny("User:*", ALTER_CONFIGS, TOPIC, name[:-1], PREFIXED))
    assert allowed(user, name) == EVERYTHING - {READ, ALTER_CONFIGS}
    add_acls(client, deny(who, ALL, TOPIC, name))
    assert allowed(user, name) == set()


def test_acl_applies_by_name_prefix_or_star(client, user, name):
    who = user.principal
    add_acls(
        client,
        allow(who, READ, TOPIC, name[:-3], PREFIXED),
        allow(who, WRITE, TOPIC, name, PREFIXED),
        allow(who, DELETE, TOPIC, "*"),
        allow("User:*", ALTER, TOPIC, name),
        # None of these does.
        allow(who, ALL, TOPIC, name[:-3]),
        allow(who, ALL, TOPIC, name[:-3] + "*"),
        allow(who, ALL, TOPIC, name.upper()),
        allow(who, ALL, TOPIC, name + "x", PREFIXED),
        allow(who, ALL, TOPIC, name[1:], PREFIXED),
        allow(who, ALL, TOPIC, "*", PREFIXED),
        allow(who, ALL, GROUP, name),
        allow(who, ALL),
        allow(who[:-1], ALL, TOPIC, name),
        allow(who[:-1] + "*", ALL, TOPIC, name),
        allow(f"Group:{user.name}", ALL, TOPIC, name),
    )
    assert allowed(user, name) == {READ, WRITE, DELETE, ALTER, DESCRIBE}


def test_prefix_outlives_another_of_its_length(client, user, name):
    kept, dropped = (allow(user.principal, op, TOPIC, name[:-1], PREFIXED) for op in (READ, WRITE))
    add_acls(client, kept, dropped, dropped._replace(name=name[1:]))
    remove_acls(client, dropped, dropped._replace(name=name[1:]))
    assert allowed(user, name) == {READ, DESCRIBE}


@pytest.mark.parametrize(
    ("host", "applies"),
    [
        ("127.0.0.1", True),
        ("127.0.0.0/8", True),
        ("0.0.0.0/0", True),
        ("127.0.0.2", False),
        ("127.0.1.0/24", False),
        ("::/0", False),
        ("localhost", False),
    ],
)
def test_acl_applies_to_its_address_or_network(client, user, name, host, applies):
    who = user.principal
    add_acls(client, allow(who, WRITE, TOPIC, name), allow(who, READ, TOPIC, name, host=host))
    add_acls(client, deny(who, WRITE, TOPIC, name, host=host))
    assert allowed(user, name) == {DESCRIBE, READ if applies else WRITE}


def test_super_user_cannot_be_denied(client, new_user, name):
    root = new_user("root")
    add_acls(client, deny("User:root", ALL, TOPIC, name), deny("User:*", ALL, TOPIC, name))
    assert allowed(root, name) == allowed(client, name) == EVERYTHING


def test_operations_on_a_group_and_on_the_cluster_are_told(client, user, group_id):
    def on_cluster():
        request = DescribeClusterRequest(include_cluster_authorized_operations=True)
        response = user.request(request)
        assert (response.error_code, len(response.brokers)) == (OK, 1)
        return operations_in(response.cluster_authorized_operations)

    Group(client, group_id)
    who = user.principal
    add_acls(client, allow(who, READ, GROUP, group_id), allow(who, IDEMPOTENT_WRITE))
    request = DescribeGroupsRequest(groups=[group_id], include_authorized_operations=True)
    (group,) = user.request(request, 5).groups
    assert operations_in(group.authorized_operations) == {READ, DESCRIBE}
    assert on_cluster() == set()
    add_acls(client, allow(who, ALTER), allow(who, CLUSTER_ACTION))
    assert on_cluster() == {ALTER, DESCRIBE, CLUSTER_ACTION, IDEMPOTENT_WRITE}


@pytest.mark.parametrize(
    ("granted", "denied", "served"),
    [
        (("orders",), None, True),
        (("*",), ("orders",), True),
        (("orders", PREFIXED), ("orders",), True),
        (("orders",), ("orders",), False),
        (("orders", PREFIXED), ("ord", PREFIXED), False),
        (("orders",), ("*",), False),
    ],
)
def test_whoever_may_write_to_some_topic_gets_a_producer_id(client, user, granted, denied, served):
    add_acls(client, allow(user.principal, WRITE, TOPIC, *granted))
    if denied:
        add_acls(client, deny(user.principal, WRITE, TOPIC, *denied))
    refusals = refusals_in(user.request(InitProducerIdRequest(transactional_id=None)))
    assert refusals == (set() if served else {ErrorCode.CLUSTER_AUTHORIZATION_FAILED})


def test_deleted_acl_stops_an_open_connection_and_its_fetch_session(client, user, partition):
    acl, own = allow(user.principal, ALL, TOPIC, partition.topic_name), seen_by(user, partition)
    add_acls(client, acl)
    own.append(b"a")
    first = user.request(fetch_request(own.at(0), session_epoch=0))
    assert read_values(fetched_partitions(first)[0].records) == [b"a"]

    remove_acls(client, acl)

    assert own.produce(batch(b"b")).error_code == FORBIDDEN
    again = user.request(fetch_request(session_id=first.session_id, session_epoch=1))
    assert [(each.error_code, len(each.records)) for each in fetched_partitions(again)] == [
        (FORBIDDEN, 0)
    ]
    assert partition.values() == [b"a"]


@pytest.mark.safer
def test_fetch_that_waits_gets_nothing_written_after_its_acl_is_deleted(client, user, partition):
    acl = allow(user.principal, READ, TOPIC, partition.topic_name)
    add_acls(client, acl)
    waiting = user.connect()
    waiting.send(fetch_request(partition.at(0), max_wait_ms=10 * TIMEOUT_MS))
    assert not waiting.has_reply(within_s=0.05)

    remove_acls(client, acl)
    partition.append(b"secret")

    (result,) = fetched_partitions(waiting.receive())
    assert (result.error_code, len(result.records)) == (FORBIDDEN, 0)


def test_resource_that_no_acl_names_may_be_left_open(start_cluster):
    settings = SECURED | {"allow.everyone.if.no.acl.found": "true"}
    cluster = start_cluster(1, settings, listeners=LOGIN)
    with (
        WireClient(cluster.bootstrap) as admin,
        create_user(admin, cluster.bootstrap_of("LOGIN")) as user,
    ):
        name = create_topic(user).name
        assert allowed(user, name) == EVERYTHING
        add_acls(admin, allow("User:other", READ, TOPIC, name[:-1], PREFIXED))
        assert allowed(user, name) == set()
        remove_acls(admin, Acl(principal="User:other"))
        assert allowed(user, name) == EVERYTHING


@pytest.mark.system
def test_users_and_acls_hold_on_every_broker_and_after_a_crash(start_cluster):
    def assert_in_force(user):
        assert [allowed(user.at(each), name) for each in user.bootstrap] == [{READ, DESCRIBE}] * 3

    cluster, name = start_cluster(3, SECURED, listeners=LOGIN), fresh_name()
    door = cluster.bootstrap_of("LOGIN")
    with WireClient(cluster.bootstrap) as admin, create_user(admin, door) as user:
        create_topic(admin, name)
        kept, dropped = (allow(user.principal, op, TOPIC, name) for op in (READ, WRITE))
        add_acls(admin, kept, dropped)
        remove_acls(admin, dropped)
        assert_in_force(user)

    kill_all(cluster)
    mend(cluster)

    with User(door, user.name) as user:
        assert_in_force(user)
