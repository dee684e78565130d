"""Putting a partition into the state that a command is to find."""

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)


def delete_before(partition, offset):
    wanted = DeleteRecordsPartition(partition_index=partition.index, offset=offset)
    topic = DeleteRecordsTopic(name=partition.topic_name, partitions=[wanted])
    response = partition.connection.request(DeleteRecordsRequest(topics=[topic], timeout_ms=30_000))
    assert response.topics[0].partitions[0].error_code == ErrorCode.NONE
