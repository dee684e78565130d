"""Wrote the sample of format 1, as `python -m tests.stored_format.write_sample`.

It refuses to write it again: the sample's worth is that the first release wrote it. A later format
gets a sample of its own.
"""

import tarfile
import tempfile
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka import admin as kafka

from ottla.host.files import RealDisk
from ottla.raft.storage import read_log
from ottla.testing import LocalCluster
from tests.cli.commands import ottla
from tests.harness.access import LOGIN, SECURED
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.stored_format import contents as sample
from tests.stored_format.clients import read, results

SETTINGS = SECURED | {
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 100,
    "log.cleaner.min.cleanable.ratio": 0.01,
    "ottla.disk.reserve.bytes": 0,
}


def send(producer, topic, value, **fields):
    """As a batch of its own."""
    errors = []
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error), **fields)
    producer.flush(DEADLINE_S)
    assert errors == [None]


def set_setting(admin, kind, name, key, value):
    entry = kafka.ConfigEntry(key, value, incremental_operation=kafka.AlterConfigOpType.SET)
    resource = kafka.ConfigResource(kind, name, incremental_configs=[entry])
    results(admin.incremental_alter_configs([resource]))


def write_access(bootstrap, admin, number):
    user, mechanism = list(sample.USERS.items())[number]
    info = kafka.ScramCredentialInfo(kafka.ScramMechanism[mechanism.replace("-", "_")], 4096)
    upsertion = kafka.UserScramCredentialUpsertion(user, info, sample.PASSWORD.encode())
    results(admin.alter_user_scram_credentials([upsertion]))
    results(admin.create_acls([sample.ACLS[number]]))
    # No stock client for Python has the requests for quotas.
    quota = ("--alter", "--user", user, "--add-config", sample.QUOTAS[user])
    ottla("configs", "--bootstrap-server", bootstrap, *quota).check_returncode()
    key, value = list(sample.BROKER_SETTINGS.items())[number]
    set_setting(admin, kafka.ResourceType.BROKER, "0", key, value)


def write_orders(bootstrap, indexes):
    for number, codec in enumerate(sample.CODECS):
        settings = {"compression.type": codec, "enable.idempotence": True}
        producer = Producer({"bootstrap.servers": bootstrap} | settings)
        for index in indexes:
            for key, value, headers, time_ms in sample.ORDERS[index][2 * number : 2 * number + 2]:
                fields = {"key": key, "headers": headers, "timestamp": time_ms}
                send(producer, "orders", value, partition=index, **fields)


def write_early(bootstrap, admin):
    topics = [
        kafka.NewTopic(name, count - (name == "orders"), config=config)
        for name, (count, config) in sample.TOPICS.items()
    ]
    results(admin.create_topics([*topics, kafka.NewTopic(sample.DELETED_TOPIC, 1)]))
    write_access(bootstrap, admin, 0)
    write_orders(bootstrap, [0, 1])
    producer = Producer({"bootstrap.servers": bootstrap})
    for value in sample.TRIMMED:
        send(producer, "trimmed", value)
    for key, value in sample.PRICES_WRITTEN:
        send(producer, "prices", value, key=key)
    wait_until(
        lambda: (
            [each.value() for each in read(bootstrap, "prices") if each.key() == b"item 0"]
            == [None]
        ),
        "compaction",
    )


def write_late(bootstrap, admin):
    """Returns the clients that must still be connected when the broker is killed."""
    results(admin.create_partitions([kafka.NewPartitions("orders", 3)]))
    results(admin.delete_topics([sample.DELETED_TOPIC]))
    results(admin.delete_records([TopicPartition("trimmed", 0, sample.TRIMMED_START)]))
    write_access(bootstrap, admin, 1)
    for key, value in sample.GROUP_SETTINGS.items():
        set_setting(admin, kafka.ResourceType.GROUP, "shipping", key, value)
    write_orders(bootstrap, [2])
    members = [join_and_commit(bootstrap, group) for group in sample.GROUPS]
    return [*members, write_transactions(bootstrap)]


def join_and_commit(bootstrap, group):
    protocol, offsets = sample.GROUPS[group]
    settings = {"group.id": group, "group.protocol": protocol, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": bootstrap, "client.id": group} | settings)
    consumer.subscribe(["orders"])
    wait_until(lambda: not consumer.poll(0.05) and len(consumer.assignment()) == 3, "partitions")
    positions = [TopicPartition("orders", n, at, metadata=group) for n, at in enumerate(offsets)]
    consumer.commit(offsets=positions, asynchronous=False)
    return consumer


def write_transactions(bootstrap):
    producer = Producer(
        {"bootstrap.servers": bootstrap, "transactional.id": sample.TRANSACTIONAL_ID}
    )
    ledger = Consumer({"bootstrap.servers": bootstrap, "group.id": sample.LEDGER_GROUP})
    producer.init_transactions(DEADLINE_S)
    for value, offset, end in (
        (sample.COMMITTED, sample.LEDGER_OFFSET, producer.commit_transaction),
        (sample.ABORTED, sample.LEDGER_PENDING_OFFSET, producer.abort_transaction),
        (sample.OPEN, sample.LEDGER_PENDING_OFFSET, lambda _: None),
    ):
        producer.begin_transaction()
        send(producer, "payments", value)
        positions = [TopicPartition("orders", 0, offset)]
        producer.send_offsets_to_transaction(positions, ledger.consumer_group_metadata())
        end(DEADLINE_S)
    send(Producer({"bootstrap.servers": bootstrap}), "payments", sample.BEHIND_THE_OPEN)
    return producer


def restart(cluster, settings):
    (broker,) = cluster.brokers
    broker.stop()
    cluster.configure(settings)
    broker.start()
    cluster.wait_ready()


def keep(archive, directory, state):
    def anonymous(info):
        info.uid, info.gid, info.uname, info.gname, info.mtime = 0, 0, "", "", 0
        return None if Path(info.name).name == "reserve" else info

    _, log = read_log(RealDisk(), directory / "metadata")
    assert 1 < log.snapshot.index < log.last_index
    archive.add(directory, state, filter=anonymous)


def main():
    settings = SETTINGS | {"ottla.metadata.snapshot.entries": 1}
    with (
        tarfile.open(sample.SAMPLE, "x:gz") as archive,
        tempfile.TemporaryDirectory() as data,
        LocalCluster(1, settings, data, listeners=LOGIN) as cluster,
    ):
        (broker,) = cluster.brokers
        admin = kafka.AdminClient({"bootstrap.servers": cluster.bootstrap})
        write_early(cluster.bootstrap, admin)
        restart(cluster, {"ottla.metadata.snapshot.entries": None})
        connected = write_late(cluster.bootstrap, admin)
        broker.kill()
        keep(archive, broker.data_dir, "killed")
        restart(cluster, {})
        assert broker.stop() == 0
        keep(archive, broker.data_dir, "stopped")
        restart(cluster, {})  # So that the clients can leave.
        for consumer in connected[:-1]:
            consumer.close()


if __name__ == "__main__":
    main()
