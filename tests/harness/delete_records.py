"""DeleteRecords, on top of the wire client."""

from ottla.protocol.messages import delete_records
from tests.harness.topics import TIMEOUT_MS


def delete_each(*targets, version=None):
    """One request for (partition, offset) pairs of one topic. Returns each code and new start."""
    first = targets[0][0]
    partitions = [
        delete_records.DeleteRecordsPartition(partition_index=partition.index, offset=offset)
        for partition, offset in targets
    ]
    request = delete_records.DeleteRecordsRequest(
        topics=[delete_records.DeleteRecordsTopic(name=first.topic_name, partitions=partitions)],
        timeout_ms=TIMEOUT_MS,
    )
    (topic,) = first.connection.request(request, version).topics
    results = {each.partition_index: each for each in topic.partitions}
    return [(results[p.index].error_code, results[p.index].low_watermark) for p, _ in targets]


def delete(partition, offset, version=None):
    return delete_each((partition, offset), version=version)[0]
