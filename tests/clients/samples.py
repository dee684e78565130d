"""What the tests of every client write, and how they look at what arrived."""

from tests.clients.stock import Message
from tests.harness.batches import Record
from tests.harness.transactions import committed_values, stable_offset
from tests.harness.waiting import wait_until

VALUES = [b"a", b"b", b"c", b"d"]


def messages(codec, count):
    # Repetitive, since some clients send a batch as it is unless compression shrinks it.
    return [Message(codec, f"key-{n % 30}", f"{codec} {n} " + "text " * 60) for n in range(count)]


def by_key(found):
    """Order holds only within a key, and a stable sort keeps that order."""
    return sorted(found, key=lambda message: message.key)


def append(partition, found):
    partition.append(
        *(
            Record(each.value.encode(), each.key.encode(), ((b"codec", each.codec.encode()),))
            for each in found
        )
    )


def end_offsets(topic):
    return {partition.index: partition.end_offset() for partition in topic.partitions}


def settled_values(partition):
    wait_until(lambda: stable_offset(partition) == partition.end_offset(), "the last marker")
    return committed_values(partition)
