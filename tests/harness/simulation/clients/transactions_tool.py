"""What `kafka-transactions.sh` asks, to find and to abort a transaction that hangs."""

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_producers import DescribeProducersRequest, TopicRequest
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest
from ottla.protocol.messages.list_transactions import ListTransactionsRequest
from ottla.protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
)
from tests.harness.simulation.clients.base import Client


class TransactionsTool(Client):
    """It asks once, so the cluster must be healthy."""

    async def find_hanging(self, leader, partition):
        """The producers that have a transaction open there, of which no coordinator knows."""
        known = {
            transaction.producer_id
            for transaction in await self._describe_all()
            for topic in transaction.topics
            if topic.topic == partition.topic and partition.index in topic.partitions
        }
        topic = TopicRequest(name=partition.topic, partition_indexes=[partition.index])
        described = await self.ask(leader.node_id, DescribeProducersRequest(topics=[topic]))
        (result,) = described.topics[0].partitions
        assert result.error_code == ErrorCode.NONE
        return [
            each
            for each in result.active_producers
            if each.current_txn_start_offset >= 0 and each.producer_id not in known
        ]

    async def abort(self, leader, partition, hanging):
        topic = WritableTxnMarkerTopic(name=partition.topic, partition_indexes=[partition.index])
        marker = WritableTxnMarker(
            producer_id=hanging.producer_id,
            producer_epoch=hanging.producer_epoch,
            transaction_result=False,
            topics=[topic],
            coordinator_epoch=max(hanging.coordinator_epoch, 0),
        )
        response = await self.ask(leader.node_id, WriteTxnMarkersRequest(markers=[marker]))
        return ErrorCode(response.markers[0].topics[0].partitions[0].error_code)

    async def _describe_all(self):
        transactions = []
        for node_id in self.world.node_ids:
            listed = await self.ask(node_id, ListTransactionsRequest())
            assert listed.error_code == ErrorCode.NONE
            ids = [each.transactional_id for each in listed.transaction_states]
            described = await self.ask(node_id, DescribeTransactionsRequest(transactional_ids=ids))
            transactions += described.transaction_states
        return transactions
