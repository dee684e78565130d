"""AlterUserScramCredentials and DescribeUserScramCredentials."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.scram import Mechanism
from tests.harness.access import PASSWORD, User, alter_users, credential, describe_users
from tests.harness.topics import fresh_name
from tests.harness.waiting import wait_until

OK, MISSING = ErrorCode.NONE, ErrorCode.RESOURCE_NOT_FOUND
SHA_256, SHA_512 = Mechanism.SHA_256, Mechanism.SHA_512


@pytest.fixture
def name():
    return fresh_name("user")


@pytest.fixture
def logs_in(secured_cluster):
    def attempt(name, password=PASSWORD, mechanism=SHA_256):
        with User(secured_cluster.bootstrap_of("LOGIN"), name, password, mechanism) as user:
            try:
                return bool(user.brokers())
            except PermissionError:
                return False

    return attempt


def wait_for_user(client, name, expected):
    wait_until(lambda: describe_users(client, [name]) == {name: expected}, name, interval_s=0.005)


def test_each_mechanism_has_its_own_password(client, name, logs_in):
    assert alter_users(client, credential(name, SHA_256, "one")) == {name: OK}
    assert alter_users(client, credential(name, SHA_512, "two", iterations=8192)) == {name: OK}

    wait_for_user(client, name, {SHA_256: 4096, SHA_512: 8192})
    for everyone in (None, []):
        assert describe_users(client, everyone)[name] == {SHA_256: 4096, SHA_512: 8192}
    wait_until(lambda: logs_in(name, "two", SHA_512), "the login")
    assert (logs_in(name, "one", SHA_256), logs_in(name, "one", SHA_512)) == (True, False)


def test_new_password_replaces_the_old(client, user, logs_in):
    assert alter_users(client, credential(user.name, password="new")) == {user.name: OK}
    wait_until(lambda: logs_in(user.name, "new"), "the new password")
    assert not logs_in(user.name)
    assert user.brokers()


def test_user_goes_with_its_last_credential(client, name, logs_in):
    for mechanism in Mechanism:
        alter_users(client, credential(name, mechanism))

    assert alter_users(client, deleting=[(name, SHA_256)]) == {name: OK}
    wait_for_user(client, name, {SHA_512: 4096})
    wait_until(lambda: not logs_in(name), "the login to fail")
    assert logs_in(name, mechanism=SHA_512)
    assert alter_users(client, deleting=[(name, SHA_256)]) == {name: MISSING}

    assert alter_users(client, deleting=[(name, SHA_512)]) == {name: OK}
    wait_for_user(client, name, MISSING)
    assert name not in describe_users(client, None)


@pytest.mark.safer
def test_deleted_user_is_cut_off(client, user):
    connection = user.connect()
    alter_users(client, deleting=[(user.name, SHA_256)])
    assert connection.is_closed_by_broker()


@pytest.mark.parametrize("suffix", ["a=b,c", " é"])
def test_name_is_stored_as_it_is(client, name, suffix):
    assert alter_users(client, credential(name + suffix)) == {name + suffix: OK}
    wait_for_user(client, name + suffix, {SHA_256: 4096})


@pytest.mark.parametrize("suffix", ["a=b,c", pytest.param(" é", marks=pytest.mark.safer)])
def test_odd_name_logs_in(client, name, logs_in, suffix):
    assert alter_users(client, credential(name + suffix)) == {name + suffix: OK}
    wait_until(lambda: logs_in(name + suffix), "the login")


def test_each_user_of_a_request_has_its_own_outcome(client, name):
    good, few, many, odd, twice, both, gone = (f"{name}-{n}" for n in range(7))
    alter_users(client, credential(both))
    unknown_mechanism = credential(odd)
    unknown_mechanism.mechanism = 9

    codes = alter_users(
        client,
        credential(good),
        credential(""),
        credential(few, iterations=4095),
        credential(many, iterations=16385),
        unknown_mechanism,
        credential(twice, SHA_256),
        credential(twice, SHA_512),
        credential(both),
        deleting=[(both, SHA_256), (gone, SHA_256)],
    )

    assert codes == {
        good: OK,
        "": ErrorCode.UNACCEPTABLE_CREDENTIAL,
        few: ErrorCode.UNACCEPTABLE_CREDENTIAL,
        many: ErrorCode.UNACCEPTABLE_CREDENTIAL,
        odd: ErrorCode.UNSUPPORTED_SASL_MECHANISM,
        twice: ErrorCode.DUPLICATE_RESOURCE,
        both: ErrorCode.DUPLICATE_RESOURCE,
        gone: MISSING,
    }
    wait_for_user(client, good, {SHA_256: 4096})
    assert {each for each in describe_users(client, None) if name in each} == {good, both}
    assert describe_users(client, [good, gone, good]) == {
        good: ErrorCode.DUPLICATE_RESOURCE,
        gone: MISSING,
    }
