"""CreateAcls, DescribeAcls and DeleteAcls."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from tests.harness.access import (
    ALL,
    ALLOW,
    ANY,
    CLUSTER,
    DENY,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    Acl,
    add_acls,
    allow,
    create_acls,
    delete_acls,
    deny,
    describe_acls,
)
from tests.harness.topics import fresh_name
from tests.harness.waiting import wait_until

OK, INVALID = ErrorCode.NONE, ErrorCode.INVALID_REQUEST


@pytest.fixture
def who():
    return f"User:{fresh_name()}"


def wait_for_acls(client, who, expected, version=None):
    def held():
        return describe_acls(client, Acl(principal=who), version) == sorted(expected)

    wait_until(held, f"exactly {expected}", interval_s=0.005)


@pytest.mark.parametrize("version", range(1, 4))
def test_acl_is_created_described_and_deleted(client, who, version):
    acls = [
        allow(who, READ, TOPIC, "orders"),
        deny(who, WRITE, TOPIC, "orders", host="10.0.0.1"),
        allow(who, ALL, GROUP, "läufer ", PREFIXED),
        allow(who, WRITE, TRANSACTIONAL_ID, "*"),
        allow(who, ALL),
    ]
    assert create_acls(client, *acls, version=version) == [OK] * 5
    wait_for_acls(client, who, acls, version)

    assert delete_acls(client, acls[1], acls[4], version=version) == [[acls[1]], [acls[4]]]
    wait_for_acls(client, who, [acls[0], acls[2], acls[3]], version)


def test_creating_or_deleting_twice_is_like_once(client, who):
    acl = allow(who, READ, TOPIC, "orders")
    assert create_acls(client, acl, acl) + create_acls(client, acl) == [OK] * 3
    wait_for_acls(client, who, [acl])

    assert delete_acls(client, acl, Acl(principal=who)) == [[acl], [acl]]
    assert delete_acls(client, acl) == [[]]
    wait_for_acls(client, who, [])


@pytest.mark.full
@pytest.mark.safer
def test_repeated_filters_cannot_demand_a_huge_reply(client, who):
    acls = [allow(who, READ, TOPIC, f"orders-{number}") for number in range(500)]
    assert create_acls(client, *acls) == [OK] * 500
    filters = [Acl(principal=who).as_message(DeleteAclsFilter)] * 201

    results = client.request(DeleteAclsRequest(filters=filters)).filter_results

    outcomes = [(each.error_code, len(each.matching_acls)) for each in results]
    assert outcomes == [(OK, 500)] * 200 + [(ErrorCode.POLICY_VIOLATION, 0)]
    wait_for_acls(client, who, [])


def test_filter_selects_by_each_of_its_fields(client, who):
    named, prefix, star, other, group, denial = acls = [
        allow(who, READ, TOPIC, "orders"),
        allow(who, WRITE, TOPIC, "ord", PREFIXED),
        allow(who, ALL, TOPIC, "*"),
        allow(who, READ, TOPIC, "ord"),
        allow(who, READ, GROUP, "orders"),
        deny(who, READ, TOPIC, "orders-2", PREFIXED, host="10.0.0.1"),
    ]
    add_acls(client, *acls)
    for fields, expected in [
        ({"kind": GROUP}, [group]),
        ({"kind": CLUSTER}, []),
        ({"name": "orders"}, [named, group]),
        ({"name": "ord"}, [prefix, other]),
        ({"name": "*"}, [star]),
        ({"name": "ord", "pattern": LITERAL}, [other]),
        ({"pattern": PREFIXED}, [prefix, denial]),
        ({"kind": TOPIC, "name": "orders", "pattern": MATCH}, [named, prefix, star]),
        ({"pattern": MATCH}, acls),
        ({"host": "10.0.0.1"}, [denial]),
        ({"host": "*", "operation": READ}, [named, other, group]),
        ({"operation": ALL}, [star]),
        ({"permission": DENY}, [denial]),
        (named._asdict(), [named]),
        (named._asdict() | {"operation": WRITE}, []),
        (named._asdict() | {"pattern": MATCH, "operation": ALL}, [star]),
    ]:
        wanted = Acl(principal=who)._replace(**fields)
        assert (fields, describe_acls(client, wanted)) == (fields, sorted(expected))
    assert set(describe_acls(client, Acl())) >= set(acls)
    assert set(describe_acls(client, Acl(principal="User:*"))).isdisjoint(acls)

    wanted = Acl(TOPIC, "orders", MATCH, who, permission=ALLOW)
    assert delete_acls(client, wanted) == [sorted([named, prefix, star])]
    wait_for_acls(client, who, [other, group, denial])


@pytest.mark.parametrize(
    "fault",
    [
        {"name": ""},
        {"kind": CLUSTER, "name": "mine"},
        {"principal": "alice"},
        {"host": ""},
        {"host": "10.0.0.0/33"},
        {"host": "nowhere/8"},
    ],
    ids=str,
)
def test_bad_acl_is_refused_alone(client, who, fault):
    good = allow(who, READ, TOPIC, "orders")
    assert create_acls(client, good._replace(**fault), good) == [INVALID, OK]
    wait_for_acls(client, who, [good])


@pytest.mark.parametrize(
    "fault",
    [{"kind": ANY}, {"pattern": ANY}, {"pattern": MATCH}, {"operation": ANY}, {"permission": ANY}],
    ids=str,
)
def test_filter_is_not_an_acl(client, who, fault):
    assert create_acls(client, allow(who, READ, TOPIC, "orders")._replace(**fault)) != [OK]
    add_acls(client, later := allow(who, WRITE, TOPIC, "orders"))
    wait_for_acls(client, who, [later])
