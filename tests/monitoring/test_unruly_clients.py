"""What clients can do to a broker's metrics and to its log."""

import json
import socket
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.server.http import MAX_CONNECTIONS
from ottla.server.logs import LINES_PER_MINUTE
from tests.harness.batches import batch
from tests.harness.clusters import ottla_cluster
from tests.harness.groups import ClassicConsumer, Group, Member
from tests.harness.metrics import Scrape
from tests.harness.quotas import limited
from tests.harness.topics import create_topic, delete_topic, produce_request
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

SETTINGS = {
    "ottla.log.format": "json",
    "ottla.metrics.max.partitions": 10,
    "ottla.metrics.max.groups": 3,
    "ottla.metrics.max.group.offsets": 4,
}


@pytest.fixture(scope="module")
def broker():
    with ottla_cluster(1, SETTINGS) as cluster:
        yield cluster.brokers[0]


@pytest.fixture
def client(broker):
    with WireClient(str(broker.address)) as client:
        yield client


def log_of(broker):
    whole_lines = broker.log_path.read_text().split("\n")[:-1]
    entries = [json.loads(line) for line in whole_lines]
    return [each for each in entries if "stood still" not in each["message"]]  # A busy machine.


def omitted(seen, what):
    return seen.total("ottla_metrics_omitted", setting=f"ottla.metrics.max.{what}")


def test_log_is_quiet_while_all_is_well(broker, client):
    topic, group = create_topic(client), Group(client, "calm")
    before = log_of(broker)

    (member,) = group.form(Member(group, "reader"))
    for offset in range(20):
        topic.partitions[0].append(b"a")
        topic.partitions[0].fetch(offset)
        assert member.commit(topic, offset) == ErrorCode.NONE
    Scrape(broker)
    assert (member.leave(), group.delete()) == (ErrorCode.NONE, ErrorCode.NONE)

    assert log_of(broker) == before
    assert {each["broker"] for each in before} == {0}
    assert f"Creating topic {topic.name} with 1 partitions" in [each["message"] for each in before]


def test_flood_of_groups_displaces_none_that_was_shown_or_has_members(broker, client):
    topic = create_topic(client)
    settled = Group(client, "settled")
    settled.commit(topic, {0: 0})
    Scrape(broker)
    flood = [Group(client, f"flood-{number}") for number in range(20)]
    for group in flood:
        group.commit(topic, {0: 0})
    Scrape(broker)
    live = Group(client, "live")
    (member,) = live.form(Member(live, "reader"))

    seen = Scrape(broker)

    shown = seen.by("consumergroup", "kafka_consumergroup_members")
    assert len(shown) == 3
    assert {"settled", "live"} <= shown.keys()
    assert omitted(seen, "groups") == 19
    member.leave()
    assert {group.delete() for group in (settled, live, *flood)} == {ErrorCode.NONE}


def test_partitions_and_offsets_beyond_the_limits_are_only_counted(broker, client):
    topic, group = create_topic(client, partitions=30), Group(client, "wide")
    group.commit(topic, dict.fromkeys(range(30), 0))

    seen = Scrape(broker)

    assert len(seen.find("kafka_log_log_size")) == 10
    assert len(seen.find("kafka_topic_partition_leader")) == 10
    assert len(seen.find("kafka_consumergroup_current_offset")) == 4
    replicas = seen.total("kafka_server_replicamanager_partitioncount")
    assert replicas == seen.total("kafka_topic_partitions") > 30
    assert (omitted(seen, "partitions"), omitted(seen, "group.offsets")) == (replicas - 10, 26)
    assert group.delete() == ErrorCode.NONE
    delete_topic(client, topic.name)


def test_partitions_without_a_commit_displace_no_commit(broker, client):
    wide, narrow = create_topic(client, partitions=30), create_topic(client)
    idle, working = Group(client, "idle"), Group(client, "working")
    member = ClassicConsumer(idle, wide).rejoin()
    working.commit(narrow, {0: 0})

    seen = Scrape(broker)

    assert len(seen.find("kafka_consumergroup_lag", consumergroup="working")) == 1
    assert len(seen.find("kafka_consumergroup_lag", consumergroup="idle")) == 3
    assert omitted(seen, "group.offsets") == 27
    member.leave()
    assert {group.delete() for group in (idle, working)} == {ErrorCode.NONE}
    delete_topic(client, wide.name)


def test_group_ids_stay_text_and_long_ones_stay_apart(broker, client):
    topic, odd = create_topic(client), 'a"} 1\nforged{b="\\'
    groups = [Group(client, name) for name in (odd, "x" * 30_000 + "1", "x" * 30_000 + "2")]
    for group in groups:
        assert group.commit(topic, {0: 0}) == {0: ErrorCode.NONE}

    seen = Scrape(broker)

    labels = seen.by("consumergroup", "kafka_consumergroup_members")
    assert odd in labels
    assert len(labels) == 3
    assert max(map(len, labels)) < 300
    assert seen.find("forged") == []
    assert {group.delete() for group in groups} == {ErrorCode.NONE}


def test_log_says_why_a_member_was_removed(broker, client):
    group = Group(client, 'silent\n{"level": "ERROR"}')
    member = Member(group, "reader", session_timeout_ms=100)
    assert member.join(version=3).error_code == ErrorCode.NONE  # One request, so none is late.

    expected = f"Removing {member.id!r} from group {group.id!r}: its session timed out"
    wait_until(lambda: expected in [each["message"] for each in log_of(broker)], "the removal")
    assert group.delete() == ErrorCode.NONE


def test_client_over_its_quota_is_counted(broker, client):
    partition = create_topic(client).partitions[0]

    with limited(client, {"client-id": "greedy"}, producer_byte_rate=1000):
        request = produce_request((partition, batch(b"x" * 50_000)))
        pause_ms = client.connect(client_id="greedy").request(request).throttle_time_ms

    seen, quota = Scrape(broker), "producer_byte_rate"
    assert seen.values("ottla_throttled_requests_total", quota=quota) == [1]
    assert seen.values("ottla_throttle_seconds_total", quota=quota) == [pause_ms / 1000]


def test_silent_connections_are_few_and_keep_no_scrape_out(broker):
    with ExitStack() as held:
        silent = [
            held.enter_context(socket.create_connection(broker.http_address, DEADLINE_S))
            for _ in range(3 * MAX_CONNECTIONS)
        ]

        assert Scrape(broker).values("ottla_ready") == [1]
        for connection in silent[: 2 * MAX_CONNECTIONS]:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_nonsense_cannot_flood_the_log(broker):
    before, attempts = len(log_of(broker)), 4 * LINES_PER_MINUTE

    for address in [broker.address, broker.http_address] * attempts:
        with socket.create_connection(address, DEADLINE_S) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nno header\r\n\r\n")
            with suppress(ConnectionResetError):
                connection.recv(1000)

    by_minute = Counter((each["logger"], each["time"][:16]) for each in log_of(broker)[before:])
    assert 0 < max(by_minute.values()) <= LINES_PER_MINUTE
