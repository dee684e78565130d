"""MirrorMaker 2 in Kafka Connect moves a topic in from Apache Kafka, as docs/moving.md says."""

import contextlib
import json
import re
import urllib.request
from pathlib import Path

import pytest

from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from ottla.testing.ports import free_ports
from tests.applications.jvm import Jvm, jars_of
from tests.harness.batches import Codec, Record, now_ms
from tests.harness.clusters import kafka_cluster
from tests.harness.configs import TOPIC, configure, settings
from tests.harness.groups import Group
from tests.harness.metrics import DIRECT
from tests.harness.tools import REPOSITORY
from tests.harness.topics import TIMEOUT_MS, create_topic, wait_for_topic
from tests.harness.transactions import Transactor, committed_records
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

CONNECT = Path(__file__).with_name("connect") / "pom.xml"
PATIENCE_S = 240
INDEXES = (0, 1, 2)
RETENTION_MS = "123456789"


def documented_files(addresses):
    """The files that the page shows, by name, with the real addresses in place of its examples."""
    page = (REPOSITORY / "docs" / "moving.md").read_text()
    page = re.sub("|".join(map(re.escape, addresses)), lambda found: addresses[found[0]], page)
    return dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE))


def put_connector(rest, name, text):
    request = urllib.request.Request(
        f"http://{rest}/connectors/{name}/config",
        text.encode(),
        {"Content-Type": "application/json"},
        method="PUT",
    )
    with DIRECT.open(request, timeout=DEADLINE_S) as response:
        return json.load(response)["name"] == name


def fill(topic, producer, label):
    """Records of every kind, and an aborted one, so that offsets cannot match in the copy."""
    for partition in topic.partitions:
        producer.write(partition, b"aborted")
        producer.abort()
        producer.write(partition, b"committed")
        producer.commit()
        for codec in Codec:
            records = [
                Record(
                    None if number == 7 else f"{label} {codec.name} {number}".encode() + b"\xff",
                    None if number == 8 else b"key-%d" % number,
                    ((b"origin", b"\x00" + label.encode()), (b"none", None)),
                    now_ms() - 1000 * number,
                )
                for number in range(100)
            ]
            partition.append(*records, codec=codec)


def retention_of(client, name):
    return settings(client, TOPIC, name)["retention.ms"].value


def test_topic_arrives_record_for_record_with_its_groups_positions(start_cluster, tmp_path):
    with contextlib.ExitStack() as stack:
        kafka, ottla = stack.enter_context(kafka_cluster(1, {})), start_cluster()
        old, new = (stack.enter_context(WireClient(each.bootstrap)) for each in (kafka, ottla))
        rest = str(free_ports(1, stack)[0])
        files = documented_files(
            {"kafka:9092": kafka.bootstrap, "ottla:9092": ottla.bootstrap, "127.0.0.1:8083": rest}
        )
        properties = tmp_path / "worker.properties"
        properties.write_text(files["worker.properties"])

        def start_worker():
            main = "org.apache.kafka.connect.cli.ConnectDistributed"
            return stack.enter_context(
                Jvm(tmp_path / "worker.log", jars_of(CONNECT), main, properties)
            )

        def wait(condition, what, **options):
            def alive_and_met():
                worker.check_alive()
                return condition()

            wait_until(alive_and_met, what, timeout_s=PATIENCE_S, interval_s=0.5, **options)

        def wait_for_copy():
            expected = [committed_records(each) for each in source.partitions]

            def copied():
                return [committed_records(each) for each in copy.partitions]

            wait(lambda: sum(map(len, copied())) >= sum(map(len, expected)), "the records")
            assert copied() == expected

        source = create_topic(old, "orders", partitions=3, config={"retention.ms": RETENTION_MS})
        producer = Transactor(old).start()
        fill(source, producer, "before")
        Group(old, "behind").commit(source, dict.fromkeys(INDEXES, 450))
        Group(old, "finished").commit(source, dict.fromkeys(INDEXES, 4))

        worker = start_worker()
        for name in ("records", "positions"):
            text = files[f"{name}.json"]
            wait(lambda n=name, t=text: put_connector(rest, n, t), "Connect", ignoring=(OSError,))
        wait(lambda: not new.describe("orders").error_code, "the topic")
        copy = wait_for_topic(new, "orders")
        wait_for_copy()
        assert retention_of(new, "orders") == RETENTION_MS

        behind = Group(new, "behind")
        wait(lambda: min(behind.offsets(copy, INDEXES).values()) > 0, "a position")
        for original, copied in zip(source.partitions, copy.partitions, strict=True):
            unread = from_offset(original, 450)
            resumed = from_offset(copied, behind.offsets(copy, INDEXES)[copied.index])
            assert resumed[-len(unread) :] == unread

        # Its successor finds the connectors and their progress in Ottla.
        fill(source, producer, "during")
        worker.kill()
        worker = start_worker()
        fill(source, producer, "after")
        ends = {each.index: each.end_offset() for each in source.partitions}
        Group(old, "finished").commit(source, ends)
        wait_for_copy()

        finished = Group(new, "finished")
        ends = {each.index: committed_records(each)[-1].offset + 1 for each in copy.partitions}
        wait(lambda: finished.offsets(copy, INDEXES) == ends, "the position at the end")

        configure(old, TOPIC, "orders", {"retention.ms": "-1"})
        growth = CreatePartitionsTopic(name="orders", count=4, assignments=None)
        old.request(CreatePartitionsRequest(topics=[growth], timeout_ms=TIMEOUT_MS))
        wait(lambda: retention_of(new, "orders") == "-1", "the new setting")
        wait(lambda: len(new.describe("orders").partitions) == 4, "the new partition")


def from_offset(partition, offset):
    return [record for record in committed_records(partition) if record.offset >= offset]
