"""`ottla groups` and the metrics count lag alike."""

import pytest

from ottla.log.unread import BATCHES_PER_SEARCH
from tests.cli.commands import complaint, output, parsed, rows
from tests.cli.records import delete_before
from tests.harness.batches import Codec, Record
from tests.harness.groups import ClassicConsumer, Consumer, Group
from tests.harness.metrics import Scrape
from tests.harness.topics import create_topic, delete_topic, fresh_name
from tests.harness.transactions import Transactor
from tests.harness.waiting import wait_until

DELETED = "ottla_consumergroup_deleted_unread_records"
COMPACTED_AT_ONCE = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": 200,
    "delete.retention.ms": 0,
}


@pytest.fixture
def group(client):
    return Group(client, fresh_name("group"))


@pytest.fixture
def measure(cluster, call, group):
    """The lag of each partition of a topic and what was deleted unread, once both sources agree."""

    def measure(topic):
        (described,) = parsed(call("groups", "--describe", "--group", group.id, "--json"))
        own = [each for each in described["offsets"] if each["topic"] == topic.name]
        lags, deleted = [each["lag"] for each in own], sum(it["deleted_unread"] or 0 for it in own)
        seen, labels = Scrape(*cluster.brokers), {"consumergroup": group.id, "topic": topic.name}
        by_partition = seen.by("partition", "kafka_consumergroup_lag", **labels)
        assert by_partition == {str(index): lag for index, lag in enumerate(lags)}
        assert seen.total("kafka_consumergroup_lag_sum", consumergroup=group.id) == described["lag"]
        assert seen.total(DELETED, **labels) == deleted
        return lags, deleted

    return measure


def filled(client, *counts, name=None):
    topic = create_topic(client, name, partitions=len(counts))
    for partition, count in zip(topic.partitions, counts, strict=True):
        partition.append(*[b"x"] * count)
    return topic


def test_deleted_records_are_no_lag_and_are_counted_apart(call, client, group, measure):
    topic = filled(client, 1000, 1000, 1000, 1000)
    group.commit(topic, {0: 100, 1: 100, 2: 600})
    for partition, offset in zip(topic.partitions, (1000, 400, 400, 400), strict=True):
        delete_before(partition, offset)

    assert measure(topic) == ([0, 600, 400, 600], 1200)
    summary, headings, *table = rows(call("groups", "--describe", "--group", group.id))
    assert summary[0].endswith("lag 1600, 1200 deleted unread")
    assert [row[headings.index("Deleted unread")] for row in table] == ["900", "300", "0", "-"]


def test_partitions_without_a_commit_count(cluster, client, group, measure):
    topic = filled(client, 750, 751, 752, 800)
    group.commit(topic, {0: 54})

    assert measure(topic) == ([696, 751, 752, 800], 0)
    seen = Scrape(*cluster.brokers)
    assert len(seen.find("ottla_consumergroup_lag_seconds", consumergroup=group.id)) == 4
    assert len(seen.find("kafka_consumergroup_current_offset", consumergroup=group.id)) == 1


@pytest.mark.parametrize("protocol", ["classic", "consumer", "pattern"])
def test_subscribed_topic_counts_before_the_first_commit(client, group, measure, protocol):
    topic = filled(client, 3, 4)
    if protocol == "classic":
        ClassicConsumer(group, topic).rejoin()
    elif protocol == "consumer":
        group.settle(Consumer(group, topic), partitions=2)
    else:
        group.settle(Consumer(group, subscribed_topic_regex=f"{topic.name}.*"), partitions=2)

    assert measure(topic) == ([3, 4], 0)


def test_lag_follows_a_change_of_subscription(client, group, measure):
    first, second = filled(client, 3), filled(client, 5)
    member = ClassicConsumer(group, first).rejoin()
    assert measure(first) == ([3], 0)

    member.topic, member.owned = second, set()
    member.rejoin()

    assert (measure(first), measure(second)) == (([], 0), ([5], 0))


def test_markers_and_aborted_records_at_the_end_are_no_lag(client, group, measure):
    topic, transactor = create_topic(client), Transactor(client).start()
    transactor.write(topic.partitions[0], b"kept")
    transactor.commit()
    group.commit(topic, {0: 1})
    assert measure(topic) == ([0], 0)

    transactor.write(topic.partitions[0], b"aborted")
    assert measure(topic) == ([1], 0)
    transactor.abort()
    assert measure(topic) == ([0], 0)


def test_commit_beyond_the_end_is_no_lag_and_is_named(call, client, group, measure):
    topic = filled(client, 5, 5)
    group.commit(topic, {0: 50, 1: 2})

    assert measure(topic) == ([0, 3], 0)
    described = call("groups", "--describe", "--group", group.id)
    assert f"beyond the end of {topic.name}:0," in complaint(described, status=0)
    assert "lag 3" in output(described)


def test_recreated_topic_is_unread_whatever_was_committed_in_the_old_one(client, group, measure):
    old = filled(client, 5)
    group.commit(old, {0: 5})
    ClassicConsumer(group, old).rejoin()

    delete_topic(client, old.name)
    assert measure(old) == ([], 0)

    assert measure(filled(client, 7, name=old.name)) == ([7], 0)


def test_any_number_of_aborted_batches_is_no_lag(client, group, measure):
    topic, transactor = create_topic(client), Transactor(client).start()
    for _ in range(3 * BATCHES_PER_SEARCH):
        transactor.write(topic.partitions[0], b"aborted")
    transactor.abort()
    group.commit(topic, {0: 0})
    wait_until(lambda: measure(topic) == ([0], 0), "the search", ignoring=(AssertionError,))

    topic.partitions[0].append(b"unread")
    assert measure(topic) == ([1], 0)


def test_records_that_retention_removed_are_no_lag(client, group, measure):
    topic = create_topic(client, config={"retention.ms": 1})
    group.commit(topic, {0: 100})
    topic.partitions[0].append(*[b"x"] * 1000)

    wait_until(lambda: measure(topic) == ([0], 900), "retention", ignoring=(AssertionError,))


def test_records_that_compaction_removed_are_no_lag(client, group, measure):
    topic = create_topic(client, config=COMPACTED_AT_ONCE)
    (partition,) = topic.partitions
    kept, replaced = Record(b"kept", b"a"), Record(b"replaced", b"x")
    partition.append(kept, kept, *[replaced] * 500, codec=Codec.GZIP)
    partition.append(Record(None, b"x"))
    wait_until(lambda: len(partition.records()) == 1, "compaction")

    group.commit(topic, {0: 0})
    assert measure(topic) == ([1], 0)
    group.commit(topic, {0: 2})  # In the first batch, behind the one record that is left of it.
    assert measure(topic) == ([0], 0)
