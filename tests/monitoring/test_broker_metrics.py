"""What brokers report, beside what their clients did."""

import gzip
import re
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.batches import Record, batch, now_ms
from tests.harness.clusters import mended, ottla_cluster
from tests.harness.configs import TOPIC, configure
from tests.harness.groups import Consumer, Group, Member
from tests.harness.metrics import DIRECT, Scrape, page_of
from tests.harness.topics import (
    create_topic,
    delete_topic,
    fetch_request,
    fresh_name,
    produce_request,
)
from tests.harness.transactions import Transactor
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

TRAFFIC = "kafka_server_brokertopicmetrics"
LAG, LAG_SECONDS = "kafka_consumergroup_lag", "ottla_consumergroup_lag_seconds"
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster():
    with ottla_cluster(3, {}) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with WireClient(cluster.bootstrap) as client:
        yield client


def scrape(cluster):
    return Scrape(*(broker for broker in cluster.brokers if broker.running))


def scrape_until(cluster, condition):
    """A scrape that meets the condition: followers lag, and a leader may be slow to answer."""
    return wait_until(lambda: condition(seen := scrape(cluster)) and seen, "the metrics")


def lags(cluster, group, count=1):
    def complete(seen):
        return len(seen.find(LAG, consumergroup=group.id)) == count

    seen = scrape_until(cluster, complete)
    return [seen.by("partition", name, consumergroup=group.id) for name in (LAG, LAG_SECONDS)]


def test_traffic_is_counted_by_topic(cluster, client):
    topic = create_topic(client, partitions=2)
    first, second = topic.partitions
    batches = [batch(b"a", b"bc"), batch(b"x" * 50_000), batch(b"d", b"e", b"f")]
    for partition, data in zip((first, first, second), batches, strict=True):
        assert partition.produce(data).error_code == ErrorCode.NONE
    assert first.produce(batch(b"wrong", count=2)).error_code != ErrorCode.NONE
    assert len(first.fetch(2).records) == len(batches[1])
    assert first.fetch(99).error_code == ErrorCode.OFFSET_OUT_OF_RANGE

    seen = scrape(cluster)
    expected = {
        "bytesin": sum(map(len, batches)),
        "messagesin": 6,
        "bytesout": len(batches[1]),
        "totalproducerequests": 4,
        "failedproducerequests": 1,
        "totalfetchrequests": 2,
        "failedfetchrequests": 1,
    }
    totals = {name: seen.total(f"{TRAFFIC}_{name}_total", topic=topic.name) for name in expected}
    assert totals == expected
    sizes = seen.values("kafka_log_log_size", topic=topic.name, partition=1)
    assert sizes == [len(batches[2])] * 3
    assert seen.total("ottla_sync_duration_seconds_count") >= 3 * 3
    assert seen.total("ottla_replication_duration_seconds_count") >= 3


def test_requests_are_timed_and_their_errors_counted_once_each(cluster, client):
    first, second = create_topic(client, assignments=[[0], [0]]).partitions
    unknown = [MetadataRequestTopic(name=fresh_name()) for _ in range(3)]
    before = scrape(cluster)

    client.request(MetadataRequest(topics=unknown, allow_auto_topic_creation=False))
    first.connection.request(produce_request((first, batch(b"a")), (second, batch(b"b")), acks=7))
    first.connection.request(fetch_request(first.at(0), max_wait_ms=300))
    first.fetch(99)

    after = scrape(cluster)

    def growth(name, **labels):
        return after.total(name, **labels) - before.total(name, **labels)

    errors, durations = "ottla_request_errors_total", "ottla_request_duration_seconds"
    assert growth(errors, api="Metadata", error="UNKNOWN_TOPIC_OR_PARTITION") == 1
    assert growth(errors, api="Produce", error="INVALID_REQUIRED_ACKS") == 1
    assert growth(errors, api="Fetch", error="OFFSET_OUT_OF_RANGE") == 1
    assert growth(errors) == 3
    assert growth(f"{durations}_count", api="Fetch") == 2
    assert growth(f"{durations}_bucket", api="Fetch", le="0.25") <= 1
    assert 0.29 <= growth(f"{durations}_sum", api="Fetch") < DEADLINE_S


def test_each_partition_stands_once_in_the_cluster(cluster, client):
    topic = create_topic(client, assignments=[[0, 1], [1, 2], [2, 0]])
    topic.partitions[1].append(b"a", b"b")

    seen = scrape(cluster)
    expected = {
        "kafka_topic_partition_leader": [0, 1, 2],
        "kafka_topic_partition_replicas": [2, 2, 2],
        "kafka_topic_partition_in_sync_replica": [2, 2, 2],
        "kafka_topic_partition_current_offset": [0, 2, 0],
        "kafka_topic_partition_oldest_offset": [0, 0, 0],
        "kafka_topic_partition_leader_is_preferred": [1, 1, 1],
        "kafka_topic_partition_under_replicated_partition": [0, 0, 0],
        "kafka_cluster_partition_atminisr": [1, 1, 1],
    }
    assert {name: seen.values(name, topic=topic.name) for name in expected} == expected
    assert seen.values("kafka_topic_partitions", topic=topic.name) == [3]
    assert seen.values("kafka_brokers") == [3]
    assert seen.total("kafka_controller_kafkacontroller_activecontrollercount") == 1


def test_compaction_backlog_is_what_is_closed_and_not_yet_compacted(cluster, client):
    waiting = {"cleanup.policy": "compact", "segment.ms": 1000, "min.compaction.lag.ms": HOUR_MS}
    topic, now = create_topic(client, assignments=[[0]], config=waiting), now_ms()
    batches = [batch(Record(b"a", b"key", timestamp_ms=now - ago)) for ago in (9000, 6000, 3000)]
    for data in batches:
        assert topic.partitions[0].produce(data).error_code == ErrorCode.NONE

    name = "ottla_compaction_backlog_bytes"
    assert scrape(cluster).values(name, topic=topic.name) == [len(batches[0]) + len(batches[1])]

    configure(client, TOPIC, topic.name, {"min.compaction.lag.ms": 0})
    scrape_until(cluster, lambda seen: seen.values(name, topic=topic.name) == [0])


def test_lag_is_the_count_and_the_age_of_what_is_unread(cluster, client):
    topic, group = create_topic(client, assignments=[[0], [1], [2]]), Group(client, fresh_name())
    started_s, now = time.time(), now_ms()
    for partition in topic.partitions:
        for hours in (3, 2, 1):
            partition.append(*[Record(b"a", timestamp_ms=now - hours * HOUR_MS)] * 2)
    group.commit(topic, {0: 0, 1: 3, 2: 6})

    records, seconds = lags(cluster, group, 3)

    assert records == {"0": 6, "1": 3, "2": 0}
    passed_s = time.time() - started_s + 1
    assert 0 <= seconds["0"] - 3 * 3600 <= passed_s
    assert 0 <= seconds["1"] - 2 * 3600 <= passed_s
    assert seconds["2"] == 0
    sums = scrape_until(cluster, lambda seen: seen.values(f"{LAG}_sum", topic=topic.name) == [9])
    assert sums.values("kafka_consumergroup_current_offset_sum", topic=topic.name) == [9]


@pytest.mark.parametrize(
    ("timestamp_ms", "offset", "expected"),
    [(-1, 0, [{"0": 1}, {}]), (1, 2**63 - 1, [{"0": 0}, {"0": 0}])],
    ids=["no timestamp", "beyond the end"],
)
def test_lag_invents_no_time(cluster, client, timestamp_ms, offset, expected):
    topic = create_topic(client, config={"retention.ms": -1})
    group = Group(client, fresh_name())
    topic.partitions[0].append(Record(b"a", timestamp_ms=timestamp_ms))
    group.commit(topic, {0: offset})

    assert lags(cluster, group) == expected


def test_open_transaction_is_shown_and_its_marker_is_no_lag(cluster, client):
    topic, group = create_topic(client), Group(client, fresh_name())
    held, transactor = "ottla_partition_held_back_seconds", Transactor(client).start()
    transactor.write(topic.partitions[0], b"a")

    seen = scrape_until(cluster, lambda seen: seen.total(held, topic=topic.name) > 0)
    assert seen.total("ottla_open_transactions") == 1
    assert 0 < seen.total("ottla_oldest_transaction_age_seconds") < 2 * DEADLINE_S

    transactor.commit()
    group.commit(topic, {0: 1})
    assert lags(cluster, group) == [{"0": 0}, {"0": 0}]
    seen = scrape(cluster)
    assert seen.find(held) == []
    assert seen.total("ottla_open_transactions") == 0
    assert seen.total("ottla_oldest_transaction_age_seconds") == 0

    topic.partitions[0].append(Record(b"b", timestamp_ms=now_ms() - HOUR_MS))
    assert lags(cluster, group)[1]["0"] >= 3600


def test_aborted_records_are_no_lag(cluster, client):
    topic, group = create_topic(client), Group(client, fresh_name())
    (partition,), now = topic.partitions, now_ms()
    aborting, committing = Transactor(client).start(), Transactor(client).start()
    group.commit(topic, {0: 0})
    aborting.write(partition, Record(b"a", timestamp_ms=now - 3 * HOUR_MS))
    assert lags(cluster, group)[1]["0"] >= 3 * 3600

    aborting.abort()
    assert lags(cluster, group) == [{"0": 0}, {"0": 0}]

    aborting.write(partition, Record(b"b", timestamp_ms=now - 3 * HOUR_MS))
    committing.write(partition, Record(b"c", timestamp_ms=now - HOUR_MS))
    aborting.abort()
    committing.commit()
    assert 3600 <= lags(cluster, group)[1]["0"] < 2 * 3600


def test_groups_of_both_protocols_show_members_state_and_rebalances(cluster, client):
    topic, classic, modern = create_topic(client), *(Group(client, fresh_name()) for _ in "ab")
    classic.form(Member(classic, "leader"), Member(classic, "follower"))
    modern.settle(Consumer(modern, topic), partitions=1)

    seen = scrape(cluster)
    for group, members in ((classic, 2), (modern, 1)):
        assert seen.values("kafka_consumergroup_members", consumergroup=group.id) == [members]
        states = seen.by("state", "ottla_consumergroup_state", consumergroup=group.id)
        assert states == {"Stable": 1}
        assert seen.values("ottla_consumergroup_rebalances_total", consumergroup=group.id) == [2]


def test_series_go_with_their_topic_or_group(cluster, client):
    kept, doomed, group = create_topic(client), create_topic(client), Group(client, fresh_name())
    for topic in (kept, doomed):
        topic.partitions[0].append(b"a")
        group.commit(topic, {0: 0})
    assert scrape(cluster).find(consumergroup=group.id, topic=doomed.name)

    delete_topic(client, doomed.name)
    seen = scrape(cluster)
    assert seen.find(topic=doomed.name) == []
    assert seen.find(consumergroup=group.id, topic=kept.name)

    assert group.delete() == ErrorCode.NONE
    assert scrape(cluster).find(consumergroup=group.id) == []


def test_names_that_a_client_makes_up_get_no_series(cluster, client):
    partition = create_topic(client).partitions[0]
    partition.topic_name = made_up = fresh_name("made-up")
    connection = client.connect(partition.address, client_id=made_up)

    refused = connection.request(produce_request((partition, batch(b"a"))), 9)

    assert refused.responses[0].partition_responses[0].error_code != ErrorCode.NONE
    assert not any(made_up in page_of(broker.http_address) for broker in cluster.brokers)


def test_large_page_is_whole_for_every_reader_at_once(cluster, client):
    topic = create_topic(client, assignments=[[0]] * 250)
    url = f"http://{cluster.brokers[0].http_address}/metrics"

    def zipped_page(_):
        request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
        with DIRECT.open(request, timeout=DEADLINE_S) as response:
            return gzip.decompress(response.read()).decode()

    with ThreadPoolExecutor(4) as readers:
        pages = list(readers.map(zipped_page, range(4)))

    for page in pages:
        keys = [line if line[0] == "#" else line.rpartition(" ")[0] for line in page.splitlines()]
        assert [key for key, count in Counter(keys).items() if count > 1] == []
        leaders = [key for key in keys if key.startswith("kafka_topic_partition_leader{")]
        assert sum(topic.name in key for key in leaders) == 250
    delete_topic(client, topic.name)


def test_damage_that_a_lag_comes_upon_is_counted_and_spares_the_scrape(cluster, client):
    topic, group = create_topic(client, assignments=[[0]]), Group(client, fresh_name())
    topic.partitions[0].append(b"a")
    group.commit(topic, {0: 0})
    (segment,) = cluster.brokers[0].data_dir.glob(f"{topic.name}-0/*.log")
    with segment.open("r+b") as file:
        file.write(b"\xff" * 20)

    scrape_until(cluster, lambda seen: seen.total("ottla_damaged_replicas") == 1)

    assert scrape(cluster).find(LAG, topic=topic.name) == []
    delete_topic(client, topic.name)


def test_dead_broker_shows_in_metrics_and_log(cluster, client):
    lonely = create_topic(client, assignments=[[2]])
    pair = create_topic(client, assignments=[[2, 0]])
    strict = create_topic(client, assignments=[[0, 2]], config={"min.insync.replicas": 2})
    groups = (Group(client, fresh_name()) for _ in range(100))
    group = next(each for each in groups if each.address != cluster.brokers[2].address)
    group.commit(lonely, {0: 0})
    strict.partitions[0].append(b"on both")

    with mended(cluster):
        cluster.brokers[2].kill()
        scrape_until(
            cluster,
            lambda seen: (
                seen.values("kafka_topic_partition_leader", topic=lonely.name) == [-1]
                and seen.values("kafka_topic_partition_leader", topic=pair.name) == [0]
                and seen.values("kafka_cluster_partition_underminisr", topic=strict.name) == [1]
            ),
        )
        behind = "ottla_follower_lag_records"
        before = Scrape(cluster.brokers[0]).total(behind, follower=2)
        assert strict.partitions[0].produce(batch(b"a", b"b"), acks=1).error_code == ErrorCode.NONE
        assert Scrape(cluster.brokers[0]).total(behind, follower=2) >= before + 2
        seen = scrape(cluster)
        assert seen.by("broker", "ottla_broker_live") == {"0": 1, "1": 1, "2": 0}
        assert seen.total("kafka_controller_kafkacontroller_offlinepartitionscount") >= 1
        assert seen.total("kafka_server_replicamanager_underreplicatedpartitions") >= 2
        assert seen.values("kafka_topic_partition_leader_is_preferred", topic=pair.name) == [0]
        assert seen.values("kafka_consumergroup_current_offset", topic=lonely.name) == [0]
        assert seen.find(LAG, topic=lonely.name) == []
        assert seen.total("ottla_consumergroup_unknown_lags") >= 1

    log = "".join(broker.log_path.read_text() for broker in cluster.brokers)
    for line in (
        r"WARNING Fencing broker 2: .+",
        r"INFO Broker 2 leaves the ISR of .+: it is not live",
        r"WARNING No broker leads .+: no replica is in sync",
        r"INFO Broker 2 has restarted",
        r"INFO Broker 2 joins the ISR of .+: it has caught up",
    ):
        assert re.search(f"Z {line}$", log, re.MULTILINE), line
