"""`ottla consume` passes over no record without saying so."""

import signal

import psutil
import pytest

from tests.cli.commands import complaint, output
from tests.cli.records import delete_before
from tests.harness.groups import Group
from tests.harness.topics import create_topic, delete_topic, wait_for_topic
from tests.harness.transactions import Transactor
from tests.harness.waiting import DEADLINE_S, wait_until

RANGE = "starts at offset 15 and ends at offset 20"


@pytest.fixture
def topic(client, name):
    """Its one partition holds the offsets 15 to 19, and each value is its offset."""
    topic = create_topic(client, name)
    topic.partitions[0].append(*(b"%d" % offset for offset in range(20)))
    delete_before(topic.partitions[0], 15)
    return topic


@pytest.fixture
def follow(start, cluster, name):
    """A consumer that has printed all there is, and keeps running."""

    def follow(*how):
        where = ("--topic", name, "--bootstrap-server", cluster.bootstrap)
        running = start("consume", *where, "--from-beginning", *how)
        running.expect("19\n")
        return running

    return follow


@pytest.mark.parametrize("offset", [3, 21])
def test_offset_outside_the_log_is_an_error_that_names_the_range(call, topic, offset):
    result = call("consume", "--topic", topic.name, "--partition", 0, "--offset", offset)

    assert RANGE in complaint(result)


@pytest.mark.parametrize("offset", [3, 50])
def test_commit_outside_the_log_is_left_only_for_a_named_start(call, run, client, topic, offset):
    Group(client, topic.name).commit(topic, {0: offset})
    consume = ("consume", "--topic", topic.name, "--group", topic.name, "--max-messages", 1)

    assert RANGE in complaint(call(*consume))

    result = run(*consume, "--from-beginning")
    assert (RANGE in complaint(result, status=0), result.stdout) == (True, b"15\n")


@pytest.mark.system
def test_new_group_gets_what_was_written_between_two_runs(run, topic):
    consume = ("consume", "--topic", topic.name, "--group", topic.name, "--timeout-ms", 1)
    first = run(*consume)
    assert ("is new to topic" in complaint(first, status=0), first.stdout) == (True, b"")

    topic.partitions[0].append(b"between")

    assert output(run(*consume)) == "between\n"


@pytest.mark.system
def test_group_reads_a_partition_that_was_added_between_two_runs(call, run, client, topic):
    Group(client, topic.name).commit(topic, {0: 20})
    output(call("topics", "--alter", "--topic", topic.name, "--partitions", 2))
    wait_for_topic(client, topic.name).partitions[1].append(b"added")

    result = run("consume", "--topic", topic.name, "--group", topic.name, "--timeout-ms", 1)

    assert output(result) == "added\n"


@pytest.mark.system
def test_open_transaction_is_the_end_for_a_reader_with_a_timeout(run, client, topic):
    transactor = Transactor(client).start()
    transactor.write(topic.partitions[0], b"aborted")
    transactor.abort()
    transactor.write(topic.partitions[0], b"open")

    result = run("consume", "--topic", topic.name, "--from-beginning", "--timeout-ms", 1)

    assert output(result).split() == ["15", "16", "17", "18", "19"]
    transactor.abort()


def test_records_deleted_ahead_of_the_reader_end_it(follow, topic):
    running = follow()
    running.process.send_signal(signal.SIGSTOP)
    process = psutil.Process(running.process.pid)
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the consumer to stop")
    for _ in range(2):  # A fetch that is waiting takes these, and no more.
        topic.partitions[0].append(b"fetched")
    topic.partitions[0].append(*[b"unread"] * 8)
    delete_before(topic.partitions[0], 29)
    running.process.send_signal(signal.SIGCONT)

    assert running.process.wait(DEADLINE_S) == 1
    assert "starts at offset 29 and ends at offset 30" in running.transcript


@pytest.mark.system
def test_topic_that_is_made_anew_ends_the_reader(client, follow, topic):
    running = follow()

    delete_topic(client, topic.name)
    create_topic(client, topic.name).partitions[0].append(*[b"new"] * 30)

    assert running.process.wait(DEADLINE_S) == 1
    assert "while reading" in running.transcript


@pytest.mark.system
@pytest.mark.parametrize("how", [(), ("--group", "growing")], ids=["alone", "in a group"])
def test_partition_that_is_added_meanwhile_is_read_from_its_start(call, client, follow, topic, how):
    running = follow(*how)

    output(call("topics", "--alter", "--topic", topic.name, "--partitions", 2))
    wait_for_topic(client, topic.name).partitions[1].append(b"added")

    running.expect("added\n")
